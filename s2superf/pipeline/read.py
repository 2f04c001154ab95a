"""Stage 2: read each block of a granule on all dates, and cut each tile's piece from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from s2superf import __version__
from s2superf.core.fingerprint import fingerprint
from s2superf.core.grid import Box
from s2superf.core.sky import Sky
from s2superf.engine.base import Stage
from s2superf.masking.stack import cut_piece
from s2superf.pipeline.session import Session, Urgency
from s2superf.sources.pixels import IN_FLIGHT, open_reader
from s2superf.sources.scenes import Scene, connection_limit
from s2superf.store.cache import Cache
from s2superf.store.work import Work
from s2superf.tiling.blocks import Block, blocks_for, pieces_of
from s2superf.tiling.layout import Plan, Supply, Tile
from s2superf.tiling.utm import Granule


class Reading(NamedTuple):
    """All that the tasks which read and mask are told of the settings."""

    bands: tuple[str, ...]
    skip_unreadable: bool
    find_clouds: bool


class BurstNames:
    """In the work folder. Each is a fingerprint of all that the burst is made from."""

    def __init__(self, plan: Plan, reading: Reading) -> None:
        self.plan, self.reading = plan, reading
        self._of_supply, self.stem = cache(self._supply), cache(self._stem)

    def burst(self, tile: Tile) -> str:
        return f"{self.stem(tile)}.burst.npz"

    def pieces(self, tile: Tile) -> list[str]:
        return [f"{self.stem(tile)}.piece-{n}.npz" for n, _ in enumerate(pieces_of(tile))]

    def thumbnails(self, tile: Tile) -> str:
        """Every survey writes them anew, since they follow the fields."""
        return f"{self.stem(tile)}.thumbnails.npz"

    def _stem(self, tile: Tile) -> str:
        supply = self._of_supply(tile.supply)
        return fingerprint(__version__, self.reading, tile.epsg, tile.extent, supply)

    def _supply(self, supply: Supply) -> str:
        plan = self.plan
        scenes = [_scenes(plan, granule, own) for granule, own in supply.sources.items()]
        overpasses = [
            (plan.overpasses[n].time, plan.overpasses[n].orbit, plan.mark_digests.get(n))
            for n in supply.overpasses
        ]
        return fingerprint([list(own.values()) for own in scenes], overpasses)


class Cut(NamedTuple):
    name: str
    context: Box
    rows: int  # what to add to the granule's, in the tile's CRS
    places: dict[int, int]  # the overpasses to take, each with its position in the burst


@dataclass(frozen=True)
class ReadOrder:
    epsg: int
    box: Box
    granule: Box
    overpasses: dict[int, tuple[Scene, ...]]
    reading: Reading
    despite_cloud: frozenset[int]
    cache: Cache
    cuts: list[Cut]


def start_reading(
    session: Session, names: BurstNames, fields: Iterable[int], downloads: Cache
) -> Stage:
    """Its tasks give the names of the pieces."""
    plan = session.plan
    vouched = frozenset(
        n for n, marks in plan.marks_of.items() if any(m.sky == Sky.MARKED_GROUND for m in marks)
    )
    limit = connection_limit(scene for overpass in plan.overpasses for scene in overpass.scenes)
    stage = Stage("Reading", "reading", max(1, limit // IN_FLIGHT))
    for block in blocks_for(plan.tiles_for(fields)):
        if cuts := _missing_cuts(block, names, session.stored):
            order = ReadOrder(
                block.granule.epsg,
                block.box,
                block.granule.box,
                _scenes(plan, block.granule, block.overpasses),
                names.reading,
                vouched,
                downloads,
                cuts,
            )
            rank = session.rank(block.pieces[0][0].site, Urgency.READING)
            session.engine.add(stage, read_block, order, gives=[c.name for c in cuts], rank=rank)
    return stage


def _scenes(
    plan: Plan, granule: Granule, overpasses: Iterable[int]
) -> dict[int, tuple[Scene, ...]]:
    return {n: tuple(map(plan.as_read, granule.scenes[n])) for n in sorted(overpasses)}


def _missing_cuts(block: Block, names: BurstNames, stored: set[str]) -> list[Cut]:
    @cache
    def places(supply: Supply) -> dict[int, int]:
        own = supply.sources[block.granule]
        return {index: place for place, index in enumerate(supply.overpasses) if index in own}

    return [
        Cut(name, tile.extent.context, block.granule.rows_to(tile.epsg), places(tile.supply))
        for tile, number in block.pieces
        if stored.isdisjoint((names.burst(tile), name := names.pieces(tile)[number]))
    ]


def read_block(order: ReadOrder, work: Work) -> None:
    scenes = (scene for own in order.overpasses.values() for scene in own)
    with open_reader(scenes, order.cache) as reader:
        block = reader.window(
            order.box.geobox(order.epsg),
            order.overpasses,
            order.reading.bands,
            order.reading.skip_unreadable,
            order.despite_cloud,
        )
    for cut in order.cuts:
        box, granule = (one.moved(cut.rows, 0) for one in (order.box, order.granule))
        work.save(cut.name, cut_piece(block, box, granule, cut.context, cut.places)._asdict())
