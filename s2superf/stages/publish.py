"""Have the workers write each result, and move the finished ones into the output."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd
from typing import NamedTuple

from s2superf.core.errors import DiskFullError, S2SuperFError, UsageError
from s2superf.core.fingerprint import fingerprint
from s2superf.core.formulas import Index
from s2superf.core.grid import Box
from s2superf.core.products import OF_FIT, RASTERS, Raster, index_raster
from s2superf.export.draft import Draft, output_grid, parts_of
from s2superf.export.items import Provenance, StoredItem, stored_entry
from s2superf.export.statistics import Statistics
from s2superf.farm.canopy import Zoning
from s2superf.stages.session import TASKS_PER_WORKER, Session
from s2superf.stages.solve import Solved
from s2superf.stages.stretch import Stretch
from s2superf.store.files import Store
from s2superf.tasks.publish import Ending, Outcome, Staged, Step, publish

ONE_STEP = 100_000  # 10 m pixels, up to which one task writes all of a result
MOST_STEPS = 32  # per task


@dataclass(frozen=True)
class Writing:
    """The settings, of the same names, that decide which files are written."""

    products: tuple[str, ...]
    bands: tuple[str, ...]
    write_masks: bool
    write_fit: bool
    indices: tuple[str, ...]
    crs: str | None
    zoning: Zoning
    stretch: Stretch


class Wanted(NamedTuple):
    """One field on one date."""

    id: str
    field: int
    overpass: int
    provenance: Provenance
    thumbnails: str  # the file that holds them


def publish_results(
    session: Session,
    store: Store,
    folder: str,
    wanted: list[Wanted],
    solved: Solved,
    writing: Writing,
) -> dict[str, StoredItem | S2SuperFError]:
    """By id. `folder` is the work folder."""
    outcomes: dict[str, StoredItem | S2SuperFError] = {}
    drafts: dict[str, Draft] = {}
    endings = {
        r.id: Ending(r.provenance, (r.thumbnails, str(r.field)), writing.zoning) for r in wanted
    }
    # Neighbours in turn, while the tiles that they share are still in memory.
    for result in sorted(
        wanted, key=lambda r: (r.overpass, session.plan.tiles_of[r.field][0].extent)
    ):
        try:
            drafts[result.id] = _draft(result, solved, writing)
        except UsageError as error:
            outcomes[result.id] = error

    first = [step for draft in drafts.values() for step in _steps(draft, endings[draft.id])]
    done = _performed(session, "Writing", first)
    outcomes |= {i: o for i, own in done.items() for o in own if isinstance(o, S2SuperFError)}
    last = [
        Step(
            drafts[i].only(Box(0, 0, 1, 1)),
            ending=endings[i]._replace(statistics=reduce(iadd, parts)),
        )
        for i, own in done.items()
        if i not in outcomes and (parts := [one for one in own if isinstance(one, Statistics)])
    ]
    done |= _performed(session, "Finishing", last)

    for item_id, (outcome, *_) in done.items():
        if item_id not in outcomes:
            assert isinstance(outcome, Staged | S2SuperFError)
            outcomes[item_id] = _installed(outcome, store, f"{folder}/{drafts[item_id].staging}")
    return outcomes


def _draft(result: Wanted, solved: Solved, writing: Writing) -> Draft:
    field, mosaic = solved.plan.fields[result.field], solved.mosaic(result.field, result.overpass)
    grid, outline = output_grid(field, next(iter(mosaic.coverage)), writing.crs)
    indices = list(map(Index.parse, writing.indices))
    products = [*writing.products, *["masks"] * writing.write_masks, *OF_FIT * writing.write_fit]
    rasters = {
        product: _named(RASTERS[product], writing, result.provenance) for product in products
    }
    rasters |= {index.name: index_raster(index, writing.bands) for index in indices}
    provenance, bands = (
        result.provenance,
        {product: raster.bands for product, raster in rasters.items()},
    )
    staging = fingerprint(
        result.id, provenance.recipe, provenance.credit, bands, [t.name for t in mosaic.tiles]
    )
    return Draft(
        id=result.id,
        staging=staging,
        field=field,
        time=solved.plan.overpasses[result.overpass].time,
        grid=grid,
        outline=outline,
        parts=parts_of(grid, outline),
        rasters=rasters,
        indices=indices,
        ranges=writing.stretch.ranges,
        white=writing.stretch.white,
        credit=provenance.credit,
        mosaic=mosaic,
    )


def _named(raster: Raster, writing: Writing, provenance: Provenance) -> Raster:
    dated = (
        f"{date.datetime[:19]} {band}".strip()
        for date in provenance.dates
        for band in raster.per_date
    )
    return replace(raster, bands=raster.bands or tuple(dated) or writing.bands)


def _steps(draft: Draft, ending: Ending) -> Iterator[Step]:
    if draft.whole and math.prod(draft.grid.shape) <= ONE_STEP:
        yield Step(draft, draft.parts[0], tuple(draft.bands), True, ending)
        return
    # What is derived from the reflectance shares one stitching of it with the statistics.
    derived = tuple(
        name for name, raster in draft.rasters.items() if raster.layer == "reflectance" != name
    )
    for part in draft.parts:
        own = draft.only(part)
        yield Step(own, part, derived, measuring=True)
        yield from (Step(own, part, (name,)) for name in draft.rasters if name not in derived)


def _performed(session: Session, title: str, steps: list[Step]) -> dict[str, list[Outcome]]:
    """By result, in the order of its steps. Small results share a task."""
    small = [step for step in steps if step.part and step.ending]
    size = max(1, min(len(small) // (TASKS_PER_WORKER * session.engine.workers), MOST_STEPS))
    orders = [[step] for step in steps if not (step.part and step.ending)]
    orders += [small[first : first + size] for first in range(0, len(small), size)]
    answers: dict[int, list[Outcome]] = dict(session.run(title, publish, orders))
    outcomes: dict[str, list[Outcome]] = {}
    for position, order in enumerate(orders):
        for step, outcome in zip(order, answers[position], strict=True):
            outcomes.setdefault(step.draft.id, []).append(outcome)
    return outcomes


def _installed(
    outcome: Staged | S2SuperFError, store: Store, staged: str
) -> StoredItem | S2SuperFError:
    if isinstance(outcome, S2SuperFError):
        return outcome
    entry = outcome.entry
    try:
        old = stored_entry(store, entry.id)
        store.install(staged, outcome.files, entry.id, (old or entry).wrote)
    except DiskFullError:
        raise
    except S2SuperFError as error:
        return error
    return entry
