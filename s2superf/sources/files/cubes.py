"""Cubes in NetCDF, Zarr or memory, with a variable per band or one along a band axis."""

import datetime as dt
import logging
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from affine import Affine
from odc.geo.geobox import GeoBox

from s2superf.core.bands import FINE
from s2superf.core.errors import S2SuperFError, UsageError
from s2superf.core.grid import PIXEL, Box
from s2superf.sources.download import Downloads, UnreadableError
from s2superf.sources.files.names import bands_in, date_in
from s2superf.sources.files.planes import Plane, product_in
from s2superf.sources.files.rasters import NoReflectanceError
from s2superf.sources.regrid import on_grid
from s2superf.sources.values import without_nodata
from s2superf.store.local import state_of

if TYPE_CHECKING:
    import xarray as xr

log = logging.getLogger(__name__)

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
    source: "Path | xr.Dataset",
    label: str,
    band_order: tuple[str, ...] = (),
    place: Callable[[GeoBox], GeoBox] | None = None,
) -> list[Plane]:
    """`place` may put its pixels elsewhere."""
    with _opened(source, label) as cube:
        axes = {
            role: next((str(dim) for dim in cube.dims if str(dim).lower() in names), None)
            for role, names in AXES.items()
        }
        rows, columns, along = axes["y"], axes["x"], axes["time"]
        if not (rows and columns and {rows, columns} <= set(cube.coords)):
            raise UsageError(
                f"{label} has no coordinates x and y; save it with them, or as GeoTIFF"
            )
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
        for name, called, array, chosen in _bands(
            cube, axes["band"], {rows, columns, along}, band_order
        ):
            chunk = array.encoding.get("chunksizes") or array.encoding.get("chunks") or ()
            if np.prod(chunk, dtype=float) * array.dtype.itemsize > MAX_CHUNK_BYTES:
                raise UsageError(f"{label} has chunks of over 1 GB; save it with smaller ones")
            if array.dtype == np.uint8 and name != "scl":
                raise NoReflectanceError(label)
            scale, offset = _stated_encoding(array)
            for position, time in times.items():
                selection = chosen | ({along: position} if along and along in array.dims else {})
                band = CubeBand(
                    source, label, str(array.name), selection, (rows, columns), grid, state
                )
                planes.append(
                    Plane(
                        product_in(time, label),
                        f"{label}#{position}",
                        name,
                        band,
                        grid,
                        scale,
                        offset,
                        called,
                    )
                )
    if not planes:
        raise NoReflectanceError(label)
    return planes


def _stated_encoding(array: "xr.DataArray") -> tuple[float | None, float | None]:
    """Its scale and offset. Writers fill in 1 and 0 where they know neither."""
    scale, offset = (array.attrs.get(key) for key in ("scale_factor", "add_offset"))
    if scale in (None, 1):
        return None, None
    return round(float(scale), 12), round(float(offset or 0), 7) or None


def _bands(
    cube: "xr.Dataset", axis: str | None, others: set[str | None], band_order: tuple[str, ...]
) -> Iterator[tuple[str, str, "xr.DataArray", dict[Any, int]]]:
    """Each one's name, what the cube calls it, its variable and its place in that."""
    found: list[tuple[str, xr.DataArray, dict[Any, int]]] = []
    for key, array in cube.data_vars.items():
        if array.ndim < 2 or not set(array.dims) <= {*others, axis}:
            continue
        texts: Sequence[Any] = [key]
        if axis in array.dims:
            # rioxarray numbers the bands of a GeoTIFF, and keeps their names beside them.
            described = np.atleast_1d(array.attrs.get("long_name", []))
            is_named = axis in cube.coords and cube[axis].dtype.kind in "OUST"
            choices: Any = (band_order, cube[axis].values.tolist() * is_named, described, [key])
            texts = next((one for one in choices if len(one) == array.sizes[axis]), ())
            if not len(texts) and array.sizes[axis] >= len(FINE):
                raise UsageError(
                    f"{key} does not name its {array.sizes[axis]} bands; name them along its band "
                    "axis, or list them with --band-order, such as B2,B3,B4,B8"
                )
        for position, text in enumerate(texts):
            called = text.decode() if isinstance(text, bytes) else str(text)
            found.append((called, array, {axis: position} if axis in array.dims else {}))
    names = bands_in([called for called, *_ in found])
    return ((name, *own) for name, own in zip(names, found, strict=True) if name)


def _times(cube: "xr.Dataset", axis: str | None, label: str) -> dict[int, dt.datetime]:
    """By their position. A cube of one image may have its date in its name."""
    count = cube.sizes.get(axis, 1)
    stated: list[Any] = [
        np.atleast_1d(cube[name].values) for name in (axis, *AXES["time"]) if name in cube.coords
    ]
    for values in (*stated, [date_in(reversed(label.split("/")))]):
        times = {n: time for n, value in enumerate(values) if (time := date_in([str(value)]))}
        if times and len(values) == count:
            if len(times) < count:
                log.warning(f"Left out {count - len(times)} scene(s) of {label} that have no time")
            return times
    raise UsageError(f"{label} has no dates along its time axis; save the cube with them")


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
    # Sentinel-2's pixels have their corners on multiples of 10 m, and stackstac, cubo and others
    # give the north-west one. rioxarray takes those for centres, and may say so in a transform.
    has_epsg = "epsg" in cube.variables.keys() | cube.attrs.keys()
    said_centres = not has_epsg and any("GeoTransform" in one for one in holders)
    on_corners = not (x[0] % PIXEL or y[0] % PIXEL) and np.allclose(np.abs(steps), PIXEL)
    before = (steps[0] < 0, steps[1] > 0) if on_corners and not said_centres else (0.5, 0.5)
    west, north = x[0] - steps[0] * before[0], y[0] - steps[1] * before[1]
    crs = str(stated[0]) if stated else ""
    return GeoBox(
        (len(y), len(x)),
        Affine(steps[0], 0, west, 0, steps[1], north),
        int(crs) if crs.isdecimal() else crs or None,
    )
