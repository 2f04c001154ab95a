"""Read and screen the tiles of some fields, and add up how clear each field is on each date."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, reduce
from operator import or_

import numpy as np
import shapely

from s2superf.aoi.marks import painted
from s2superf.core.sky import Sky
from s2superf.masking.dates import Coverage
from s2superf.sources.pixels import IN_FLIGHT
from s2superf.sources.scenes import connection_limit
from s2superf.stages.names import Names
from s2superf.stages.session import Session
from s2superf.store.cache import Cache
from s2superf.tasks.read import Cut, ReadOrder, read_block
from s2superf.tasks.survey import SurveyOrder, TileOrder, TileSurvey, survey_tiles
from s2superf.tiling.blocks import Block, blocks_for
from s2superf.tiling.layout import Plan, Supply, Tile


@dataclass
class FieldSurvey:
    coverage: Coverage  # over all the plan's overpasses
    pictured: Tile | None = None  # the one that holds most of it
    unreadable: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Survey:
    fields: dict[int, FieldSurvey]
    land: dict[Tile, np.ndarray]  # for each gauge, its clear land on each date of its series
    levels: dict[Tile, np.ndarray]  # as `levels_of` gives them
    samples: np.ndarray  # (band, pixel) reflectance of clear ground


def read_tiles(session: Session, names: Names, fields: Iterable[int], cache: Cache) -> None:
    plan = session.plan
    orders = [
        _read_order(block, cuts, plan, names, cache)
        for block in blocks_for(plan.tiles_for(fields))
        if (cuts := _missing_cuts(block, names, session.stored))
    ]
    limit = connection_limit(scene for overpass in plan.overpasses for scene in overpass.scenes)
    for _ in session.run("Reading", read_block, orders, "reading", max(1, limit // IN_FLIGHT)):
        pass


def survey_fields(session: Session, names: Names, fields: list[int]) -> Survey:
    plan, count = session.plan, len(session.plan.overpasses)
    tiles = plan.tiles_for(fields)
    batches = session.batches(tiles)
    orders = [_survey_order(batch, set(fields), plan, names) for batch in batches]
    found: dict[Tile, TileSurvey] = {}
    for position, surveys in session.run("Masking", survey_tiles, orders):
        found.update(zip(batches[position], surveys, strict=True))

    nothing = Coverage(0, np.zeros((count, len(Sky)), int))
    own: dict[int, FieldSurvey] = {index: FieldSurvey(nothing) for index in fields}
    most: dict[int, int] = defaultdict(int)
    for tile in tiles:
        for index, coverage in found[tile].coverages.items():
            own[index].coverage += coverage.placed(tile.series.overpasses, count)
            own[index].unreadable.update(found[tile].unreadable)
            if coverage.ever_covered > most[index]:
                most[index], own[index].pictured = coverage.ever_covered, tile
    samples = np.concatenate([found[tile].samples for tile in tiles[:: len(tiles) // 500 + 1]], 1)
    levels = {tile: found[tile].levels for tile in tiles}
    land = {tile: found[tile].land for tile in tiles if tile.gauge}
    return Survey(own, land, levels, samples.astype(np.float32))


def _missing_cuts(block: Block, names: Names, stored: set[str]) -> list[Cut]:
    @cache
    def places(series: Supply) -> dict[int, int]:
        own = series.sources[block.granule]
        return {index: place for place, index in enumerate(series.overpasses) if index in own}

    return [
        Cut(name, tile.extent.context, block.granule.rows_to(tile.epsg), places(tile.series))
        for tile, number in block.pieces
        if stored.isdisjoint((names.burst(tile), name := names.piece(tile, number)))
    ]


def _read_order(block: Block, cuts: list[Cut], plan: Plan, names: Names, cache: Cache) -> ReadOrder:
    granule, screening = block.granule, names.screening
    vouched = (
        n for n, marks in plan.marks_of.items() if any(m.sky == Sky.MARKED_GROUND for m in marks)
    )
    return ReadOrder(
        granule.epsg,
        block.box,
        granule.box,
        {
            index: tuple(map(plan.as_read, granule.scenes[index]))
            for index in sorted(block.overpasses)
        },
        screening.bands,
        screening.skip_unreadable,
        frozenset(vouched),
        cache,
        cuts,
    )


def _survey_order(tiles: list[Tile], fields: set[int], plan: Plan, names: Names) -> SurveyOrder:
    epsg, bounds = tiles[0].epsg, reduce(or_, (tile.extent.core for tile in tiles)).outline.bounds
    orders = []
    for tile in tiles:
        series = tile.series.overpasses
        marks = {
            place: painted(plan.marks_of[index], tile.extent.context.geobox(epsg))
            for place, index in enumerate(series)
            if index in plan.marks_of
        }
        orders.append(
            TileOrder(
                names.burst(tile),
                names.pieces(tile),
                names.thumbnails(tile),
                tile.extent,
                tuple(plan.overpasses[index].time for index in series),
                tuple(plan.overpasses[index].orbit for index in series),
                marks,
                tuple(index for index in tile.fields if index in fields),
            )
        )
    shapes = {
        index: shapely.clip_by_rect(plan.parts[index][epsg], *bounds)
        for index in {index for order in orders for index in order.fields}
    }
    screening = names.screening
    return SurveyOrder(epsg, orders, shapes, len(screening.bands), screening.cloud_mask != "none")
