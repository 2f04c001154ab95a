"""Stage 6: workers write each result into the work folder, and it is moved into the output."""

import math
from collections import defaultdict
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
from s2superf.export.draft import Draft, output_grid, parts_of
from s2superf.export.items import StoredItem
from s2superf.output.results import Results
from s2superf.pipeline.calibrate import Calibrations
from s2superf.pipeline.history import Target
from s2superf.pipeline.provenance import provenance
from s2superf.pipeline.session import TASKS_PER_WORKER, Session
from s2superf.pipeline.solve import Solved
from s2superf.pipeline.stretch import Stretch
from s2superf.pipeline.survey import Survey
from s2superf.pipeline.writing import Step, Written, perform_steps

ONE_STEP = 100_000  # 10 m pixels, up to which one task writes all of a result
MOST_STEPS = 32  # per task


class Publishing(NamedTuple):
    """All that results are written from."""

    survey: Survey
    calibrations: Calibrations
    solved: Solved
    stretch: Stretch
    settings: RasterSettings
    zoning: ZoneSettings

    def draft(self, index: int, target: Target) -> Draft:
        plan, settings, survey = self.solved.plan, self.settings, self.survey.fields[index]
        mosaic = self.solved.mosaic(index, target.overpass)
        grid, outline = output_grid(plan.fields[index], next(iter(mosaic.coverage)), settings.crs)
        indices, rasters = list(map(Index.parse, settings.indices)), {}
        for name in (
            *settings.products,
            *["masks"] * settings.write_masks,
            *OF_FIT * settings.write_fit,
        ):
            raster = RASTERS[name]
            dated = (f"{t[:19]} {band}".strip() for t in mosaic.times for band in raster.per_date)
            rasters[name] = replace(raster, bands=raster.bands or tuple(dated) or settings.bands)
        made = provenance(plan, index, target.overpass, survey, self.calibrations, settings.method)
        return Draft(
            id=target.id,
            field=plan.fields[index],
            time=plan.times[target.overpass],
            grid=grid,
            outline=outline,
            parts=parts_of(grid, outline),
            rasters=rasters | {one.name: index_raster(one, settings.bands) for one in indices},
            indices=indices,
            ranges=self.stretch.ranges,
            white=self.stretch.white,
            provenance=made | target.properties,
            mosaic=mosaic,
            thumbnails=(self.survey.names.thumbnails(survey.pictured), str(index)),
            zoning=self.zoning,
        )


def publish_results(
    session: Session,
    targets: list[tuple[int, Target]],
    publishing: Publishing,
    results: Results,
    folder: str,
) -> dict[int, S2SuperFError]:
    """By field, why a result of it failed. `folder` is the work folder."""
    failures: dict[int, S2SuperFError] = {}
    field_of, endings, tiles = {t.id: index for index, t in targets}, {}, session.plan.tiles_of
    # Neighbours in turn, while the tiles that they share are still in memory.
    for index, target in sorted(targets, key=lambda t: (t[1].overpass, tiles[t[0]][0].extent)):
        try:
            draft = publishing.draft(index, target)
            endings[target.id] = Step(draft, fingerprint(draft), finishing=True)
        except UsageError as error:
            failures[index] = error
    written: dict[str, dict[int, Written]] = defaultdict(dict)

    def perform(title: str, steps: list[Step]) -> None:
        orders = _orders(steps, session.engine.workers)
        for position, outcomes in session.run(title, perform_steps, orders):
            for step, outcome in zip(orders[position], outcomes, strict=True):
                if isinstance(outcome, Written):
                    written[step.draft.id][position] = outcome
                elif error := _installed(outcome, results, f"{folder}/{step.staging}"):
                    failures[field_of[step.draft.id]] = error

    perform("Writing", [step for ending in endings.values() for step in _steps(ending)])
    finishing = [
        endings[name]._replace(before=reduce(iadd, (own[position] for position in sorted(own))))
        for name, own in written.items()
        if field_of[name] not in failures
    ]
    perform("Finishing", finishing)
    return failures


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
