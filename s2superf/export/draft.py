"""A result that is solved but not yet written: its grid, its parts and their file names."""

import datetime as dt
from dataclasses import dataclass, replace
from typing import Any, Self

import shapely
from odc.geo.geobox import GeoBox
from odc.geo.geom import Geometry

from s2superf import __version__
from s2superf.aoi.fields import Field
from s2superf.core.errors import UsageError
from s2superf.core.formulas import Index
from s2superf.core.geometry import LONLAT, area_km2, parse_crs, projected
from s2superf.core.grid import PIXEL, Box
from s2superf.core.products import Raster
from s2superf.core.settings import ZoneSettings
from s2superf.export.stitch import Mosaic

LARGEST_COG = 25_000_000  # 10 m pixels, or 2,500 km²; one worker has to write all of a file
PART = 4096  # 10 m pixels a side
Part = Box  # rows and columns of a result's 10 m grid


@dataclass(frozen=True)
class Draft:
    id: str
    field: Field
    time: dt.datetime
    grid: GeoBox  # of 10 m pixels
    outline: shapely.Geometry  # in the grid's CRS
    parts: list[Part]
    rasters: dict[str, Raster]  # by product, each with its bands named
    indices: list[Index]
    ranges: dict[str, tuple[float, float]]  # over which each index is coloured
    white: float  # the reflectance that pictures show as white
    provenance: dict[str, Any]  # the `s2superf:` properties that say how it was made
    mosaic: Mosaic
    thumbnails: tuple[str, str]  # a file in the work folder, and an array in it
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
            "DATE_SHOWN": f"{self.time:%Y-%m-%d}",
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


def output_grid(field: Field, epsg: int, crs: str | None) -> tuple[GeoBox, shapely.Geometry]:
    """The grid of 10 m pixels that covers the field, and its outline there."""
    target = parse_crs(crs, "--crs") if crs else None
    if target is None or target.to_epsg() == epsg:
        outline = projected(field.shape, LONLAT, epsg)
        return Box.around(outline.bounds).geobox(epsg), outline
    name = target.to_string()
    outline = projected(field.shape, LONLAT, name)
    # The size of 10 m on the ground, in a CRS that may count in feet or degrees, or stretch.
    size = PIXEL * (outline.area / (area_km2(field.shape) * 1e6)) ** 0.5
    if not size > 0:
        raise UsageError(f"--crs {crs} does not cover {field.label}; choose another")
    size = PIXEL if abs(size - PIXEL) < 0.3 else float(f"{size:.2g}")
    return GeoBox.from_geopolygon(Geometry(outline.envelope, name), resolution=size), outline


def parts_of(grid: GeoBox, outline: shapely.Geometry) -> list[Part]:
    whole = Box(0, 0, *grid.shape.yx)
    if whole.area <= LARGEST_COG:
        return [whole]
    parts = (square & whole for square in whole.split(PART, PART))
    return [part for part in parts if outline.intersects(grid[*part.within(whole)].extent.geom)]
