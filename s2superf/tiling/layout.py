"""A job's tiles and sites, as one value."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import groupby
from operator import or_

import shapely

from s2superf.aoi.fields import Field
from s2superf.aoi.marks import Mark
from s2superf.core.errors import UsageError
from s2superf.core.fingerprint import fingerprint
from s2superf.core.geometry import neighbourhoods
from s2superf.core.grid import Box
from s2superf.sources.scenes import Overpass, Scene
from s2superf.tiling.tiles import CONTEXT, PAPER_WINDOWS, WINDOWS, Extent, TileGrid
from s2superf.tiling.utm import Granule, UtmZones

BATCH_SIDE = 960  # pixels; one task takes tiles from one such square only
SITE = 2880  # pixels; over more, an orbit's lattice turns too far against the map
GAUGE, MOST_GAUGES = 160, 4  # the tiles that calibrate a site whose own tiles are too small
SMALLEST_GAUGE = 128
MOST_CANDIDATES = 36  # tiles of a site, from which those are chosen
MAX_TILES = 200_000
GOLDEN_SECTION = 0.618034  # whose multiples spread evenly, and in no step with a grid

Site = tuple[int, ...]  # the label of tiles that share a calibration


@dataclass(frozen=True, eq=False)
class Supply:
    """What a tile is made from. Neighbouring tiles share one."""

    sources: dict[Granule, frozenset[int]]  # the overpasses to take from each granule

    @cached_property
    def overpasses(self) -> list[int]:
        return list(self.scenes)

    @cached_property
    def scenes(self) -> dict[int, list[Scene]]:
        """By overpass, in time order."""
        found: dict[int, list[Scene]] = defaultdict(list)
        for granule, overpasses in self.sources.items():
            for index in overpasses:
                found[index] += granule.scenes[index]
        return dict(sorted(found.items()))


@dataclass(frozen=True, eq=False)
class Tile:
    epsg: int
    extent: Extent
    supply: Supply
    site: Site
    fields: tuple[int, ...]
    gauge: bool  # it may help to calibrate its site

    @property
    def neighbours(self) -> tuple[int, ...]:
        """A label that the tiles of one batch share."""
        return *self.site, self.extent.core.top // BATCH_SIDE, self.extent.core.left // BATCH_SIDE


@dataclass(frozen=True)
class Plan:
    fields: list[Field]
    overpasses: list[Overpass]
    zones: UtmZones
    parts: list[dict[int, shapely.Geometry]]  # per field, as `UtmZones.divide` gives them
    tiles: list[Tile]  # neighbours together; those with no field are only gauges
    marks: list[Mark]  # the user's own masks
    offsets: dict[str, float] = field(default_factory=dict)  # by scene, where pixels overruled it

    def as_read(self, scene: Scene) -> Scene:
        return scene.with_offset(self.offsets[scene.id]) if scene.id in self.offsets else scene

    @cached_property
    def times(self) -> list[dt.datetime]:
        return [overpass.time for overpass in self.overpasses]

    @cached_property
    def marks_of(self) -> dict[int, list[Mark]]:
        """By overpass, for those that have any."""
        marks = defaultdict(list)
        for mark in self.marks:
            for index in mark.moment.among(self.times):
                marks[index].append(mark)
        return dict(marks)

    @cached_property
    def mark_digests(self) -> dict[int, str]:
        """Likewise."""
        own = self.marks_of.items()
        return {index: fingerprint([(m.sky, m.digest) for m in marks]) for index, marks in own}

    @cached_property
    def tiles_of(self) -> list[list[Tile]]:
        """Per field."""
        tiles: list[list[Tile]] = [[] for _ in self.fields]
        for tile in self.tiles:
            for index in tile.fields:
                tiles[index].append(tile)
        return tiles

    @cached_property
    def scenes_of(self) -> list[dict[int, list[Scene]]]:
        """Per field, by overpass."""
        own = [frozenset(tile.supply for tile in tiles) for tiles in self.tiles_of]
        found = {supply: _scenes(supply) for supply in set(own)}
        return [found[supply] for supply in own]

    @cached_property
    def resampled(self) -> bool:
        return any(scene.resampled for overpass in self.overpasses for scene in overpass.scenes)

    def needed(self, tile: Tile, method: str) -> Extent:
        """What must be solved of it, for its fields."""
        outlines = (self.parts[index][tile.epsg].bounds for index in tile.fields)
        boxes = (Box.around(bounds).padded(1) & tile.extent.core for bounds in outlines)
        sides = PAPER_WINDOWS if method == "paper" else WINDOWS
        return tile.extent.narrowed(reduce(or_, boxes), sides)

    def tiles_for(self, fields: Iterable[int]) -> list[Tile]:
        """With the gauges of their sites."""
        own = {tile for index in fields for tile in self.tiles_of[index]}
        sites = {tile.site for tile in own}
        return [t for t in self.tiles if t in own or (not t.fields and t.site in sites)]


def batches(tiles: list[Tile], size: int) -> Iterator[list[Tile]]:
    """Up to `size` neighbours at a time."""
    for _, run in groupby(tiles, lambda tile: tile.neighbours):
        near = list(run)
        yield from (near[first : first + size] for first in range(0, len(near), size))


def gauges_among(tiles: list[Tile]) -> dict[Site, list[Tile]]:
    """Spread over each site, and few enough to be masked before the others."""
    gauges: dict[Site, list[Tile]] = {}
    for site, own in groupby(tiles, lambda tile: tile.site):
        fit = [tile for tile in own if tile.gauge]
        spread = sorted(range(len(fit)), key=lambda position: position * GOLDEN_SECTION % 1)
        gauges[site] = [fit[position] for position in sorted(spread[:MOST_CANDIDATES])]
    return gauges


def plan_tiles(
    fields: list[Field], overpasses: list[Overpass], marks: list[Mark], tile_size: int
) -> Plan:
    zones = UtmZones(overpasses)
    parts = [zones.divide(one.shape) for one in fields]
    if sum(part.area for own in parts for part in own.values()) > MAX_TILES * (10 * tile_size) ** 2:
        raise UsageError(f"the area needs over {MAX_TILES:,} tiles; raise --tile-size")
    tiles: list[Tile] = []
    for epsg in sorted({epsg for own in parts for epsg in own}):
        members = [index for index, own in enumerate(parts) if epsg in own]
        # Fields that could share a tile are planned together.
        groups = neighbourhoods([parts[index][epsg] for index in members], 10 * tile_size)
        for number, group in enumerate(groups):
            shapes = {members[position]: parts[members[position]][epsg] for position in group}
            tiles += _tiles(shapes, zones, epsg, number, tile_size)
    tiles.sort(key=lambda tile: (tile.site, tile.neighbours, tile.extent.core))
    return Plan(fields, overpasses, zones, parts, tiles, marks)


def _tiles(
    shapes: dict[int, shapely.Geometry], zones: UtmZones, epsg: int, group: int, tile_size: int
) -> Iterator[Tile]:
    area = Box.around(tuple(shapely.total_bounds(list(shapes.values()))))
    data = reduce(or_, (g.box_in(epsg) for g in zones.near(epsg, area.padded(tile_size))))
    grid, fields = TileGrid(data, tile_size), defaultdict(list)
    for index, shape in shapes.items():
        for square in grid.under(shape):
            fields[square].append(index)
    if not fields:
        return
    # Tiles that are larger than usual end where usual ones would, or a small field would cost much.
    usual = area.snapped(GAUGE, grid.origin) if tile_size > GAUGE else grid.data
    whole = reduce(or_, fields) & usual
    sources = zones.sources(epsg, whole.padded(CONTEXT) & data)
    boxes = {granule: granule.box_in(epsg) for granule in sources}
    shared: dict[tuple[Granule, ...], Supply] = {}

    def tile(extent: Extent, own: tuple[int, ...], gauge: bool) -> Iterator[Tile]:
        context, core = extent.context, extent.core
        if near := tuple(granule for granule, box in boxes.items() if not (box & context).empty):
            supply = shared.setdefault(
                near, Supply({granule: sources[granule] for granule in near})
            )
            yield Tile(epsg, extent, supply, site_of(core), own, gauge)

    def site_of(core: Box) -> Site:
        place = (core.top // SITE, core.left // SITE) if max(whole.shape) > SITE else ()
        return epsg, group, *place

    for square, own in fields.items():
        yield from tile(grid.extent(square & usual), tuple(own), tile_size >= SMALLEST_GAUGE)
    if tile_size < SMALLEST_GAUGE:
        larger, by_site = TileGrid(data, GAUGE), defaultdict(list)
        for square in sorted({one for shape in shapes.values() for one in larger.under(shape)}):
            by_site[site_of(square & data)].append(larger.extent(square))
        for extents in by_site.values():
            for extent in extents[:: -(-len(extents) // MOST_GAUGES)]:
                yield from tile(extent, (), True)


def _scenes(supplies: Iterable[Supply]) -> dict[int, list[Scene]]:
    found: dict[int, dict[str, Scene]] = defaultdict(dict)
    for supply in supplies:
        for index, scenes in supply.scenes.items():
            found[index] |= {scene.id: scene for scene in scenes}
    return {index: [by_id[key] for key in sorted(by_id)] for index, by_id in sorted(found.items())}
