"""Rectangles of whole 10 m pixels in a UTM zone."""

import math
from typing import NamedTuple

import shapely
from affine import Affine
from odc.geo.geobox import GeoBox

PIXEL = 10  # metres
# Coordinates that went through longitude and latitude come back a little off.
TOLERANCE = 0.05  # pixels


class Box(NamedTuple):
    """Columns count east from easting 0 and rows south from northing 0; ends are excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def around(cls, bounds: tuple[float, ...]) -> "Box":
        """The pixels that cover (west, south, east, north) in metres."""
        west, south, east, north = (value / PIXEL for value in bounds)
        return cls.covering(-north, west, -south, east)

    @classmethod
    def covering(cls, top: float, left: float, bottom: float, right: float) -> "Box":
        """The whole pixels, at least one, that cover edges given in pixels."""
        top, left = math.floor(top + TOLERANCE), math.floor(left + TOLERANCE)
        bottom, right = math.ceil(bottom - TOLERANCE), math.ceil(right - TOLERANCE)
        return cls(top, left, max(bottom, top + 1), max(right, left + 1))

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def area(self) -> int:
        return math.prod(self.shape)

    @property
    def empty(self) -> bool:
        return min(self.shape) <= 0

    @property
    def outline(self) -> shapely.Polygon:
        west, south, east, north = self.left, -self.bottom, self.right, -self.top
        return shapely.box(PIXEL * west, PIXEL * south, PIXEL * east, PIXEL * north)

    def padded(self, rows: int, columns: int | None = None) -> "Box":
        columns = rows if columns is None else columns
        return Box(self.top - rows, self.left - columns, self.bottom + rows, self.right + columns)

    def middle(self, side: int) -> "Box":
        """Its central part, of at most `side` pixels each way."""
        return self.padded(*(min(0, (side - n) // 2) for n in self.shape))

    def moved(self, rows: int, columns: int) -> "Box":
        return Box(self.top + rows, self.left + columns, self.bottom + rows, self.right + columns)

    def snapped(self, step: int, origin: tuple[int, int] = (0, 0)) -> "Box":
        """Grown to the next lines of a coarser grid that passes through `origin`."""
        row, column = origin
        return Box(
            self.top - (self.top - row) % step,
            self.left - (self.left - column) % step,
            self.bottom + (row - self.bottom) % step,
            self.right + (column - self.right) % step,
        )

    def split(self, rows: int, columns: int) -> list["Box"]:
        """Pieces of that size, row by row; the last ones may reach beyond."""
        return [
            Box(top, left, top + rows, left + columns)
            for top in range(self.top, self.bottom, rows)
            for left in range(self.left, self.right, columns)
        ]

    def without(self, hole: "Box") -> list["Box"]:
        """What is left of it, in up to four parts, some of which may be empty."""
        top, left, bottom, right = hole = hole & self
        if hole.empty:
            return [self]
        beside = [Box(top, self.left, bottom, left), Box(top, right, bottom, self.right)]
        return [self._replace(bottom=top), self._replace(top=bottom), *beside]

    def __and__(self, other: "Box") -> "Box":
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def __or__(self, other: "Box") -> "Box":
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def within(self, outer: "Box", scale: int = 1) -> tuple[slice, slice]:
        """Its rows and columns in an array that covers `outer`, `scale` times finer."""
        top, left, bottom, right = (scale * n for n in self.moved(-outer.top, -outer.left))
        return slice(top, bottom), slice(left, right)

    def geobox(self, epsg: int, scale: int = 1) -> GeoBox:
        size = PIXEL / scale
        transform = Affine(size, 0, PIXEL * self.left, 0, -size, -PIXEL * self.top)
        return GeoBox((scale * self.shape[0], scale * self.shape[1]), transform, f"EPSG:{epsg}")
