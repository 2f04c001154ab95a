"""The reads that some tiles need, each within one of the sources' own blocks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from s2superf.core.grid import Box
from s2superf.sources.pixels import MASK_CELL
from s2superf.tiling.layout import Tile
from s2superf.tiling.utm import Granule

BLOCK = 1024  # pixels; the sources' own blocks are this size, or divide it


@dataclass(eq=False)
class Block:
    """As much of it as is needed. It is read once, for all tiles."""

    granule: Granule
    box: Box  # in the granule's own CRS
    overpasses: frozenset[int] = frozenset()
    pieces: list[tuple[Tile, int]] = field(default_factory=list)  # by number within their tile


def pieces_of(tile: Tile) -> Iterator[tuple[Granule, Box, Box]]:
    """Each source block under its context, and the part that it needs, in the granule's CRS."""
    for granule in tile.supply.sources:
        needed = tile.extent.context.moved(-granule.rows_to(tile.epsg), 0) & granule.box
        for square in needed.snapped(BLOCK, granule.box[:2]).split(BLOCK, BLOCK):
            yield granule, square, needed & square


def blocks_for(tiles: Iterable[Tile]) -> list[Block]:
    blocks: dict[tuple[Granule, Box], Block] = {}
    for tile in tiles:
        for number, (granule, square, needed) in enumerate(pieces_of(tile)):
            box = needed.snapped(MASK_CELL, granule.box[:2])
            block = blocks.setdefault((granule, square), Block(granule, box))
            block.box |= box
            block.overpasses |= tile.supply.sources[granule]
            block.pieces.append((tile, number))
    return list(blocks.values())
