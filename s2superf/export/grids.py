"""The grid that a result lies on: its scenes' own, one in another CRS, or another raster's."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import rasterio
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox
from odc.geo.geom import Geometry
from rasterio.errors import RasterioError

from s2superf.core.errors import UsageError
from s2superf.core.fingerprint import fingerprint
from s2superf.core.gdal import unplaced_quietly, use_working_proj_data
from s2superf.core.geometry import LONLAT, area_km2, parse_crs, projected
from s2superf.core.grid import PIXEL, Box

LIKE_METRES = (0.1, 60)  # the pixels of a raster whose grid is taken
MOST_ZOOM = 8
MOST_PIXELS = 4e10  # of one result on such a grid, as the largest job has at scale 8 and more


class Placing(NamedTuple):
    grid: GeoBox  # of the coarse rasters, whose pixels are about 10 m wide
    zoom: int  # how many pixels of the sharp rasters lie along one of those
    metres: float  # of such a sharp pixel
    outline: shapely.Geometry  # the field's, in the grid's CRS


@dataclass(frozen=True)
class Like:
    """The grid of the user's raster."""

    grid: GeoBox
    footprint: shapely.Geometry  # in degrees
    metres: float  # of a pixel

    @classmethod
    def read(cls, location: str) -> Self:
        use_working_proj_data()
        path = Path(location).expanduser()
        if not path.is_file():
            raise UsageError(f"--like: there is no file {path}")
        try:
            with unplaced_quietly(), rasterio.open(path) as file:
                shape, transform, crs = file.shape, file.transform, file.crs
        except RasterioError:
            raise UsageError(f"--like: {path.name} is no raster; give a GeoTIFF") from None
        if not crs or transform.is_identity:
            raise UsageError(f"--like: {path.name} is not georeferenced; export it with its CRS")
        if transform.b or transform.d or transform.a < 0 or transform.e > 0:
            raise UsageError(f"--like: {path.name} is not north up; warp it first")
        grid = GeoBox(shape, transform, parse_crs(crs.to_string(), "--like").to_2d().to_string())
        footprint = projected(grid.extent.geom, str(grid.crs), LONLAT)
        metres = math.sqrt(1e6 * area_km2(footprint) / math.prod(shape))
        if not LIKE_METRES[0] <= metres <= LIKE_METRES[1]:
            limits = "{:g} to {:g} m".format(*LIKE_METRES)
            raise UsageError(f"--like: {path.name} has pixels of {metres:.3g} m, not of {limits}")
        return cls(grid, footprint, float(f"{metres:.3g}"))

    def __str__(self) -> str:
        """As a result records it. The file's name and place do not matter."""
        return f"a {self.metres:g} m grid ({fingerprint(self.grid)[:8]})"

    def under(self, shape: shapely.Geometry) -> Placing:
        """The part of its grid, which goes on beyond the file, that covers a shape in degrees."""
        outline, transform = projected(shape, LONLAT, str(self.grid.crs)), self.grid.transform
        if outline.is_empty:
            raise UsageError("the CRS of --like does not cover this area; choose another")
        west, south, east, north = outline.bounds
        (left, top), (right, bottom) = ~transform @ (west, north), ~transform @ (east, south)
        box = Box.covering(top, left, bottom, right)
        if box.area > MOST_PIXELS:
            raise UsageError(f"--like gives this area over {MOST_PIXELS:.0e} pixels; split it")
        zooms = sorted(range(1, MOST_ZOOM + 1), key=lambda n: abs(n * self.metres - PIXEL))
        if box == Box(0, 0, *self.grid.shape.yx):  # then the result has the file's very shape
            zooms = [n for n in zooms if math.gcd(*box.shape) % n == 0]
        box = box.snapped(zoom := zooms[0])
        corner = transform @ Affine.translation(box.left, box.top) @ Affine.scale(zoom)
        grid = GeoBox((box.shape[0] // zoom, box.shape[1] // zoom), corner, self.grid.crs)
        return Placing(grid, zoom, self.metres, outline)


def placing_of(shape: shapely.Geometry, epsg: int, crs: str | None, scale: int) -> Placing:
    """For a shape in degrees, whose scenes are in the CRS `epsg`."""
    target = parse_crs(crs, "--crs") if crs else None
    if target is None or target.to_epsg() == epsg:
        outline = projected(shape, LONLAT, epsg)
        return Placing(Box.around(outline.bounds).geobox(epsg), scale, PIXEL / scale, outline)
    name = target.to_string()
    outline = projected(shape, LONLAT, name)
    # The size of 10 m on the ground, in a CRS that may count in feet or degrees, or stretch.
    size = PIXEL * (outline.area / (area_km2(shape) * 1e6)) ** 0.5
    if not size > 0:
        raise UsageError(f"--crs {crs} does not cover this area; choose another")
    size = PIXEL if abs(size - PIXEL) < 0.3 else float(f"{size:.2g}")
    grid = GeoBox.from_geopolygon(Geometry(outline.envelope, name), resolution=size)
    return Placing(grid, scale, PIXEL / scale, outline)
