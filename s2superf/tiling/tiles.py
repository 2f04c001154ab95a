"""Tile geometry: cores on a fixed grid, and the margins around them."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
import shapely

from s2superf.core.grid import PIXEL, TOLERANCE, Box

HALO = 12  # pixels that are solved beyond a core
BLEND = 4  # of those, the ones that are kept, to fade into the neighbour
CONTEXT = 40  # pixels that the cloud test sees beyond a core
NARROWEST = 88  # pixels of a window; in fewer, the dates cannot be aligned well
GRANULE = 10_980  # pixels a side
# The sides that a narrowed window may have: few, for a GPU's batches, and with quick FFTs.
WINDOWS = range(NARROWEST, GRANULE, 32)
PAPER_WINDOWS = range(2 * HALO, GRANULE, 2)  # it aligns by descent, and pays for every pixel


class Extent(NamedTuple):
    core: Box
    window: Box  # what the solver sees

    @property
    def kept(self) -> Box:
        return self.core.padded(BLEND) & self.window

    @property
    def context(self) -> Box:
        """What the cloud test sees."""
        return self.core.padded(CONTEXT) | self.window

    def narrowed(self, needed: Box, sides: range) -> "Extent":
        """To a part of its core, in the middle of a window as small as `sides` allows."""
        core = needed.snapped(2, self.window[:2]) & self.core
        least, spans = core.padded(HALO) & self.window, []
        for axis, size in enumerate(least.shape):
            side = min(sides[bisect_left(sides, size)], self.window.shape[axis])
            first = max(least[axis] - (side - size) // 4 * 2, self.window[axis])
            first = min(first, self.window[axis + 2] - side)
            spans.append((first, first + side))
        (top, bottom), (left, right) = spans
        return Extent(core, Box(top, left, bottom, right))

    def feather(self, scale: int, box: Box | None = None) -> np.ndarray:
        """Weights over `box` or `kept`, which sum to 1 with those of the neighbouring tiles."""
        whole = self.core.padded(BLEND)
        rows, columns = (
            (np.minimum(centres, size - centres).clip(0, 2 * BLEND) / (2 * BLEND))[part]
            for size, part in zip(whole.shape, (box or self.kept).within(whole, scale), strict=True)
            for centres in [(np.arange(size * scale, dtype=np.float32) + 0.5) / scale]
        )
        return np.outer(rows, columns)


class TileGrid:
    """Squares on whole 20 m pixels, which give a piece of ground the same tile in every run.

    They count from the zone's origin or, in scenes that were cropped, from their own corner.
    """

    def __init__(self, data: Box, tile_size: int) -> None:
        self.origin = data[:2] if max(data.shape) < GRANULE else (0, 0)
        self.data, self.side = data.snapped(2, self.origin), tile_size // 2 * 2

    def under(self, shape: shapely.Geometry) -> list[Box]:
        """The squares that a shape in metres reaches into."""
        area = Box.around(shape.bounds) & self.data
        if area.empty:
            return []
        squares = area.snapped(self.side, self.origin).split(self.side, self.side)
        if len(squares) == 1:
            return squares
        top, left, bottom, right = (
            PIXEL * (np.array(squares) + TOLERANCE * np.array([1, 1, -1, -1])).T
        )
        shapely.prepare(shape)
        hits = shapely.intersects(shape, shapely.box(left, -bottom, right, -top))
        return [square for square, hit in zip(squares, hits, strict=True) if hit or not hits.any()]

    def extent(self, square: Box) -> Extent:
        """It ends where the data does, and a narrow window grows the other way."""
        core = square & self.data
        window = core.padded(HALO) & self.data
        lacking = (max(0, NARROWEST - side) for side in window.shape)
        rows, columns = (
            n if at_edge else -(-n // 4) * 2
            for n, at_edge in zip(lacking, self._at_edge(window), strict=True)
        )
        return Extent(core, window.padded(rows, columns) & self.data)

    def _at_edge(self, box: Box) -> list[bool]:
        return [
            box[axis] == self.data[axis] or box[axis + 2] == self.data[axis + 2] for axis in (0, 1)
        ]
