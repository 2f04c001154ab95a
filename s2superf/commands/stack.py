"""Sharpen a stack that the user has loaded, with no catalog and no files."""

import datetime as dt
import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import numpy as np
import rioxarray  # noqa: F401  (adds the .rio accessor)
import xarray as xr
from odc.geo.geobox import GeoBox

from s2superf.aoi.fields import Field
from s2superf.commands.estimate import warn_if_slow
from s2superf.core.bands import COARSE, FINE, SCALE
from s2superf.core.counts import Origin, from_counts
from s2superf.core.errors import UsageError
from s2superf.core.gdal import unplaced_quietly, use_working_proj_data
from s2superf.core.geometry import LONLAT, projected
from s2superf.core.grid import Box
from s2superf.core.products import OF_FIT, RASTERS
from s2superf.core.settings import RasterSettings, Settings, SourceSettings
from s2superf.engine.machine import visible_gpus
from s2superf.engine.start import in_this_process
from s2superf.export.rasters import refined
from s2superf.export.stitch import Stitcher
from s2superf.masking.dates import Shown, span_of
from s2superf.pipeline.calibrate import calibrate_sites
from s2superf.pipeline.plan import Area, Job, plan_job
from s2superf.pipeline.session import Session
from s2superf.pipeline.solve import solve_results
from s2superf.pipeline.survey import survey_fields
from s2superf.sources.stack import EPSG, StackSource, planes_of_stack
from s2superf.store.remote import RemoteStore
from s2superf.store.work import Work

log = logging.getLogger(__name__)

OPTIONS = {
    *("date", "exclude_dates", "cloud_mask", "cloudy_parts", "full_scale"),
    *("scale", "method", "steps", "loss", "seed", "blur", "tile_size", "device"),
}


def superresolve_stack(
    stack: xr.DataArray | xr.Dataset,
    *,
    offset: float | None = None,
    with_quality: bool = False,
    with_fit: bool = False,
    progress: TextIO | None = None,
    **settings: Any,
) -> xr.DataArray | xr.Dataset:
    """A sharp (time, band, y, x) array of reflectance, from one on Sentinel-2's own 10 m grid.

    Bands go by common or Sentinel-2 names; an SCL band is used as a mask. Values are reflectance,
    or else counts with 0 for no data, which need their `offset`: -0.1 or 0. `settings` may be
    those in `OPTIONS`, as for `superresolve`. The `filled_share` coordinate says how much of each
    image shows another time. The work is done in this process, and in memory.

    With `date="composite"` the one image has the time of its last date, and a `start` coordinate.

    `with_quality` gives a Dataset that also holds `uncertainty`, `clear_dates` and `date_shown`.
    `with_fit` adds every date's `alignment`, `gains` and `deviations`, and each tile's `loss`.
    """
    if unknown := settings.keys() - OPTIONS:
        raise UsageError(f"{unknown.pop()}: a stack takes only {', '.join(sorted(OPTIONS))}")
    use_working_proj_data()
    planes, grid = planes_of_stack(stack)
    days, names = [plane.product.time for plane in planes], {plane.name for plane in planes}
    if missing := [name for name in FINE if name not in names]:
        raise UsageError(f"the stack has no {', '.join(missing)}; load red, green, blue and NIR")
    chosen = Settings.of(
        aoi=stack,
        bands=[name for name in FINE + COARSE if name in names],
        start=min(days),
        end=max(days),
        products=["reflectance", *["uncertainty"] * with_quality],
        write_fit=with_fit,
        offset=offset or 0,
        **settings,
    )
    source = StackSource(chosen.only(SourceSettings), planes=planes)
    outline = projected(source.contents()[0].footprint, EPSG, LONLAT)
    job = plan_job(Area([Field("stack", "stack", outline)], [], source, chosen.period()), chosen)
    if offset is None and any(scene.assets["red"].scale == SCALE for scene in job.scenes):
        raise UsageError(
            "the stack holds counts; give offset=-0.1 if they include ESA's 1000, else 0"
        )
    solved_grid = Box.around(job.scenes[0].footprint.bounds).geobox(EPSG)
    with unplaced_quietly(), _solved(job, chosen, progress) as (stitchers, start):
        times = list(stitchers)
        layers = [_variables(time, stitchers[time], solved_grid, with_quality) for time in times]
        fit = _fit(stitchers[times[-1]], solved_grid) if with_fit else xr.Dataset()
    fine = refined(grid, chosen.scale)
    coordinates: dict[str, Any] = {
        "time": [_own_time(stack, time) for time in times],
        "band": list(chosen.bands),
        **{axis: own.values for axis, own in zip("yx", fine.coordinates.values(), strict=True)},
    }
    if start:
        coordinates["start"] = "time", [_own_time(stack, start)]
    variables = {
        name: (
            ("time", *("band", "y", "x")[3 - first.ndim :]),
            np.array([own[name] for own in layers]),
        )
        for name, first in layers[0].items()
    }
    result = xr.Dataset(variables, coordinates).set_coords("filled_share")
    if with_fit:
        fitted = [_own_time(stack, time) for time in job.plan.times]
        rows, columns = (own.values for own in grid.coordinates.values())
        result = result.merge(fit.assign_coords(overpass=fitted, y_10m=rows, x_10m=columns))
    if grid.crs:
        result = result.rio.write_crs(str(grid.crs)).rio.write_transform(fine.transform)
    return result if with_quality or with_fit else result["reflectance"]


