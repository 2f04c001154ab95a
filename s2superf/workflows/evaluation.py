"""Measure what sharpening gains on the user's own ground, without a sharp reference."""

import logging
import uuid
from dataclasses import asdict, dataclass, replace
from typing import TextIO

import numpy as np

from s2superf.aoi.fields import Field
from s2superf.errors import NoImageryError, UsageError
from s2superf.export.index import check_ours, write_index
from s2superf.export.items import stored_entries
from s2superf.plan.layout import Tile
from s2superf.settings import Settings
from s2superf.solve.evidence import RING
from s2superf.stages.solve import calibrate_sites
from s2superf.store.files import HIDDEN
from s2superf.store.output import locked, open_store
from s2superf.tasks.orders import TrialOrder
from s2superf.tasks.trial import Trial, run_trial
from s2superf.workflows.looking import look_at_dates, open_session
from s2superf.workflows.planning import Job, load_area, plan_job, with_true_offsets

log = logging.getLogger(__name__)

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
    finest_detail_m: float  # half the shortest wavelength on which the halves agree
    control_detail_m: float  # the same for mirrored frames
    gained: bool
    verdict: str

    def lines(self) -> list[str]:
        rows = {
            "Error back at 10 m, reflectance": f"{self.error_at_10m:.4f}",
            "Withheld dates, against an aligned mean": f"{self.withheld_gain_db:+.2f} dB",
            "Finest detail on which two halves agree": f"{self.finest_detail_m:.1f} m",
            "The same with mirrored frames (control)": f"{self.control_detail_m:.1f} m",
        }
        table = [f"  {title:<42}{value:>9}" for title, value in rows.items()]
        return [f"{self.field}, from {self.tiles} tile(s):", *table, f"  {self.verdict}"]


def evaluate_fields(settings: Settings, progress: TextIO | None = None) -> list[Evaluation]:
    """Also adds the findings to the output's report."""
    if settings.method != "fast":
        raise UsageError("evaluate fits each tile eight times, which needs --method fast")
    area, store = load_area(settings), open_store(settings.output)
    check_ours(store)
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
    evaluations, period = [], (str(job.period[0]), str(job.period[1]))
    for index in look.shown:
        if own := [trial for tile in plan.tiles_of[index] if (trial := trials[tile])]:
            evaluations.append(_judged(plan.fields[index], own, period))
        else:
            failures[plan.fields[index].name] = NoImageryError(
                f"too few clear dates to withhold any; {job.remedy}"
            )
    if not evaluations:
        raise next(iter(failures.values()))
    for name, error in failures.items():
        log.warning(f"{name} failed: {error}")
    with locked(store):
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


def _judged(field: Field, trials: list[Trial], period: tuple[str, str]) -> Evaluation:
    error, withheld, rings = (np.sum(parts, axis=0) for parts in zip(*trials, strict=True))
    gain = float(20 * np.log10(withheld[0] / withheld[1]))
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
        round(finest, 1),
        round(control, 1),
        gained,
        verdict,
    )
