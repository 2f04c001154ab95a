"""Stage 3: mask each tile's dates, add up how clear each field is, and choose what it shows."""

import datetime as dt
import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import chain
from operator import or_
from typing import NamedTuple

import numpy as np
import shapely
from rasterio.features import rasterize

from s2superf.aoi.marks import painted
from s2superf.core.counts import to_counts
from s2superf.core.errors import NoImageryError
from s2superf.core.grid import Box
from s2superf.core.settings import DateSettings, Settings
from s2superf.core.sky import Sky
from s2superf.core.times import as_texts, listed
from s2superf.engine.base import Stage
from s2superf.export.draft import Surroundings
from s2superf.masking.dates import FEW_DATES, Coverage, choose_shown, usable_days
from s2superf.masking.levels import levels_of, true_offsets
from s2superf.masking.spectra import LAND, NIR
from s2superf.masking.stack import Burst, Piece, stack_pieces
from s2superf.pipeline.plan import Job
from s2superf.pipeline.read import BurstNames, Reading, start_reading
from s2superf.pipeline.session import Session, Urgency
from s2superf.store.cache import Cache
from s2superf.store.work import Work
from s2superf.tiling.layout import Plan, Site, Tile, batches, gauges_among
from s2superf.tiling.tiles import Extent

log = logging.getLogger(__name__)

THUMBNAIL, THUMBNAIL_MARGIN = 64, 8  # pixels a side at most, and around a field
SAMPLES, SAMPLE_STEP = 200, 5  # pixels of one tile, and between them
SAMPLED_TILES = 500
BACKDROP_DATES = 4
SURROUNDINGS, LARGEST_SURROUNDED = 60, 500  # pixels around a field, and along its longer side
VOTES = 1 / 3  # of the tiles with data, to overrule an offset; under cloud the others cannot tell


class TileToMask(NamedTuple):
    burst: str
    pieces: list[str]
    thumbnails: str
    extent: Extent
    times: tuple[dt.datetime, ...]
    orbits: tuple[int, ...]
    marks: dict[int, np.ndarray]  # the user's classes over the context, by position in `times`
    shapes: dict[int, shapely.Geometry]  # by field: its part of the core, in metres


class SurveyOrder(NamedTuple):
    epsg: int
    tiles: list[TileToMask]
    reading: Reading


class TileSurvey(NamedTuple):
    coverages: dict[int, Coverage]  # by field
    land: np.ndarray  # (date,) clear pixels of land, which is what calibration needs
    unreadable: tuple[str, ...]
    levels: np.ndarray  # as `levels_of` gives them
    samples: np.ndarray  # (band, pixel) of clear ground, from all dates


@dataclass
class FieldSurvey:
    coverage: Coverage  # over all the plan's overpasses
    pictured: Tile  # the one that holds most of it
    unreadable: set[str] = field(default_factory=set)
    shown: list[int] = field(default_factory=list)  # overpasses


