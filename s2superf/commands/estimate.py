"""`--dry-run`: what a job will cost, from its plan alone."""

import logging
from dataclasses import dataclass
from typing import Any

from s2superf.core.bands import BANDS
from s2superf.core.geometry import area_km2
from s2superf.core.grid import PIXEL
from s2superf.core.products import RASTERS
from s2superf.core.settings import MethodSettings, RasterSettings, Settings
from s2superf.engine.base import Engine
from s2superf.engine.machine import cpu_workers
from s2superf.evaluation.sample import FITS, sampled, tried_extent
from s2superf.pipeline.plan import load_area, plan_job
from s2superf.tiling.blocks import BLOCK, blocks_for
from s2superf.tiling.layout import Plan

log = logging.getLogger(__name__)

# Rough rates on one CPU core, from the benchmarks.
FAST_SECONDS_PER_FRAME_PIXEL = 4e-6
FIELD_SECONDS_PER_PIXEL_STEP = 4e-6
PAPER_SECONDS_PER_POINT_STEP = 2e-5
WRITE_SECONDS_PER_BYTE = 6e-8
SECONDS_PER_RESULT = 0.06
START_SECONDS = 4
CLEAR_SHARE = 0.5  # of the dates
COMPRESSED = 0.7
EVALUATION_BYTES = 300_000  # per field
FAST_FITS = 4  # what the fits of an evaluation come to, where fewer dates are quicker
WORTH_A_WARNING = 300  # seconds


@dataclass(frozen=True)
class Estimate:
    area_km2: float
    fields: int
    failures: dict[str, str]
    scenes: list[str]
    dates: list[str]
    tiles: int
    bytes_to_read: int  # at most: wholly cloudy dates are skipped
    bytes_to_write: int
    cpu_seconds: int  # on this machine's cores, without waiting for the network

    def lines(self) -> list[str]:
        return [
            *(f"{name} would fail: {reason}" for name, reason in self.failures.items()),
            f"Dates: {', '.join(self.dates)}",
            f"To read: up to {self.bytes_to_read / 1e6:,.1f} MB, for {self.tiles} tile(s)",
            f"To write: about {self.bytes_to_write / 1e6:,.1f} MB",
            f"Time: about {duration(self.cpu_seconds)} on this machine's CPU, plus the download",
        ]


def dry_run(aoi: Any = None, *, evaluating: bool = False, **options: Any) -> Estimate:
    """What `superresolve` would read, write and take, or else `evaluate`. It reads no pixel."""
    settings = Settings.of(aoi=aoi, **options)
    job = plan_job(load_area(settings), settings)
    job = sampled(job) if evaluating else job
    plan, fields = job.plan, job.plan.fields
    area = sum(area_km2(field.shape) for field in fields)
    dates = sorted({str(overpass.date) for overpass in plan.overpasses})

    per_source_pixel = sum(2 * (10 / BANDS[band].metres) ** 2 for band in settings.bands)
    source_pixels = sum(
        len(block.overpasses)
        * (block.box.snapped(BLOCK, block.granule.box[:2]) & block.granule.box).area
        for block in blocks_for(plan.tiles)
    )
    zoom = PIXEL / job.area.like.metres if job.area.like else settings.scale
    per_pixel = sum(
        len(raster.bands or settings.bands)
        * (1 if raster.dtype == "uint8" else 2)
        * (zoom**2 if raster.fine else 1)
        for raster in map(RASTERS.__getitem__, settings.products)
    )
    shown = max(1, CLEAR_SHARE * len(dates)) if settings.date == "all" else 1
    shown = len(settings.days) or shown
    written = len(fields) * EVALUATION_BYTES if evaluating else area * 1e4 * per_pixel * shown
    workers = settings.workers or cpu_workers()
    writing = written * WRITE_SECONDS_PER_BYTE + len(fields) * shown * SECONDS_PER_RESULT
    seconds = (
        START_SECONDS + solving_seconds(plan, settings, workers, evaluating) + writing / workers
    )
    return Estimate(
        round(area, 3),
        len(fields),
        {name: str(error) for name, error in job.failures_by_name.items()},
        sorted(scene.id for scene in job.scenes),
        dates,
        sum(bool(tile.fields) for tile in plan.tiles),
        round(source_pixels * per_source_pixel * COMPRESSED),
        round(written * COMPRESSED),
        round(seconds),
    )


def solving_seconds(plan: Plan, settings: RasterSettings, workers: int, evaluating: bool) -> float:
    seconds, method = [], settings.method
    for tile in (tile for tile in plan.tiles if tile.fields):
        extent = tried_extent(plan, tile, method) if evaluating else plan.needed(tile, method)
        if method == "fast":
            fit = extent.window.area * len(tile.supply.overpasses) * FAST_SECONDS_PER_FRAME_PIXEL
            seconds.append(fit * (FAST_FITS if evaluating else 1))
        else:
            fit = descent_seconds(extent.window.area, settings.scale, settings)
            seconds.append(fit * (FITS if evaluating else 1))
    return max([sum(seconds) / workers, *seconds])


def descent_seconds(pixels: int, scale: int, settings: MethodSettings) -> float:
    rate = FIELD_SECONDS_PER_PIXEL_STEP
    if settings.method == "paper":
        rate = scale**2 * PAPER_SECONDS_PER_POINT_STEP
    return pixels * settings.step_count * rate


def warn_if_slow(
    plan: Plan, settings: RasterSettings, engine: Engine, evaluating: bool = False
) -> None:
    if settings.method != "fast" and engine.device == "cpu":
        warn_of(solving_seconds(plan, settings, engine.solvers, evaluating), settings.method)


def warn_of(seconds: float, method: str) -> None:
    """Of a descent on a CPU."""
    if method == "paper" or seconds > WORTH_A_WARNING:
        quicker = "field" if method == "paper" else "fast"
        log.warning(
            f"--method {method} is slow on a CPU: expect about {duration(seconds)}. "
            f"Use a GPU, fewer --steps, or --method {quicker}"
        )


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} seconds"
