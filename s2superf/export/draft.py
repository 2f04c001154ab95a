"""A result that is solved but not yet written: its grid, its parts and their file names."""

import datetime as dt
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import shapely
from odc.geo.geobox import GeoBox

from s2superf import __version__
from s2superf.aoi.fields import Field
from s2superf.core.formulas import Index
from s2superf.core.grid import Box
from s2superf.core.products import Raster
from s2superf.core.settings import ZoneSettings
from s2superf.core.tone import Tone
from s2superf.export.stitch import Mosaic

LARGEST_COG = 25_000_000  # 10 m pixels, or 2,500 km²; one worker has to write all of a file
LARGEST_FIELD = 100_000  # 10 m pixels in the bounding box, or 1,000 ha; more is not one field
PART = 4096  # 10 m pixels a side
Part = Box  # rows and columns of a result's 10 m grid


class Surroundings(NamedTuple):
    """Where the picture of the ground around a field comes from."""

    epsg: int
    box: Box
    files: list[str]  # in the work folder


@dataclass(frozen=True)
class Draft:
    id: str
    field: Field
    time: dt.datetime  # of the overpass shown, or of a composite's last
    start: dt.datetime | None  # of a composite's first overpass
    grid: GeoBox  # of the coarse rasters, whose pixels are 10 m wide unless `--like` decides
    metres: float  # of a pixel of the sharp rasters
    outline: shapely.Geometry  # in the grid's CRS
    parts: list[Part]
    rasters: dict[str, Raster]  # by product, each with its bands named
    indices: list[Index]
    ranges: dict[str, tuple[float, float]]  # over which each index is coloured
    tone: Tone
    provenance: dict[str, Any]  # the `s2superf:` properties that say how it was made
    mosaic: Mosaic
    thumbnails: tuple[str, str]  # a file in the work folder, and an array in it
    surroundings: Surroundings | None
    zoning: ZoneSettings

    @property
    def whole(self) -> bool:
        """Whether each product is one COG, and not a VRT over several."""
        return self.parts == [Box(0, 0, *self.grid.shape.yx)]

    @property
    def tags(self) -> dict[str, str]:
        return {
            "TIFFTAG_COPYRIGHT": self.provenance["credit"],
            "TIFFTAG_SOFTWARE": f"s2superf {__version__}",
            "DATE_SHOWN": "/".join(f"{time:%Y-%m-%d}" for time in (self.start, self.time) if time),
        }

    @property
    def bands(self) -> dict[str, tuple[str, ...]]:
        return {product: raster.bands or () for product, raster in self.rasters.items()}

    def grid_of(self, part: Part) -> GeoBox:
        return self.grid[part.top : part.bottom, part.left : part.right]

    def only(self, part: Part) -> Self:
        """With just the tiles that this part needs."""
        return replace(self, mosaic=self.mosaic.near(self.grid_of(part)))

    def file(self, product: str, part: Part | None = None) -> str:
        """That of one part, or the one that users open."""
        if self.whole:
            return f"{self.id}_{product}.tif"
        if part is None:
            return f"{self.id}_{product}.vrt"
        return f"{self.id}_{product}_{part.top // PART}-{part.left // PART}.tif"


def parts_of(grid: GeoBox, outline: shapely.Geometry) -> list[Part]:
    whole = Box(0, 0, *grid.shape.yx)
    if whole.area <= LARGEST_COG:
        return [whole]
    parts = (square & whole for square in whole.split(PART, PART))
    return [part for part in parts if outline.intersects(grid[*part.within(whole)].extent.geom)]
