"""Sharpen a stack that the user has loaded, with no catalog and no files."""

import datetime as dt
import logging
import uuid
from collections.abc import Iterator
from typing import Any

import numpy as np
import rioxarray  # noqa: F401  (adds the .rio accessor)
import xarray as xr
from affine import Affine

from s2superf.aoi.fields import Field
from s2superf.commands.estimate import warn_if_slow
from s2superf.commands.looking import look_at_dates
from s2superf.commands.planning import Area, plan_job
from s2superf.core.bands import COARSE, FINE, OFFSET, SCALE, band_name
from s2superf.core.counts import Origin, from_counts, to_counts
from s2superf.core.errors import UsageError
from s2superf.core.geometry import LONLAT, projected
from s2superf.core.grid import Box
from s2superf.core.projections import use_working_proj_data
from s2superf.core.settings import Settings
from s2superf.engine.machine import visible_gpus
from s2superf.engine.start import in_this_process
from s2superf.export.rasters import refined
from s2superf.export.stitch import Stitcher
from s2superf.sources.arrays import ArraySource
from s2superf.stages.session import Session
from s2superf.stages.solve import calibrate_sites, solve_results
from s2superf.store.remote import RemoteStore
from s2superf.store.work import Work
from s2superf.tasks.orders import Making

log = logging.getLogger(__name__)

