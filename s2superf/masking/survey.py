"""A first look at a burst: how clear each field is on each date."""

from typing import NamedTuple

import numpy as np
import shapely
from rasterio.features import rasterize

from s2superf.core.counts import to_counts, true_colour
from s2superf.core.grid import Box
from s2superf.masking.dates import Coverage
from s2superf.masking.stack import Burst

THUMBNAIL = 64  # pixels a side, at most


class Look(NamedTuple):
    """One field within one tile."""

    coverage: Coverage
    thumbnails: np.ndarray  # uint8 (date, 3, row, column)


def look_at(
    burst: Burst, epsg: int, core: Box, shapes: dict[int, shapely.Geometry]
) -> dict[int, Look]:
    looks = {}
    for index, shape in shapes.items():
        box = Box.around(shape.bounds) & core
        if box.empty:
            continue
        grid, (rows, columns) = box.geobox(epsg), box.within(burst.grid)
        inside = rasterize([shape], box.shape, transform=grid.transform, all_touched=True) > 0
        coverage = Coverage.count(burst.sky[:, rows, columns][:, inside])
        view = box.padded(8) & burst.grid
        step = -(-max(view.shape) // THUMBNAIL)
        rgb = burst.frames[:, :3, *view.within(burst.grid)][..., ::step, ::step]
        thumbnails = true_colour(to_counts(rgb).swapaxes(0, 1)).swapaxes(0, 1)
        looks[index] = Look(coverage, thumbnails)
    return looks
