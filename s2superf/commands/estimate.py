"""What a job will cost, from its plan alone."""

import logging
from dataclasses import dataclass

from s2superf.commands.planning import load_area, plan_job
from s2superf.core.bands import BANDS
from s2superf.core.geometry import area_km2
from s2superf.core.products import RASTERS
from s2superf.core.settings import Settings
from s2superf.engine.machine import default_workers
from s2superf.tasks.orders import PAPER_STEPS, Making
from s2superf.tiling.blocks import BLOCK, blocks_for
from s2superf.tiling.layout import Plan

log = logging.getLogger(__name__)

# Rough rates on one CPU core, from the benchmarks.
FAST_SECONDS_PER_FRAME_PIXEL = 4e-6
PAPER_SECONDS_PER_POINT_STEP = 2e-5
WRITE_SECONDS_PER_BYTE = 3e-8
START_SECONDS = 6
COMPRESSED = 0.7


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


def estimate(settings: Settings) -> Estimate:
    """Reads no pixels and writes nothing."""
    job = plan_job(load_area(settings), settings)
    plan, fields = job.plan, job.plan.fields
    area = sum(area_km2(field.shape) for field in fields)
    dates = sorted({str(overpass.date) for overpass in plan.overpasses})

    per_source_pixel = sum(2 * (10 / BANDS[band].metres) ** 2 for band in settings.bands)
    source_pixels = sum(
        len(block.overpasses)
        * (block.box.snapped(BLOCK, block.granule.box[:2]) & block.granule.box).area
        for block in blocks_for(plan.tiles)
    )
    per_pixel = sum(
        len(raster.bands or settings.bands)
        * (1 if raster.dtype == "uint8" else 2)
        * (settings.scale**2 if raster.fine else 1)
        for raster in map(RASTERS.__getitem__, settings.products)
    )
    # About every other date is clear.
    written = area * 1e4 * per_pixel * (len(dates) / 2 if settings.date == "all" else 1)
    workers = settings.workers or default_workers()
    seconds = (
        START_SECONDS
        + solving_seconds(plan, settings.part(Making), workers)
        + written * WRITE_SECONDS_PER_BYTE
    )
    return Estimate(
        round(area, 3),
        len(fields),
        {name: str(error) for name, error in job.failures.items()},
        sorted(scene.id for scene in job.scenes),
        dates,
        sum(bool(tile.fields) for tile in plan.tiles),
        round(source_pixels * per_source_pixel * COMPRESSED),
        round(written * COMPRESSED),
        round(seconds),
    )


def solving_seconds(plan: Plan, making: Making, workers: int) -> float:
    tiles = [tile for tile in plan.tiles if tile.fields]
    if making.method == "paper":
        steps = making.scale**2 * (making.steps or PAPER_STEPS) * PAPER_SECONDS_PER_POINT_STEP
        seconds = steps * sum(tile.extent.window.area for tile in tiles)
    else:
        pixels = sum(tile.extent.window.area * len(tile.series.overpasses) for tile in tiles)
        seconds = pixels * FAST_SECONDS_PER_FRAME_PIXEL
    return seconds / max(1, min(workers, len(tiles)))


def warn_if_slow(plan: Plan, making: Making, device: str, workers: int) -> None:
    if making.method == "paper" and device == "cpu":
        expected = duration(solving_seconds(plan, making, workers))
        log.warning(
            f"--method paper is slow on a CPU: expect about {expected}. "
            "Use a GPU, fewer --steps, or --method fast"
        )


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} seconds"
