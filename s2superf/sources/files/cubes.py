"""Cubes in NetCDF, Zarr or memory, with a variable per band or one along a band axis."""

import datetime as dt
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from s2superf.core.errors import S2SuperFError, UsageError
from s2superf.core.grid import PIXEL, Box
from s2superf.core.times import time_in
from s2superf.sources.download import Downloads, UnreadableError
from s2superf.sources.files.planes import Plane, band_in, product_in
from s2superf.sources.files.rasters import NoReflectanceError
from s2superf.sources.regrid import on_grid, without_nodata
from s2superf.store.local import state_of

if TYPE_CHECKING:
    import xarray as xr

MAX_TIMES = 5000
MAX_SIDE = 100_000
MAX_CHUNK_BYTES = 1_000_000_000  # unpacked; the smallest read takes a whole chunk
AXES = {
    "x": ("x", "lon", "longitude"),
    "y": ("y", "lat", "latitude"),
    "time": ("time", "t", "date"),
    "band": ("band", "bands"),
}
_one_at_a_time = threading.Lock()  # HDF5 has one lock anyway, and chunks may be large


@dataclass(frozen=True)
class CubeBand:
    cube: "Path | xr.Dataset" = field(compare=False)
    label: str
    variable: str
    selection: dict[str, int]
    axes: tuple[str, str]  # of its rows and columns
    stored: GeoBox
    state: tuple[int, int] | None  # of its file

    def read(self, grid: GeoBox, resampling: str, downloads: Downloads) -> np.ndarray:
        def read(box: Box, shrink: int) -> np.ndarray:
            window = dict(zip(self.axes, box.within(Box(0, 0, 0, 0)), strict=True))
            with _one_at_a_time, _opened(self.cube, self.label) as cube:
                array = cube[self.variable]
                numbers = array.isel(self.selection | window).transpose(*self.axes).values
            stated = (array.attrs.get(key) for key in ("_FillValue", "nodata", "missing_value"))
            fill = next(
                (value for value in stated if isinstance(value, int | float | np.number)), None
            )
            return without_nodata(numbers, None if fill is None or np.isnan(fill) else float(fill))

        return on_grid(read, self.stored, grid, resampling)


@contextmanager
def _opened(cube: "Path | xr.Dataset", label: str) -> Iterator["xr.Dataset"]:
    """Each backend has exception types of its own."""
    import xarray as xr  # slow to import

    if not isinstance(cube, Path):
        yield cube
        return
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            xr.open_dataset(
                cube,
                engine="zarr" if cube.is_dir() else None,
                mask_and_scale=False,
                decode_coords="all",
                create_default_indexes=False,
            ) as opened,
        ):
            yield opened
    except S2SuperFError:
        raise
    except Exception as error:
        reason = (
            "it is no NetCDF file" if "did not find a match" in str(error) else str(error)[:200]
        )
        raise UnreadableError.of(label, reason) from None