@contextmanager
def _solved(
    job: Job, settings: Settings, progress: TextIO | None
) -> Iterator[tuple[dict[dt.datetime, Stitcher], dt.datetime | None]]:
    """By each time that is shown, and the start if it is a composite."""
    work = Work(RemoteStore("memory://s2superf"), uuid.uuid4().hex)
    rasters = settings.only(RasterSettings)
    try:
        with in_this_process(work, visible_gpus(settings.device), len(job.plan.tiles)) as engine:
            session = Session(job.plan, engine, [], progress)
            warn_if_slow(job.plan, rasters, engine)
            survey = survey_fields(session, job, [0], settings)
            if job.failures:
                raise job.failures[0]
            times, own, start = job.plan.times, survey.fields[0], None
            shown: dict[dt.datetime, Shown] = {times[n]: n for n in own.shown}
            if settings.date == "composite":
                start, end = span_of(times, own.coverage)
                shown = {end: None}
            wanted = [(0, n) for n in shown.values()]
            calibrations = calibrate_sites(session, survey, [0])
            solved = solve_results(session, survey.names, wanted, rasters, calibrations)
            session.finish(solved.stage)
        yield {time: Stitcher(solved.mosaic(0, n), work.load) for time, n in shown.items()}, start
    finally:
        work.files.remove(work.folder)


def _variables(
    time: dt.datetime, stitcher: Stitcher, grid: GeoBox, with_quality: bool
) -> dict[str, np.ndarray]:
    scale = stitcher.zoom
    layers = {
        "reflectance": from_counts(stitcher.read("reflectance", refined(grid, scale))),
        "filled_share": (stitcher.read("origin", grid)[0] > Origin.OWN).mean(),
    }
    if share := layers["filled_share"]:
        log.info(f"Filled in {time:%Y-%m-%d}: {share:.1%}, from the nearest clear dates")
    if with_quality:
        spread = stitcher.read("uncertainty", refined(grid, scale)).astype(np.float32)
        clear, day = stitcher.read("quality", grid).repeat(scale, 1).repeat(scale, 2)
        layers |= {
            "uncertainty": np.where(spread > 0, spread * SCALE, np.nan),
            "clear_dates": clear,
            "date_shown": np.where(day > 0, day.astype("M8[D]"), np.datetime64("NaT", "D")),
        }
    return layers


def _fit(stitcher: Stitcher, grid: GeoBox) -> xr.Dataset:
    """On the stack's own pixels, with NaN where an overpass was not fitted."""
    fit = xr.Dataset({"loss": (("tile", "step"), [curve.losses for curve in stitcher.losses()])})
    for name, parts in zip(OF_FIT, ("direction", "fitted_band", "only"), strict=True):
        raster = RASTERS[name]
        values = raster.values(stitcher.read(name, grid))
        per_date = values.reshape(-1, len(raster.per_date), *values.shape[1:])
        dimensions = "overpass", parts, "y_10m", "x_10m"
        fit[name] = xr.DataArray(per_date, {parts: list(raster.per_date)}, dimensions)
    return fit.squeeze("only", drop=True)


def _own_time(stack: xr.DataArray | xr.Dataset, time: dt.datetime) -> np.datetime64:
    """With its fractions of a second, so that it selects from the stack."""
    wanted = np.datetime64(time.replace(tzinfo=None))
    stated = np.atleast_1d(stack.coords.get("time", wanted))
    return np.datetime64(stated[np.abs(stated - wanted).argmin()])
