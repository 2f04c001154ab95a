"""Stack a tile's overpasses into a burst."""

import datetime as dt
from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from s2superf.core.counts import from_counts, to_counts
from s2superf.core.grid import Box
from s2superf.core.sky import shows_ground
from s2superf.core.times import as_texts
from s2superf.masking.cells import SQUARE
from s2superf.masking.defects import IMPOSSIBLE
from s2superf.masking.screening import RAGGED, screen
from s2superf.sources.pixels import Pixels

# Neighbouring granules overlap by some 980 pixels, and each has its own atmospheric correction.
GRANULE_BLEND = 490  # pixels
_IMPOSSIBLE_COUNT = to_counts(np.array(IMPOSSIBLE))


@dataclass(frozen=True)
class Burst:
    """A tile's series on the native 10 m grid, with one frame per overpass."""

    frames: np.ndarray  # (date, band, row, column) reflectance, NaN without data; 20 m bands repeat
    sky: np.ndarray  # (date, row, column) `Sky` classes
    haze: np.ndarray  # (date, row, column) how far blue lies evenly above the nearest dates
    dates: tuple[dt.datetime, ...]
    orbits: tuple[int, ...]
    grid: Box
    unreadable: tuple[str, ...] = ()  # scenes left out

    @property
    def ground(self) -> np.ndarray:
        """(date, row, column): True where the ground is seen."""
        return shows_ground(self.sky)

    def arrays(self) -> dict[str, np.ndarray]:
        """To store, without the dates that were not read, which are most where it is cloudy."""
        read = np.isfinite(self.frames).any((1, 2, 3))
        return {
            "read": read,
            "counts": to_counts(self.frames[read]),
            "haze": self.haze[read],
            "sky": self.sky,
            "times": np.array(as_texts(self.dates)),
            "orbits": np.array(self.orbits),
            "grid": np.array(self.grid),
            "unreadable": np.array(self.unreadable, str),
        }

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> "Burst":
        read, counts = arrays["read"], arrays["counts"]
        frames = np.full((len(read), *counts.shape[1:]), np.nan, np.float32)
        haze = np.zeros(arrays["sky"].shape, np.float16)
        frames[read], haze[read] = from_counts(counts), arrays["haze"]
        return cls(
            frames,
            arrays["sky"],
            haze,
            tuple(map(dt.datetime.fromisoformat, arrays["times"].tolist())),
            tuple(arrays["orbits"].tolist()),
            Box(*arrays["grid"].tolist()),
            tuple(arrays["unreadable"].tolist()),
        )

    def over(self, box: Box) -> "Burst":
        """On another part of the grid, without data where this one ends."""
        if box == self.grid:
            return self
        common = box & self.grid

        def moved(layer: np.ndarray, nothing: float) -> np.ndarray:
            result = np.full((*layer.shape[:-2], *box.shape), nothing, layer.dtype)
            result[..., *common.within(box)] = layer[..., *common.within(self.grid)]
            return result

        return replace(
            self,
            frames=moved(self.frames, np.nan),
            sky=moved(self.sky, 0),
            haze=moved(self.haze, 0),
            grid=box,
        )

    def including(self, overpasses: Mapping[dt.datetime, int]) -> "Burst":
        """With an empty frame for each time, and its orbit, that passed this tile by."""
        orbits = dict(overpasses) | dict(zip(self.dates, self.orbits, strict=True))
        if len(orbits) == len(self.dates):
            return self
        dates = tuple(sorted(orbits))
        places = [bisect(self.dates, time) for time in dates if time not in self.dates]
        return replace(
            self,
            frames=np.insert(self.frames, places, np.nan, 0),
            sky=np.insert(self.sky, places, 0, 0),
            haze=np.insert(self.haze, places, 0, 0),
            dates=dates,
            orbits=tuple(orbits[time] for time in dates),
        )