@dataclass(frozen=True)
class Survey:
    names: BurstNames
    tiles: dict[Tile, TileSurvey]
    fields: dict[int, FieldSurvey]
    gauges: dict[Site, list[Tile]]

    @property
    def samples(self) -> np.ndarray:
        """(band, pixel) reflectance of clear ground."""
        tiles = [self.tiles[tile] for tile in self.names.plan.tiles if tile in self.tiles]
        tiles = tiles[:: len(tiles) // SAMPLED_TILES + 1]
        return np.concatenate([tile.samples for tile in tiles], 1).astype(np.float32)

    def surroundings(self, field: int, epsg: int) -> Surroundings | None:
        """As far as its own tiles reach. A large area needs none."""
        plan = self.names.plan
        box = Box.around(plan.parts[field][epsg].bounds)
        tiles = [tile for tile in plan.tiles_of[field] if tile.epsg == epsg]
        if not tiles or max(box.shape) > LARGEST_SURROUNDED:
            return None
        box = box.padded(SURROUNDINGS) & reduce(or_, (tile.extent.window for tile in tiles))
        return Surroundings(epsg, box, list(map(self.names.thumbnails, tiles)))


Listener = Callable[[Survey, list[Tile]], None]  # hears of the tiles of each task


def survey_fields(
    session: Session,
    job: Job,
    fields: list[int],
    settings: Settings,
    listener: Listener = lambda survey, tiles: None,
) -> Survey:
    """After reading them. Those that are too cloudy are added to the job's failures."""
    reading = Reading(settings.bands, settings.skip_unreadable, settings.cloud_mask != "none")
    survey = _surveyed(session, fields, reading, Cache.of(settings), listener)
    offsets = _contradicted_offsets(session.plan, survey)
    days = listed({scene.time.date() for scene in job.scenes if scene.id in offsets})
    if offsets and settings.offset is not None:
        log.warning(f"The pixels of {days} contradict the offset of {settings.offset:g}; check it")
    elif offsets:
        log.warning(
            f"The pixels of {days} contradict their offset; reading them with the other one"
        )
        session.plan = replace(session.plan, offsets=offsets)
        survey = _surveyed(session, fields, reading, Cache.of(settings), listener)
    times, remedy = session.plan.times, job.area.source.more_dates
    for index, own in survey.fields.items():
        own.shown = choose_shown(times, own.coverage, settings.date)
        if not own.shown:
            found = len({times[n].date() for n in np.flatnonzero(own.coverage.covered)})
            problem = f"none of the {found} dates found shows the ground"
            job.failures[index] = NoImageryError(f"{problem}; {remedy}")
    if clear := [own for own in survey.fields.values() if own.shown]:
        _describe(clear, times, settings, remedy)
    return survey


def _surveyed(
    session: Session, fields: list[int], reading: Reading, cache: Cache, listener: Listener
) -> Survey:
    plan, names = session.plan, BurstNames(session.plan, reading)
    tiles, members = plan.tiles_for(fields), set(fields)
    nothing = Coverage(0, np.zeros((len(plan.overpasses), len(Sky)), int))
    surveys = {index: FieldSurvey(nothing, plan.tiles_of[index][0]) for index in fields}
    survey = Survey(names, {}, surveys, gauges_among(tiles))

    def take(batch: list[Tile], answers: list[TileSurvey]) -> None:
        for tile, found in zip(batch, answers, strict=True):
            survey.tiles[tile] = found
            for index, coverage in found.coverages.items():
                own = surveys[index]
                own.coverage += coverage.placed(tile.supply.overpasses, len(plan.overpasses))
                own.unreadable.update(found.unreadable)
        listener(survey, batch)

    read, masking = start_reading(session, names, fields, cache), Stage("Masking")
    gauges = {tile for own in survey.gauges.values() for tile in own}
    for urgency in (Urgency.MASKING_GAUGES, Urgency.MASKING):
        these = [tile for tile in tiles if (tile in gauges) == (urgency == Urgency.MASKING_GAUGES)]
        for batch in batches(these, session.batch_size(len(tiles))):
            bursts = list(map(names.burst, batch))  # two sites may have a gauge in common
            session.engine.add(
                masking,
                survey_tiles,
                _order(batch, members, names),
                partial(take, batch),
                needs=chain(bursts, *map(names.pieces, batch)),
                gives=bursts,
                rank=session.rank(batch[0].site, urgency),
            )
    session.finish(read)
    session.finish(masking)
    for index, own in surveys.items():
        own.pictured = max(
            plan.tiles_of[index],
            key=lambda tile: survey.tiles[tile].coverages.get(index, nothing).ever_covered,
        )
    return survey


def _order(tiles: list[Tile], fields: set[int], names: BurstNames) -> SurveyOrder:
    plan, epsg = names.plan, tiles[0].epsg
    bounds = reduce(or_, (tile.extent.core for tile in tiles)).outline.bounds
    members = fields & {index for tile in tiles for index in tile.fields}
    near = {index: shapely.clip_by_rect(plan.parts[index][epsg], *bounds) for index in members}

    def to_mask(tile: Tile) -> TileToMask:
        overpasses, (core, _) = tile.supply.overpasses, tile.extent
        marks = {
            place: painted(plan.marks_of[index], tile.extent.context.geobox(epsg))
            for place, index in enumerate(overpasses)
            if index in plan.marks_of
        }
        return TileToMask(
            names.burst(tile),
            names.pieces(tile),
            names.thumbnails(tile),
            tile.extent,
            tuple(plan.overpasses[index].time for index in overpasses),
            tuple(plan.overpasses[index].orbit for index in overpasses),
            marks,
            {
                n: shapely.clip_by_rect(near[n], *core.outline.bounds)
                for n in tile.fields
                if n in near
            },
        )

    return SurveyOrder(epsg, list(map(to_mask, tiles)), names.reading)


def survey_tiles(order: SurveyOrder, work: Work) -> list[TileSurvey]:
    surveys = []
    for tile in order.tiles:
        burst, coverages = _burst(tile, order.reading, work), {}
        pictures = {"times": np.array(as_texts(burst.dates)), "box": np.array(burst.grid)}
        pictures["backdrop"] = _backdrop(burst)
        for index, shape in tile.shapes.items():
            if shape and not (box := Box.around(shape.bounds) & tile.extent.core).empty:
                transform = box.geobox(order.epsg).transform
                inside = rasterize([shape], box.shape, transform=transform, all_touched=True) > 0
                coverages[index] = Coverage.count(burst.sky[:, *box.within(burst.grid)][:, inside])
                pictures[str(index)] = _thumbnails(burst, box)
        work.save(tile.thumbnails, pictures)
        land = (burst.ground & (burst.frames[:, NIR] > LAND)).sum((1, 2))
        levels = levels_of(burst.frames)
        surveys.append(TileSurvey(coverages, land, burst.unreadable, levels, _samples(burst)))
    return surveys


def _burst(tile: TileToMask, reading: Reading, work: Work) -> Burst:
    if work.has(tile.burst):
        return Burst.of(work.load(tile.burst))
    burst = stack_pieces(
        [Piece(**work.load(name)) for name in tile.pieces],
        tile.extent.context,
        tile.extent.window,
        tile.times,
        tile.orbits,
        len(reading.bands),
        reading.find_clouds,
        tile.marks,
    )
    work.save(tile.burst, burst.arrays())
    for name in tile.pieces:
        work.remove(name)
    return burst


def _thumbnails(burst: Burst, box: Box) -> np.ndarray:
    """Counts (date, 3, row, column)."""
    view = box.padded(THUMBNAIL_MARGIN) & burst.grid
    step = -(-max(view.shape) // THUMBNAIL)
    return to_counts(burst.frames[:, :3, *view.within(burst.grid)][..., ::step, ::step])


def _backdrop(burst: Burst) -> np.ndarray:
    """Counts (3, row, column): the mean of the clearest dates."""
    ground = burst.ground
    dates = np.argsort(ground.sum((1, 2)))[-BACKDROP_DATES:]
    clear = ground[dates, None]
    with np.errstate(invalid="ignore"):  # NaN is right where none is clear
        return to_counts(np.where(clear, burst.frames[dates, :3], 0).sum(0) / clear.sum(0))


def _samples(burst: Burst) -> np.ndarray:
    clear = np.argwhere(burst.ground[:, ::SAMPLE_STEP, ::SAMPLE_STEP])
    date, row, column = clear[:: len(clear) // SAMPLES + 1].T
    return burst.frames[date, :, SAMPLE_STEP * row, SAMPLE_STEP * column].T.astype(np.float16)


def _contradicted_offsets(plan: Plan, survey: Survey) -> dict[str, float]:
    """The true ones, by scene id, as the tiles vote."""
    votes: Counter[tuple[str, float]] = Counter()
    voters: Counter[str] = Counter()
    for tile, found in survey.tiles.items():
        scenes = list(tile.supply.scenes.values())
        stated = np.array([own[0].assets["red"].offset for own in scenes])
        true = true_offsets(found.levels, stated)
        for date in np.flatnonzero(np.isfinite(found.levels).all((1, 2))):
            for scene in scenes[date]:
                voters[scene.id] += 1
                if true[date] != stated[date] == scene.assets["red"].offset:
                    votes[scene.id, float(true[date])] += 1
    return {
        name: offset for (name, offset), count in votes.items() if count >= VOTES * voters[name]
    }


def _describe(
    fields: list[FieldSurvey], times: list[dt.datetime], asked: DateSettings, remedy: str
) -> None:
    usable = [usable_days(times, own.coverage) for own in fields]
    used, shown = set().union(*usable), {times[n].date() for own in fields for n in own.shown}
    log.info(f"Dates used: {len(used)} ({listed(used)})")
    if few := sum(len(days) <= FEW_DATES for days in usable):
        which = "The result is" if len(usable) == 1 else f"{few} of {len(usable)} fields are"
        log.warning(
            f"{which} only deblurred: one or two clear dates hold no detail finer than 10 m, "
            f"and thin cloud is harder to find; {remedy}"
        )
    if missed := {day for day in asked.days for days in usable if day not in days}:
        where = " in some fields" if missed & shown else ""
        nearest = {
            times[n].date()
            for own in fields
            for n in choose_shown(times, own.coverage, tuple(missed))
        }
        log.warning(
            f"No overpass on {listed(missed)} sees the ground{where}; "
            f"showing the nearest, {listed(nearest - missed or nearest)}"
        )
    log.info(f"Showing: {'their composite' if asked.date == 'composite' else listed(shown)}")
