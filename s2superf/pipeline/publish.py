"""Stage 6: workers write each result into the work folder, and it is moved into the output."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from operator import iadd
from typing import NamedTuple

from s2superf.core.errors import (
    BusyError,
    DiskFullError,
    S2SuperFError,
    UsageError,
)
from s2superf.core.fingerprint import fingerprint
from s2superf.core.formulas import Index
from s2superf.core.products import OF_FIT, RASTERS, index_raster
from s2superf.core.settings import RasterSettings, ZoneSettings
from s2superf.core.tone import Tone
from s2superf.engine.base import Stage
from s2superf.export.draft import Draft, parts_of
from s2superf.export.grids import Like, placing_of
from s2superf.export.items import StoredItem
from s2superf.masking.dates import span_of
from s2superf.output.results import Results
from s2superf.pipeline.calibrate import Calibrations
from s2superf.pipeline.history import Target
from s2superf.pipeline.provenance import provenance
from s2superf.pipeline.session import TASKS_PER_WORKER, Session
from s2superf.pipeline.solve import Solved
from s2superf.pipeline.stretch import Stretch
from s2superf.pipeline.survey import Survey
from s2superf.pipeline.writing import Outcome, Step, Written, perform_steps

ONE_STEP = 30_000  # 10 m pixels, up to which one task writes all of a result
MOST_STEPS = 32  # per task


class Publishing(NamedTuple):
    """All that results are written from."""

    survey: Survey
    calibrations: Calibrations
    solved: Solved
    stretch: Stretch
    settings: RasterSettings
    zoning: ZoneSettings
    like: Like | None

    def draft(self, index: int, target: Target) -> Draft:
        plan, settings, survey = self.solved.plan, self.settings, self.survey.fields[index]
        mosaic, shape = self.solved.mosaic(index, target.shown), plan.fields[index].shape
        epsg, tone = next(iter(mosaic.coverage)), self.stretch.tone
        grid, zoom, metres, outline = (
            self.like.under(shape)
            if self.like
            else placing_of(shape, epsg, settings.crs, settings.scale)
        )
        indices, rasters = list(map(Index.parse, settings.indices)), {}
        for name in (
            *settings.products,
            *["masks"] * settings.write_masks,
            *OF_FIT * settings.write_fit,
        ):
            rasters[name] = RASTERS[name].named(mosaic.times, settings.bands)
        if "true-colour" in rasters:  # its white is the same everywhere
            rasters["true-colour"] = replace(
                rasters["true-colour"], convert=Tone(air=tone.air).colours
            )
        first, last = span_of(plan.times, survey.coverage)
        made = provenance(plan, index, target.shown, survey, self.calibrations, settings.method)
        return Draft(
            id=target.id,
            field=plan.fields[index],
            time=last if target.shown is None else plan.times[target.shown],
            start=first if target.shown is None else None,
            grid=grid,
            metres=metres,
            outline=outline,
            parts=parts_of(grid, outline),
            rasters=rasters | {one.name: index_raster(one, settings.bands) for one in indices},
            indices=indices,
            ranges=self.stretch.ranges,
            tone=tone,
            provenance=made | target.properties,
            mosaic=replace(mosaic, zoom=zoom),
            thumbnails=(self.survey.names.thumbnails(survey.pictured), str(index)),
            surroundings=self.survey.surroundings(index, epsg),
            zoning=self.zoning,
        )


class Publication:
    """Each result is written as soon as its tiles are solved. `folder` is the work folder."""

    def __init__(
        self, session: Session, publishing: Publishing, results: Results, folder: str
    ) -> None:
        self.session, self.publishing, self.results, self.folder = (
            session,
            publishing,
            results,
            folder,
        )
        self.failures: dict[int, S2SuperFError] = {}  # by field, why a result of it failed
        self._writing, self._finishing = Stage("Writing"), Stage("Finishing")
        self._field_of: dict[str, int] = {}  # these go by the result's id
        self._endings: dict[str, Step] = {}
        self._written: dict[str, dict[int, Written]] = defaultdict(dict)
        self._step_counts: Counter[str] = Counter()

    def start(self, targets: list[tuple[int, Target]]) -> None:
        tiles = self.session.plan.tiles_of

        def place(pair: tuple[int, Target]) -> tuple[object, ...]:
            """Neighbours in turn, while the tiles that they share are still in memory."""
            first = tiles[pair[0]][0]
            return first.neighbours, pair[1].shown or 0, first.extent

        for index, target in sorted(targets, key=place):
            try:
                draft = self.publishing.draft(index, target)
                self._endings[draft.id] = Step(draft, fingerprint(draft), finishing=True)
                self._field_of[draft.id] = index
            except UsageError as error:
                self.failures[index] = error
        steps = [step for ending in self._endings.values() for step in _steps(ending)]
        self._step_counts.update(step.draft.id for step in steps)
        for order in _orders(steps, self.session.engine.workers):
            self._add(self._writing, order)

    def finish(self) -> None:
        self.session.finish(self._writing)
        self.session.finish(self._finishing)

    def _add(self, stage: Stage, steps: list[Step]) -> None:
        needs = (tile.name for step in steps for tile in step.draft.mosaic.tiles)
        then = partial(self._take, steps, stage.total)
        self.session.engine.add(stage, perform_steps, steps, then, needs=needs)

    def _take(self, steps: list[Step], position: int, outcomes: list[Outcome]) -> None:
        for step, outcome in zip(steps, outcomes, strict=True):
            name, field = step.draft.id, self._field_of[step.draft.id]
            if isinstance(outcome, Written):
                self._written[name][position] = outcome
                if len(own := self._written[name]) == self._step_counts[name]:
                    before = reduce(iadd, (own.pop(position) for position in sorted(own)))
                    self._add(self._finishing, [self._endings[name]._replace(before=before)])
            elif error := _installed(outcome, self.results, f"{self.folder}/{step.staging}"):
                self.failures[field] = error


def _steps(ending: Step) -> Iterator[Step]:
    draft = ending.draft
    if draft.whole and math.prod(draft.grid.shape) <= ONE_STEP:
        yield ending._replace(part=draft.parts[0], products=tuple(draft.rasters), measuring=True)
        return
    # What is derived from the reflectance shares one stitching of it with the statistics.
    derived = tuple(
        name for name, raster in draft.rasters.items() if raster.layer == "reflectance" != name
    )
    for part in draft.parts:
        own = partial(Step, draft.only(part), ending.staging, part)
        yield own(derived, measuring=True)
        yield from (own((name,)) for name in draft.rasters if name not in derived)


def _orders(steps: list[Step], workers: int) -> list[list[Step]]:
    """Small results share a task."""
    small = [step for step in steps if step.part and step.finishing]
    size = max(1, min(len(small) // (TASKS_PER_WORKER * workers), MOST_STEPS))
    orders = [[step] for step in steps if not (step.part and step.finishing)]
    return orders + [small[first : first + size] for first in range(0, len(small), size)]


def _installed(
    outcome: StoredItem | S2SuperFError, results: Results, staged: str
) -> S2SuperFError | None:
    """Or else why not."""
    if isinstance(outcome, S2SuperFError):
        return outcome
    try:
        results.install(outcome, staged)
    except (DiskFullError, BusyError):
        raise
    except S2SuperFError as error:
        return error
    return None