class Piece(NamedTuple):
    """What one granule holds of a tile, as arrays that can be stored. All is on the 10 m grid."""

    boxes: np.ndarray  # its own `Box`, and the granule's
    places: np.ndarray  # (overpass,) positions in the burst
    hints: np.ndarray  # (overpass, row, column)
    read: np.ndarray  # the places whose bands were read
    counts: np.ndarray  # (one of those, band, row, column)
    unreadable: np.ndarray  # the ids of the scenes left out


def cut_piece(
    block: dict[int, Pixels], block_box: Box, granule: Box, wanted: Box, places: dict[int, int]
) -> Piece:
    """`places` has the overpasses to take, each with its position in the burst."""
    box = block_box & wanted & granule
    rows, columns = box.within(block_box)

    def cut(layer: np.ndarray) -> np.ndarray:
        step = block_box.shape[0] // len(layer)
        if step == 1:
            return layer[rows, columns]
        return layer[np.ix_(*(np.arange(one.start, one.stop) // step for one in (rows, columns)))]

    own = {places[index]: pixels for index, pixels in block.items() if index in places}
    read = [place for place in own if own[place].bands]
    return Piece(
        np.array([box, granule]),
        np.array(list(own)),
        np.array([cut(pixels.hints) for pixels in own.values()]),
        np.array(read),
        np.array([list(map(cut, own[place].bands)) for place in read]),
        np.array([scene for pixels in own.values() for scene in pixels.unreadable], str),
    )


def stack_pieces(
    pieces: Sequence[Piece],
    context: Box,
    window: Box,
    dates: tuple[dt.datetime, ...],
    orbits: tuple[int, ...],
    band_count: int,
    find_clouds: bool,
    marks: Mapping[int, np.ndarray],
) -> Burst:
    """Merge the pieces over `context`, screen them there, and keep `window`.

    `marks` has the user's own classes over `context`, by position in the burst.
    """
    held = reduce(or_, (Box(*piece.boxes[0].tolist()) for piece in pieces))
    # Less what lies beyond the scenes, in steps that leave the cloud test's squares in place.
    part = (held | window).padded(RAGGED).snapped(2 * SQUARE, context[:2]) & context
    marks = {date: classes[part.within(context)] for date, classes in marks.items()}
    context, shape = part, (len(dates), band_count, *part.shape)
    frames, weight = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    hints = np.zeros((len(dates), *context.shape), np.uint8)
    for piece in pieces:
        box, granule = (Box(*corners) for corners in piece.boxes.tolist())
        (rows, columns), blend = box.within(context), _granule_weight(box, granule)
        own = dict(zip(piece.places.tolist(), piece.hints, strict=True))
        for index, found in own.items():
            hints[index, rows, columns] = np.maximum(hints[index, rows, columns], found)
        for index, counts in zip(piece.read.tolist(), piece.counts, strict=True):
            # An impossible value must neither taint its neighbour granule's nor get lost.
            sound = np.where(counts > _IMPOSSIBLE_COUNT, np.float32(1e-12), counts > 0)
            share = blend * (own[index] > 0) * sound
            frames[index, :, rows, columns] += share * counts
            weight[index, :, rows, columns] += share
    with np.errstate(invalid="ignore"):  # NaN is right where nothing has weight
        frames = from_counts(frames / weight)
    left_out = {name for piece in pieces for name in piece.unreadable.tolist()}
    sky, haze = screen(frames, hints, dates, find_clouds, marks)
    return Burst(frames, sky, haze, dates, orbits, context, tuple(sorted(left_out))).over(window)


def _granule_weight(box: Box, granule: Box) -> np.ndarray:
    """Rises from the granule's edge, so that two granules meet without a step in tone."""
    rows, columns = (
        np.minimum(index + 1, size - index) / GRANULE_BLEND
        for part, size in zip(box.within(granule), granule.shape, strict=True)
        for index in [np.arange(part.start, part.stop, dtype=np.float32)]
    )
    return np.outer(rows.clip(0, 2), columns.clip(0, 2))
