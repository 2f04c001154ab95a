"""A stack in memory as a source of scenes. It is read as a saved cube is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import xarray as xr
from odc.geo.geobox import GeoBox

from s2superf.core.errors import UsageError
from s2superf.core.grid import PIXEL, Box
from s2superf.sources.files.cubes import planes_of_cube
from s2superf.sources.files.planes import Plane
from s2superf.sources.files.source import FileSource

# Only its pixels matter, so any stack is put at one place, where a UTM grid is well defined.
EPSG, CORNER = 32632, (-560_000, 50_000)


@dataclass(frozen=True)
class StackSource(FileSource):
    more_dates: str = "load a longer period"
    planes: list[Plane] = field(default_factory=list)

    @property
    def name(self) -> str:
        return "the stack"

    def _readers(self, skipped: list[str]) -> Iterator[Callable[[], list[Plane]]]:
        yield self.planes.copy


def planes_of_stack(stack: xr.DataArray | xr.Dataset) -> tuple[list[Plane], GeoBox]:
    """At the common place, and the grid on which they really lie, north up."""
    grids = []

    def place(own: GeoBox) -> GeoBox:
        if (round(own.transform.a, 3), abs(round(own.transform.e, 3))) != (PIXEL, PIXEL):
            raise UsageError(
                "the stack's pixels are not 10 m; load it in the scenes' own CRS and resolution"
            )
        grids.append(own.flipy() if own.transform.e > 0 else own)
        # By whole 20 m pixels, so that those of the coarser bands stay whole.
        row, column = (round(n / PIXEL) % 2 for n in (grids[0].transform.f, grids[0].transform.c))
        placed = Box(0, 0, *own.shape.yx).moved(*CORNER).moved(row, column).geobox(EPSG)
        return placed.flipy() if own.transform.e > 0 else placed

    cube = stack.to_dataset(name="stack") if isinstance(stack, xr.DataArray) else stack
    return planes_of_cube(cube.compute(), "the stack", place=place), grids[0]