# Only its pixels matter, so any stack is put at one place, where a UTM grid is well defined.
EPSG, CORNER = 32632, (-560_000, 50_000)
OPTIONS = {
    *("date", "exclude_dates", "cloud_mask", "cloudy_parts"),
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
    stack = _tidied(stack)
    times = _times(stack)
    bands = tuple(name for name in FINE + COARSE if name in stack.band)
    chosen = Settings.of(
        aoi=stack,
        bands=bands,
        start=times[0],
        end=times[-1],
        products=["reflectance", *["uncertainty"] * with_quality],
        offset=OFFSET,
        **settings,
    )
    if chosen.cloud_mask == "s2cloudless" or (
        chosen.cloud_mask == "scl" and "scl" not in stack.band
    ):
        raise UsageError("a stack's single-date mask is its SCL band; use cloud_mask='auto'")
    box = Box(0, 0, *stack.shape[2:]).moved(*CORNER)
    source = ArraySource(
        _counts(stack, bands, offset, chosen.cloud_mask != "none"), times, box, EPSG
    )
    shown, layers, filled = zip(*_solved(source, chosen), strict=True)

    size = 10 / chosen.scale
    west, north = float(stack.x[0]) - 5, float(stack.y[0]) + 5
    rows, columns = (size * (np.arange(n) + 0.5) for n in layers[0]["reflectance"].shape[1:])
    coordinates = {
        "time": stack.time.values[list(shown)],
        "band": list(bands),
        "y": north - rows,
        "x": west + columns,
    }
    for date, share in zip(shown, filled, strict=True):
        if share:
            log.info(f"Filled in {times[date]:%Y-%m-%d}: {share:.1%}, from the nearest clear dates")
    variables = {
        name: (
            ("time", *["band"] * (first.ndim == 3), "y", "x"),
            np.array([own[name] for own in layers]),
        )
        for name, first in layers[0].items()
    }
    result = xr.Dataset(variables, coordinates).assign_coords(filled_share=("time", list(filled)))
    crs = (
        stack.rio.crs
        or stack.attrs.get("epsg")
        or (int(stack.epsg) if "epsg" in stack.coords else None)
    )
    if crs:
        result = result.rio.write_crs(crs).rio.write_transform(
            Affine(size, 0, west, 0, -size, north)
        )
    return result if with_quality else result["reflectance"]


def _solved(
    source: ArraySource, settings: Settings
) -> Iterator[tuple[int, dict[str, np.ndarray], float]]:
    """For each time shown: its position in the stack, its variables, and its filled share."""
    area = Area(
        [Field("stack", "stack", projected(source.box.outline, EPSG, LONLAT))],
        {},
        source,
        settings.period(),
    )
    job, making = plan_job(area, settings), settings.part(Making)
    work = Work(RemoteStore("memory://s2superf"), uuid.uuid4().hex)
    engine, grid = in_this_process(work, visible_gpus(settings.device)), source.box.geobox(EPSG)
    warn_if_slow(job.plan, making, engine.device, engine.workers)
    try:
        session = Session(job.plan, engine, [], None)
        look = look_at_dates(session, job, [0], settings)
        if not look.shown:
            raise job.failures["stack"]
        calibrations = calibrate_sites(session, look.names, look.survey, [0])
        solved = solve_results(
            session, look.names, [(0, n) for n in look.shown[0]], making, calibrations
        )
        for overpass in look.shown[0]:
            stitcher = Stitcher(solved.mosaic(0, overpass), work.load)
            fine = refined(grid, making.scale)
            layers = {"reflectance": from_counts(stitcher.read("reflectance", fine))}
            if making.uncertainty:
                spread = stitcher.read("uncertainty", fine).astype(np.float32)
                clear, day = (
                    stitcher.read("quality", grid).repeat(making.scale, 1).repeat(making.scale, 2)
                )
                layers |= {
                    "uncertainty": np.where(spread > 0, spread * SCALE, np.nan),
                    "clear_dates": clear,
                    "date_shown": np.where(
                        day > 0, day.astype("datetime64[D]"), np.datetime64("NaT", "D")
                    ),
                }
            filled = (stitcher.read("origin", grid)[0] > Origin.OWN).mean()
            position = min(int(scene.id) for scene in job.plan.overpasses[overpass].scenes)
            yield position, layers, float(filled)
    finally:
        work.files.remove(work.folder)


def _tidied(stack: xr.DataArray | xr.Dataset) -> xr.DataArray:
    """In time order and north up, with our band names."""
    array = stack.to_dataarray("band") if isinstance(stack, xr.Dataset) else stack
    axes = ("time", "band", "y", "x")
    if set(array.dims) != set(axes) or not set(axes) <= set(array.coords):
        raise UsageError(f"the stack needs the dimensions and coordinates {', '.join(axes)}")
    names = [band_name(str(name)) or str(name) for name in array.band.values]
    if missing := [name for name in FINE if name not in names]:
        raise UsageError(f"the stack has no {', '.join(missing)}; load red, green, blue and NIR")
    array = (
        array.assign_coords(band=names).transpose(*axes).sortby(["time", "x"]).sortby("y", False)
    )
    if not (np.allclose(np.diff(array.x), 10) and np.allclose(np.diff(array.y), -10)):
        raise UsageError(
            "the stack's pixels are not 10 m; load it in the scenes' own CRS and resolution"
        )
    return array


def _times(stack: xr.DataArray) -> tuple[dt.datetime, ...]:
    naive = stack.time.values.astype("datetime64[s]").tolist()
    return tuple(time.replace(tzinfo=dt.UTC) for time in naive)


def _counts(
    stack: xr.DataArray, bands: tuple[str, ...], offset: float | None, with_mask: bool
) -> dict[str, np.ndarray]:
    values = stack.sel(band=list(bands)).values.astype(np.float32)
    values[(values == 0) | ~np.isfinite(values)] = np.nan
    if (values > 20).sum() > np.isfinite(values).sum() / 2:
        if offset is None:
            raise UsageError(
                "the stack holds counts; give offset=-0.1 if they include ESA's 1000, else 0"
            )
        values *= SCALE
    counts = dict(zip(bands, to_counts(values + (offset or 0)).swapaxes(0, 1), strict=True))
    if with_mask and "scl" in stack.band:
        counts["scl"] = np.nan_to_num(stack.sel(band="scl").values).astype(np.uint8)
    return counts
