"""The ground on which `evaluate` tries a job."""

from dataclasses import replace

import numpy as np

from s2superf.core.grid import Box
from s2superf.pipeline.plan import Job
from s2superf.tiling.layout import Plan, Tile
from s2superf.tiling.tiles import Extent

VIEW = 24, 96  # 10 m pixels a side of the part that is compared, at least and at most
VIEW_MARGIN = 4  # around a field
TILES = 4  # per field, spread evenly
FITS = 7  # of a tile: whole, with dates withheld, of one date, and of two halves twice


def sampled(job: Job) -> Job:
    """With a few tiles of each field, spread evenly, so that no others are read."""
    fields: dict[Tile, list[int]] = {}
    for index, tiles in enumerate(job.plan.tiles_of):
        for position in np.linspace(0, len(tiles) - 1, min(len(tiles), TILES)).astype(int):
            fields.setdefault(tiles[position], []).append(index)
    tiles = [
        replace(tile, fields=tuple(fields.get(tile, ())))
        for tile in job.plan.tiles
        if tile in fields or not tile.fields
    ]
    return replace(job, plan=replace(job.plan, tiles=tiles))


def tried_extent(plan: Plan, tile: Tile, method: str) -> Extent:
    """A whole tile holds more evidence, but a descent would take too long over it."""
    return tile.extent if method == "fast" else plan.needed(tile, method)


def view_of(plan: Plan, tile: Tile, extent: Extent, field: int) -> Box:
    """A square on the field's part of that extent of the tile."""
    part = plan.parts[field][tile.epsg] & extent.core.padded(1).outline
    box = extent.core if part.is_empty else Box.around(part.bounds)
    half = int(np.clip(max(box.shape) + 2 * VIEW_MARGIN, *VIEW)) // 2
    row, column = (box.top + box.bottom) // 2, (box.left + box.right) // 2
    return Box(row, column, row, column).padded(half) & extent.kept
