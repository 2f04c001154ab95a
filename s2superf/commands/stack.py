"""Sharpen a stack that the user has loaded, with no catalog and no files."""

import datetime as dt
import logging
import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np
import rioxarray  # noqa: F401  (adds the .rio accessor)
import xarray as xr

from s2superf.aoi.fields import Field
from s2superf.commands.estimate import warn_if_slow
from s2superf.core.bands import COARSE, FINE, SCALE
from s2superf.core.counts import Origin, from_counts
from s2superf.core.errors import UsageError
from s2superf.core.gdal import unplaced_quietly, use_working_proj_data
from s2superf.core.geometry import LONLAT, projected
from s2superf.core.grid import Box
from s2superf.core.settings import RasterSettings, Settings, SourceSettings
from s2superf.engine.machine import visible_gpus
from s2superf.engine.start import in_this_process
from s2superf.export.rasters import refined
from s2superf.export.stitch import Stitcher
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
    *("scale", "method", "steps", "tile_size", "device"),
}


def superresolve_stack(
    stack: xr.DataArray | xr.Dataset,
    *,
    offset: float | None = None,
    with_quality: bool = False,
    **settings: Any,
) -> xr.DataArray | xr.Dataset:
    """A sharp (time, band, y, x) array of reflectance, from one on Sentinel-2's own 10 m grid.

    Bands go by common or Sentinel-2 names; an SCL band is used as a mask. Values are reflectance,
    or else counts with 0 for no data, which need their `offset`: -0.1 or 0. `settings` may be
    those in `OPTIONS`, as for `superresolve`. The `filled_share` coordinate says how much of each
    image shows another time. The work is done in this process, and in memory.

    `with_quality` gives a Dataset that also holds `uncertainty`, `clear_dates` and `date_shown`.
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
    with unplaced_quietly():
        times, layers = zip(*_solved(job, chosen), strict=True)
    fine = refined(grid, chosen.scale)
    coordinates = {
        "time": [_own_time(stack, time) for time in times],
        "band": list(chosen.bands),
        **{axis: own.values for axis, own in zip("yx", fine.coordinates.values(), strict=True)},
    }
    variables = {
        name: (
            ("time", *("band", "y", "x")[3 - first.ndim :]),
            np.array([own[name] for own in layers]),
        )
        for name, first in layers[0].items()
    }
    result = xr.Dataset(variables, coordinates).set_coords("filled_share")
    if grid.crs:
        result = result.rio.write_crs(str(grid.crs)).rio.write_transform(fine.transform)
    return result if with_quality else result["reflectance"]


def _solved(job: Job, settings: Settings) -> Iterator[tuple[dt.datetime, dict[str, np.ndarray]]]:
    """Each time that is shown, with its variables."""
    work, rasters = (
        Work(RemoteStore("memory://s2superf"), uuid.uuid4().hex),
        settings.only(RasterSettings),
    )
    session = Session(job.plan, in_this_process(work, visible_gpus(settings.device)), [], None)
    grid, scale = Box.around(job.scenes[0].footprint.bounds).geobox(EPSG), settings.scale
    warn_if_slow(job.plan, rasters, session.engine)
    try:
        survey = survey_fields(session, job, [0], settings)
        if job.failures:
            raise job.failures[0]
        wanted = [(0, overpass) for overpass in survey.fields[0].shown]
        calibrations = calibrate_sites(session, survey, [0])
        solved = solve_results(session, survey.names, wanted, rasters, calibrations)
        for _, overpass in wanted:
            stitcher, time = (
                Stitcher(solved.mosaic(0, overpass), work.load),
                job.plan.times[overpass],
            )
            layers = {
                "reflectance": from_counts(stitcher.read("reflectance", refined(grid, scale))),
                "filled_share": (stitcher.read("origin", grid)[0] > Origin.OWN).mean(),
            }
            if share := layers["filled_share"]:
                log.info(f"Filled in {time:%Y-%m-%d}: {share:.1%}, from the nearest clear dates")
            if "uncertainty" in settings.products:
                spread = stitcher.read("uncertainty", refined(grid, scale)).astype(np.float32)
                clear, day = stitcher.read("quality", grid).repeat(scale, 1).repeat(scale, 2)
                layers |= {
                    "uncertainty": np.where(spread > 0, spread * SCALE, np.nan),
                    "clear_dates": clear,
                    "date_shown": np.where(day > 0, day.astype("M8[D]"), np.datetime64("NaT", "D")),
                }
            yield time, layers
    finally:
        work.files.remove(work.folder)


def _own_time(stack: xr.DataArray | xr.Dataset, time: dt.datetime) -> np.datetime64:
    """With its fractions of a second, so that it selects from the stack."""
    wanted = np.datetime64(time.replace(tzinfo=None))
    stated = np.atleast_1d(stack.coords.get("time", wanted))
    return np.datetime64(stated[np.abs(stated - wanted).argmin()])
