"""Which planes belong to one scene."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import combinations
from pathlib import PurePosixPath

import numpy as np

from s2superf.core.errors import UsageError
from s2superf.sources.download import Downloads
from s2superf.sources.files.names import words_in
from s2superf.sources.files.planes import Plane
from s2superf.sources.regrid import metres_per_pixel
from s2superf.store.cache import Cache

FINEST = 1.3  # pixels within this factor of the smallest count as the same size
COMPARED = 64  # pixels a side
MGRS_TILE = re.compile(r"(?<![A-Za-z0-9])T?(\d\d[C-X][A-Z]{2})(?![A-Za-z0-9])")


def scenes_among(planes: list[Plane]) -> Iterator[dict[str, Plane]]:
    """One set of bands for each time and each place that has a red one."""
    by_time = defaultdict(list)
    for plane in planes:
        by_time[plane.product.time, plane.product.id].append(plane)
    for own in by_time.values():
        yield from _by_place(_without_derived(own))


def _without_derived(planes: list[Plane]) -> list[Plane]:
    """Beside B4 there may be a view_zenith_B4 or a B4_stdDev, which are not that band."""
    alike = defaultdict(list)
    for plane in planes:
        alike[plane.name, plane.grid].append((plane, set(words_in(plane.called))))
    return [
        plane
        for own in alike.values()
        for plane, words in own
        if not any(other < words and any(map(str.isalpha, words - other)) for _, other in own)
    ]


def _by_place(planes: list[Plane]) -> Iterator[dict[str, Plane]]:
    reds = [plane for plane in planes if plane.name == "red"]
    sizes = {id(red): metres_per_pixel(red.grid) if red.grid.crs else 0 for red in reds}
    finest = [red for red in reds if sizes[id(red)] <= FINEST * min(sizes.values())]
    for one, other in combinations([red for red in finest if red.loosely_dated], 2):
        _refuse_two_images(one, other)
    for red in finest or planes[:1]:

        def distance(plane: Plane, red: Plane = red) -> tuple[bool, bool, float, int]:
            ours, theirs = PurePosixPath(plane.file), PurePosixPath(red.file)
            unlike = set(words_in(f"{ours} {plane.called}")) ^ set(
                words_in(f"{theirs} {red.called}")
            )
            pixel = abs(plane.grid.transform.determinant)
            return ours != theirs, ours.parent != theirs.parent, pixel, len(unlike)

        alike = [plane for plane in planes if _same_place(plane, red)]
        yield {plane.name: plane for plane in sorted(alike, key=distance, reverse=True)}


def _same_place(plane: Plane, other: Plane) -> bool:
    here = other.grid.extent.geom
    return bool(
        plane.grid.crs == other.grid.crs and (plane.grid.extent.geom & here).area > here.area / 2
    )


def _refuse_two_images(one: Plane, other: Plane) -> None:
    """Two of one day and place must be copies, or one overpass from two products."""
    tiles = [MGRS_TILE.findall(f"{plane.file} {plane.called}") for plane in (one, other)]
    if one.product != other.product or tiles[0] != tiles[1] or not _same_place(one, other):
        return
    top, left = (max(0, (side - COMPARED) // 2) for side in one.grid.shape.yx)
    middle = one.grid[top : top + COMPARED, left : left + COMPARED]
    with closing(Downloads(Cache(), 1)) as downloads:
        ours, theirs = (plane.band.read(middle, "nearest", downloads) for plane in (one, other))
    if (np.abs(ours - theirs) > 0).any():
        names = [
            p.file if one.file != other.file else f"{p.called} of {p.file}" for p in (one, other)
        ]
        raise UsageError(
            f"{names[0]} and {names[1]} are different images, but both get the date "
            f"{one.product.time:%Y-%m-%d}; put each image's own date in its name"
        )
