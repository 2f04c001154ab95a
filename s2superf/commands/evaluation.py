"""Measure what sharpening gains on the user's own ground, with or without a sharp reference."""

import logging
import uuid
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TextIO

import numpy as np

from s2superf.aoi.fields import Field
from s2superf.commands.looking import look_at_dates, open_session
from s2superf.commands.planning import Job, load_area, plan_job, with_true_offsets
from s2superf.core.errors import NoImageryError, UsageError
from s2superf.core.grid import Box
from s2superf.core.settings import Settings
from s2superf.export.index import check_ours, write_index
from s2superf.export.items import stored_entries
from s2superf.solve.evidence import RING
from s2superf.sources.reference import Reference
from s2superf.stages.solve import calibrate_sites
from s2superf.store.files import HIDDEN
from s2superf.store.output import locked, open_store
from s2superf.tasks.orders import TrialOrder
from s2superf.tasks.rivals import RIVALS
from s2superf.tasks.trial import Trial, run_trial
from s2superf.tiling.layout import Plan, Tile

log = logging.getLogger(__name__)

PICTURES = "s2superf-evaluation"
VIEW = 24, 96  # 10 m pixels a side of the part that is compared, at least and at most
TILES = 4  # per field, spread evenly
AGREEMENT = 0.5  # the correlation between the halves below which detail is not counted
WORTHWHILE_DB = 0.1


@dataclass(frozen=True)
class Evaluation:
    field: str
    name: str
    period: tuple[str, str]
    tiles: int
    error_at_10m: float  # mean absolute reflectance
    withheld_gain_db: float  # over an aligned mean; above 0 is better
    withheld_over_one_date_db: float
    finest_detail_m: float  # half the shortest wavelength on which the halves agree
    control_detail_m: float  # the same for mirrored frames
    gained: bool
    verdict: str
    # How much nearer to the reference the result is than each of these; None without one.
    reference_over_bicubic_db: float | None
    reference_over_deblurred_db: float | None
    picture: str  # within the output
    panels: list[str]

    def lines(self) -> list[str]:
        rows = {
            "Error back at 10 m, reflectance": f"{self.error_at_10m:.4f}",
            "Withheld dates, against an aligned mean": f"{self.withheld_gain_db:+.2f} dB",
            "Withheld dates, against one date": f"{self.withheld_over_one_date_db:+.2f} dB",
            "Finest detail on which two halves agree": f"{self.finest_detail_m:.1f} m",
            "The same with mirrored frames (control)": f"{self.control_detail_m:.1f} m",
        }
        if self.reference_over_bicubic_db is not None:
            rows["Your reference, against bicubic"] = f"{self.reference_over_bicubic_db:+.2f} dB"
            rows["The same, against one date deblurred"] = (
                f"{self.reference_over_deblurred_db:+.2f} dB"
            )
        table = [f"  {title:<42}{value:>9}" for title, value in rows.items()]
        return [f"{self.field}, from {self.tiles} tile(s):", *table, f"  {self.verdict}"]


def evaluate_fields(
    settings: Settings, sharp: Path | None, progress: TextIO | None = None
) -> list[Evaluation]:
    """Also adds the findings to the output's report."""
    if settings.method != "fast":
        raise UsageError("evaluate fits each tile seven times, which needs --method fast")
    area, store = load_area(settings), open_store(settings.output)
    check_ours(store)
    reference = Reference(sharp) if sharp else None
    job = _sampled(with_true_offsets(plan_job(area, settings), settings))
    plan, fields, failures = job.plan, job.sound_fields, job.failures
    folder = f"{HIDDEN}/{uuid.uuid4().hex}"  # its own, since it holds no lock
    try:
        with open_session(job, fields, settings, store, folder, progress) as session:
            look = look_at_dates(session, job, fields, settings)
            calibrations = calibrate_sites(session, look.names, look.survey, look.shown)
            orders = {
                tile: TrialOrder(
                    look.names.burst(tile),
                    plan.overpasses[shown[-1]].time,
                    {n: _view(plan, tile, n, reference, settings.scale) for n in tile.fields},
                    settings.scale,
                    calibrations[tile.site],
                    session.engine.device,
                )
                for index, shown in look.shown.items()
                for tile in plan.tiles_of[index]
            }
            answers = dict(session.run("Testing", run_trial, list(orders.values()), "solving"))
    finally:
        store.remove(folder)

    trials = {tile: answers[position] for position, tile in enumerate(orders)}
    pictures: dict[str, bytes] = {}
    evaluations, period = [], (str(job.period[0]), str(job.period[1]))
    for index in look.shown:
        if own := [trial for tile in plan.tiles_of[index] if (trial := trials[tile])]:
            # The largest file has the most to show.
            view = max(
                (t.views[index] for t in own), key=lambda v: (v.errors is not None, len(v.picture))
            )
            evaluations.append(found := _judged(plan.fields[index], index, own, period))
            pictures[found.picture] = view.picture
            if reference and view.errors is None:
                log.warning(f"{found.name}: the reference does not show the ground that was tried")
        else:
            failures[plan.fields[index].name] = NoImageryError(
                f"too few clear dates to withhold any; {job.remedy}"
            )
    if not evaluations:
        raise next(iter(failures.values()))
    for name, error in failures.items():
        log.warning(f"{name} failed: {error}")
    with locked(store):
        for name, content in pictures.items():
            store.write(name, content)
        write_index(store, stored_entries(store), [asdict(found) for found in evaluations])
    return evaluations


