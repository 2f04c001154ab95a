"""The reads that some tiles need, each within one of the sources' own blocks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from s2superf.grid import Box
from s2superf.plan.layout import Tile
from s2superf.plan.zones import Granule
from s2superf.sources.pixels import MASK_CELL

CHUNK = 1024  # pixels; the sources' own blocks are this size, or divide it


@dataclass(eq=False)
class Chunk:
    """The needed part of one block of one granule. It is read once, for all tiles."""

    granule: Granule
    box: Box  # in the granule's own CRS
    overpasses: frozenset[int] = frozenset()
    pieces: list[tuple[Tile, int]] = field(default_factory=list)  # by number within their tile


def pieces_of(tile: Tile) -> Iterator[tuple[Granule, Box, Box]]:
    """Each source block under its context, and the part that it needs, in the granule's CRS."""
    for granule in tile.series.sources:
        needed = tile.extent.context.moved(-granule.rows_to(tile.epsg), 0) & granule.box
        for block in needed.snapped(CHUNK, granule.box[:2]).split(CHUNK, CHUNK):
            yield granule, block, needed & block


def chunks_for(tiles: Iterable[Tile]) -> list[Chunk]:
    chunks: dict[tuple[Granule, Box], Chunk] = {}
    for tile in tiles:
        for number, (granule, block, needed) in enumerate(pieces_of(tile)):
            box = needed.snapped(MASK_CELL, granule.box[:2])
            chunk = chunks.setdefault((granule, block), Chunk(granule, box))
            chunk.box |= box
            chunk.overpasses |= tile.series.sources[granule]
            chunk.pieces.append((tile, number))
    return list(chunks.values())
