"""A job's tiles and reads, worked out from metadata alone."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_

import shapely

from s2superf.aoi.fields import Field
from s2superf.aoi.geometry import neighbourhoods
from s2superf.aoi.marks import Mark
from s2superf.catalog.pixels import MASK_CELL
from s2superf.catalog.scenes import Overpass
from s2superf.grid import Box
from s2superf.mosaic.tiles import LATTICE_WINDOW, Extent, tile_extents
from s2superf.mosaic.zones import Granule, Zones
from s2superf.settings import Settings

CHUNK = 1024  # pixels; the sources' own blocks are this size, or divide it
SHARED_TILES = 1000  # metres; fields closer than this are tiled together


@dataclass(eq=False)
class Chunk:
    """The needed part of one block of one granule. It is read once, for all tiles."""

    granule: Granule
    box: Box  # in the granule's own CRS
    overpasses: frozenset[int]


@dataclass(frozen=True, eq=False)
class Tile:
    epsg: int
    extent: Extent
    fields: tuple[int, ...]
    reads: dict[Chunk, frozenset[int]]  # the overpasses that it takes from each chunk

    @property
    def name(self) -> str:
        return "_".join(map(str, (self.epsg, *self.extent.core)))


@dataclass(frozen=True)
class Plan:
    fields: list[Field]
    overpasses: list[Overpass]
    zones: Zones
    parts: list[dict[int, shapely.Geometry]]  # per field, as `Zones.divide` gives them
    tiles: list[Tile]  # chunk by chunk
    marks: list[Mark]  # the user's own masks

    @cached_property
    def marks_of(self) -> dict[int, list[Mark]]:
        """By overpass, for those that have any."""
        times, marks = [overpass.time for overpass in self.overpasses], defaultdict(list)
        for mark in self.marks:
            for index in mark.moment.among(times):
                marks[index].append(mark)
        return dict(marks)

    @property
    def chunks(self) -> list[Chunk]:
        return list(dict.fromkeys(chunk for tile in self.tiles for chunk in tile.reads))

    @cached_property
    def tiles_of(self) -> list[list[Tile]]:
        """Per field."""
        tiles: list[list[Tile]] = [[] for _ in self.fields]
        for tile in self.tiles:
            for index in tile.fields:
                tiles[index].append(tile)
        return tiles

    @cached_property
    def overpasses_of(self) -> list[list[int]]:
        """Per field."""
        reads = (
            {read for tile in tiles for read in tile.reads.values()} for tiles in self.tiles_of
        )
        return [sorted(frozenset().union(*own)) for own in reads]

    def series_of(self, tile: Tile) -> list[int]:
        """The overpasses in a tile's burst: those of its fields, not of distant ones."""
        return sorted({overpass for index in tile.fields for overpass in self.overpasses_of[index]})


def plan_tiles(
    fields: list[Field], overpasses: list[Overpass], marks: list[Mark], settings: Settings
) -> Plan:
    zones = Zones(overpasses)
    parts = [zones.divide(field.shape) for field in fields]
    tiles: list[Tile] = []
    smallest_window = LATTICE_WINDOW if settings.method == "fast" else 0
    chunks: dict[tuple[Granule, Box], Chunk] = {}
    for epsg in sorted({epsg for own in parts for epsg in own}):
        members = [index for index, own in enumerate(parts) if epsg in own]
        for group in neighbourhoods([parts[index][epsg] for index in members], SHARED_TILES):
            site = [members[position] for position in group]
            shapes = [parts[index][epsg] for index in site]
            area = Box.around(tuple(shapely.total_bounds(shapes)))
            extents = tile_extents(area, settings.tile_size, smallest_window)
            sources = zones.sources(epsg, extents[0].context | extents[-1].context)
            if sources:
                data = reduce(or_, (granule.box_in(epsg) for granule in sources))
                extents = [extent.limited_to(data) for extent in extents]
            # The other way round, so that each field's many vertices are indexed only once.
            hits = shapely.STRtree([e.core.outline for e in extents]).query(shapes, "intersects")
            touched = defaultdict(list)
            for member, number in hits.T.tolist():
                touched[number].append(site[member])
            for number, indices in sorted(touched.items()):
                reads = _reads(extents[number].context, epsg, sources, chunks)
                tiles.append(Tile(epsg, extents[number], tuple(indices), reads))
    order = {chunk: position for position, chunk in enumerate(chunks.values())}
    tiles.sort(key=lambda tile: max((order[chunk] for chunk in tile.reads), default=0))
    return Plan(fields, overpasses, zones, parts, tiles, marks)


def _reads(
    context: Box,
    epsg: int,
    sources: dict[Granule, frozenset[int]],
    chunks: dict[tuple[Granule, Box], Chunk],
) -> dict[Chunk, frozenset[int]]:
    """Grow the job's `chunks` to hold a tile's context, and return the ones that it needs."""
    reads = {}
    for granule, overpasses in sources.items():
        needed, origin = context.moved(-granule.rows_to(epsg), 0) & granule.box, granule.box[:2]
        for block in [] if needed.empty else needed.snapped(CHUNK, origin).split(CHUNK, CHUNK):
            box = (needed & block).snapped(MASK_CELL, origin)
            chunk = chunks.setdefault((granule, block), Chunk(granule, box, overpasses))
            chunk.box |= box
            chunk.overpasses |= overpasses
            reads[chunk] = overpasses
    return reads