def _sampled(job: Job) -> Job:
    """With a few tiles of each field, spread evenly, so that no others are read."""
    fields: dict[Tile, list[int]] = {}
    for index, tiles in enumerate(job.plan.tiles_of):
        for position in np.linspace(0, len(tiles) - 1, min(len(tiles), TILES)).astype(int):
            fields.setdefault(tiles[position], []).append(index)
    tiles = [
        replace(tile, fields=tuple(fields.get(tile, ())))
        for tile in job.plan.tiles
        if tile in fields or not tile.fields
    ]
    return replace(job, plan=replace(job.plan, tiles=tiles))


def _view(
    plan: Plan, tile: Tile, field: int, reference: Reference | None, scale: int
) -> tuple[Box, np.ndarray | None]:
    """A square on the field's part of the tile."""
    core = tile.extent.core
    part = plan.parts[field][tile.epsg] & core.padded(1).outline
    box = core if part.is_empty else Box.around(part.bounds)
    half = int(np.clip(max(box.shape) + 8, *VIEW)) // 2
    row, column = (box.top + box.bottom) // 2, (box.left + box.right) // 2
    box = Box(row, column, row, column).padded(half) & tile.extent.kept
    return box, reference.brightness(box.geobox(tile.epsg, scale)) if reference else None


def finest_detail(rings: np.ndarray) -> float:
    """Metres, from (3, ring) sums: where the correlation falls through `AGREEMENT` for good."""
    strength = np.sqrt(rings[1] * rings[2])
    # Agreement on next to nothing is not detail: both halves leak the same traces past a filter.
    correlation = rings[0] / (strength + 0.05 * strength[round(0.4 / RING)] + 1e-30)
    agreeing = np.convolve(correlation, [0.25, 0.5, 0.25], "same")
    first = 4  # the lowest rings were filtered out
    below = np.flatnonzero(agreeing[first:] < AGREEMENT)
    ring = first + (below[0] if len(below) else len(agreeing) - 1 - first)
    before, after = agreeing[ring - 1 : ring + 1]
    crossing = ring - 0.5 + np.clip((before - AGREEMENT) / max(before - after, 1e-6), 0, 1)
    return float(10 / (2 * crossing * RING))


def _judged(field: Field, index: int, trials: list[Trial], period: tuple[str, str]) -> Evaluation:
    error, withheld, rings = (
        np.sum(parts, axis=0) for parts in list(zip(*trials, strict=True))[:3]
    )
    over_one_date, gain = (20 * np.log10(withheld[:2] / withheld[2])).tolist()
    errors = [own for trial in trials if (own := trial.views[index].errors) is not None]
    over_rivals = [None, None]
    if errors:
        total = np.sum(errors, axis=0)
        over_rivals = (10 * np.log10(total[:2] / total[2])).round(2).tolist()
    finest, control = map(finest_detail, rings)
    gained = gain > WORTHWHILE_DB and finest < min(10, 0.95 * control)
    if gained:
        verdict = (
            f"Real detail down to about {finest:.1f} m, which dates that the fit never saw confirm."
        )
    elif gain > WORTHWHILE_DB and finest < 12:  # else the gain is mere denoising
        verdict = "Unseen dates are predicted better, but finer detail needs more dates to confirm."
    else:
        verdict = "This site gained nothing beyond deblurring: no detail under 10 m is confirmed."
    return Evaluation(
        field.label,
        field.name,
        period,
        len(trials),
        round(float(error[0] / max(1, error[1])), 5),
        round(gain, 2),
        round(over_one_date, 2),
        round(finest, 1),
        round(control, 1),
        gained,
        verdict,
        over_rivals[0],
        over_rivals[1],
        f"{PICTURES}/{field.name}.jpg",
        [*RIVALS, *["Your reference"] * bool(errors)],
    )