def planes_of_cube(
    source: "Path | xr.Dataset", label: str, place: Callable[[GeoBox], GeoBox] | None = None
) -> list[Plane]:
    """`place` may put its pixels elsewhere."""
    with _opened(source, label) as cube:
        axes = {
            role: next((str(dim) for dim in cube.dims if str(dim).lower() in names), None)
            for role, names in AXES.items()
        }
        rows, columns, along = axes["y"], axes["x"], axes["time"]
        if not (rows and columns and {rows, columns} <= set(cube.coords)):
            raise UsageError(f"{label} has no coordinates x and y; save the cube with them")
        if (
            max(cube.sizes[rows], cube.sizes[columns]) > MAX_SIDE
            or cube.sizes.get(along, 0) > MAX_TIMES
        ):
            raise UsageError(
                f"{label} is over the limits of {MAX_SIDE:,} pixels a side and {MAX_TIMES:,} times"
            )
        grid, times = _grid(cube, rows, columns, label), _times(cube, along, label)
        grid = place(grid) if place else grid
        if grid.crs is None:
            raise UsageError(f"{label} states no CRS; save it after .rio.write_crs()")
        planes, state = [], state_of(source) if isinstance(source, Path) else None
        for name, array, chosen in _bands(cube, axes["band"], {rows, columns, along}):
            chunk = array.encoding.get("chunksizes") or array.encoding.get("chunks") or ()
            if np.prod(chunk, dtype=float) * array.dtype.itemsize > MAX_CHUNK_BYTES:
                raise UsageError(f"{label} has chunks of over 1 GB; save it with smaller ones")
            if array.dtype == np.uint8 and name != "scl":
                raise NoReflectanceError(label)
            scale, offset = (array.attrs.get(key) for key in ("scale_factor", "add_offset"))
            encoding = (
                (round(float(scale), 12), round(float(offset or 0), 7) or None)
                if scale not in (None, 1)
                else (None, None)
            )
            for position, time in enumerate(times):
                selection = chosen | ({along: position} if along and along in array.dims else {})
                band = CubeBand(
                    source, label, str(array.name), selection, (rows, columns), grid, state
                )
                planes.append(
                    Plane(
                        product_in(time, label), f"{label}#{position}", name, band, grid, *encoding
                    )
                )
    if not planes:
        raise NoReflectanceError(label)
    return planes


def _bands(
    cube: "xr.Dataset", axis: str | None, others: set[str | None]
) -> Iterator[tuple[str, "xr.DataArray", dict[Any, int]]]:
    for key, array in cube.data_vars.items():
        if array.ndim < 2 or not set(array.dims) <= {*others, axis}:
            continue
        named_by_axis = (
            axis in array.dims and axis in cube.coords and cube[axis].dtype.kind in "OUST"
        )
        for position, text in enumerate(cube[axis].values.tolist() if named_by_axis else [key]):
            if name := band_in(text.decode() if isinstance(text, bytes) else str(text)):
                yield name, array, {axis: position} if axis in array.dims else {}


def _times(cube: "xr.Dataset", axis: str | None, label: str) -> list[dt.datetime]:
    stated = next((name for name in (axis, *AXES["time"]) if name in cube.coords), None)
    values = np.atleast_1d(cube[stated].values) if stated else [label]
    times = [time_in(str(value)) for value in values]
    if not all(times):
        raise UsageError(f"{label} has no dates along its time axis; save the cube with them")
    return list(filter(None, times))


def _grid(cube: "xr.Dataset", rows: str, columns: str, label: str) -> GeoBox:
    x, y = (cube[axis].values.astype(float) for axis in (columns, rows))
    if min(len(x), len(y)) < 2:
        raise UsageError(f"{label} is only one pixel wide; save a larger area")
    steps = [(axis[-1] - axis[0]) / (len(axis) - 1) for axis in (x, y)]
    if not all(
        np.allclose(np.diff(a), step, rtol=0.1) and step
        for a, step in zip((x, y), steps, strict=True)
    ):
        raise UsageError(f"{label} has no regular grid; save the cube without gaps in x and y")
    holders = [cube.attrs, *(variable.attrs for variable in cube.variables.values())]
    stated = [
        one[key]
        for key in ("crs_wkt", "spatial_ref", "crs", "epsg")
        for one in holders
        if key in one
    ]
    stated += [
        cube[key].item() for key in ("epsg",) if key in cube.variables and cube[key].size == 1
    ]
    stated += [4326] * (columns.lower() != "x")
    # stackstac and cubo, which state an EPSG code of their own, give each pixel's corner.
    corners = "epsg" in cube.variables.keys() | cube.attrs.keys() and not (
        x[0] % PIXEL or y[0] % PIXEL
    )
    west, north = (
        axis[0] - step / 2 * (not corners) for axis, step in zip((x, y), steps, strict=True)
    )
    crs = str(stated[0]) if stated else ""
    return GeoBox(
        (len(y), len(x)),
        Affine(steps[0], 0, west, 0, steps[1], north),
        int(crs) if crs.isdecimal() else crs or None,
    )
