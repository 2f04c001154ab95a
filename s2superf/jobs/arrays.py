"""Sharpen a stack that the user has loaded, with no catalog and no files."""

import datetime as dt
import logging
from typing import Any

import numpy as np
import rioxarray  # noqa: F401  (adds the .rio accessor)
import xarray as xr
from affine import Affine

from s2superf.bands import COARSE, FINE, SCALE, band_name
from s2superf.burst.dates import FEW_DATES, Coverage, choose_shown, usable_days
from s2superf.burst.screening import screen
from s2superf.burst.stack import Burst
from s2superf.catalog.scenes import orbits_by_time_of_day
from s2superf.counts import from_counts
from s2superf.errors import NoImageryError, UsageError
from s2superf.grid import Box
from s2superf.mosaic.cluster import visible_gpus
from s2superf.mosaic.layers import solve_layers
from s2superf.mosaic.stitch import blended
from s2superf.mosaic.tasks import Order
from s2superf.mosaic.tiles import LATTICE_WINDOW, Extent, tile_extents
from s2superf.settings import Settings
from s2superf.sky import scl_hints

log = logging.getLogger(__name__)

OPTIONS = {
    *("date", "exclude_dates", "cloud_mask", "cloudy_parts"),
    *("scale", "method", "steps", "tile_size", "device"),
}


def superresolve_stack(
    stack: xr.DataArray | xr.Dataset, *, offset: float | None = None, **settings: Any
) -> xr.DataArray:
    """A sharp (time, band, y, x) array of reflectance, from one on Sentinel-2's own 10 m grid.

    Bands go by common or Sentinel-2 names; an SCL band is used as a mask. Values are reflectance,
    or else counts with 0 for no data, which need their `offset`: -0.1 or 0. `settings` may be
    those in `OPTIONS`, as for `superresolve`. The `filled_share` coordinate says how much of each
    image shows another time. The work is done in this process, and in memory.
    """
    if unknown := settings.keys() - OPTIONS:
        raise UsageError(f"{unknown.pop()}: a stack takes only {', '.join(sorted(OPTIONS))}")
    stack = _tidied(stack)
    times = _times(stack)
    bands = tuple(name for name in FINE + COARSE if name in stack.band)
    chosen = Settings.of(
        aoi=stack, bands=bands, start=times[0], end=times[-1], products="reflectance", **settings
    )
    if chosen.cloud_mask == "s2cloudless" or (
        chosen.cloud_mask == "scl" and "scl" not in stack.band
    ):
        raise UsageError("a stack's single-date mask is its SCL band; use cloud_mask='auto'")
    excluded = {position for moment in chosen.excluded for position in moment.among(times)}
    if len(excluded) == len(times):
        raise NoImageryError("exclude_dates leaves no date; exclude fewer")
    stack = stack.drop_isel(time=sorted(excluded)) if excluded else stack
    times, area = _times(stack), Box(0, 0, *stack.shape[2:])
    whole = _burst(stack, bands, offset, area.snapped(2), chosen.cloud_mask != "none")
    coverage = Coverage.count(whole.sky.reshape(len(times), -1))
    shown = choose_shown(times, coverage, chosen.date, "load a longer period")
    if len(usable_days(times, coverage)) <= FEW_DATES:
        log.warning("The result is only deblurred: one or two clear dates hold no finer detail")
    device = "cuda" if visible_gpus(chosen.device) else "cpu"

    smallest = LATTICE_WINDOW if chosen.method == "fast" else 0
    tiles: dict[int, list[tuple[Extent, np.ndarray]]] = {date: [] for date in shown}
    for extent in tile_extents(area, chosen.tile_size, smallest):
        burst = whole.over(extent.limited_to(area).window)
        for _, date, layers in solve_layers(
            [burst], [extent.kept], [shown], Order.of(chosen), None, device
        ):
            tiles[date].append((extent, layers["reflectance"]))
    sharp = [
        from_counts(blended(tiles[date], area, chosen.scale, len(bands), True)) for date in shown
    ]

    size = 10 / chosen.scale
    west, north = float(stack.x[0]) - 5, float(stack.y[0]) + 5
    rows, columns = (size * (np.arange(n) + 0.5) for n in sharp[0].shape[1:])
    coordinates = {
        "time": stack.time.values[shown],
        "band": list(bands),
        "y": north - rows,
        "x": west + columns,
    }
    seen = whole.ground[:, *area.within(whole.grid)]
    filled = (seen.any(0) & ~seen[shown]).mean((1, 2)) * (chosen.cloudy_parts == "fill")
    for date, share in zip(shown, filled, strict=True):
        if share:
            log.info(f"Filled in {times[date]:%Y-%m-%d}: {share:.1%}, from the nearest clear dates")
    result = xr.DataArray(np.array(sharp), coordinates, name="reflectance")
    result = result.assign_coords(filled_share=("time", filled))
    crs = (
        stack.rio.crs
        or stack.attrs.get("epsg")
        or (int(stack.epsg) if "epsg" in stack.coords else None)
    )
    if crs:
        result = result.rio.write_crs(crs).rio.write_transform(
            Affine(size, 0, west, 0, -size, north)
        )
    return result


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


def _burst(
    stack: xr.DataArray, bands: tuple[str, ...], offset: float | None, grid: Box, find_clouds: bool
) -> Burst:
    values = stack.sel(band=list(bands)).values.astype(np.float32)
    values[(values == 0) | ~np.isfinite(values)] = np.nan
    if (values > 20).sum() > np.isfinite(values).sum() / 2:
        if offset is None:
            raise UsageError(
                "the stack holds counts; give offset=-0.1 if they include ESA's 1000, else 0"
            )
        values *= SCALE
    values += offset or 0
    hints = np.zeros(values[:, 0].shape, np.uint8)
    if find_clouds and "scl" in stack.band:
        hints = scl_hints(stack.sel(band="scl").values)
    margin = [
        (0, 0),
        *((0, n - have) for n, have in zip(grid.shape, values.shape[2:], strict=True)),
    ]
    frames = np.pad(values, [(0, 0), *margin], constant_values=np.nan)
    times = _times(stack)
    sky, haze = screen(frames, np.pad(hints, margin), times, find_clouds, {})
    return Burst(frames, sky, haze, times, orbits_by_time_of_day(times), grid)
