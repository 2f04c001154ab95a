"""From a stored raster's grid to Sentinel-2's own."""

from collections.abc import Callable, Sequence

import numpy as np
import shapely
from affine import Affine
from odc.geo.geobox import GeoBox
from rasterio.warp import Resampling, reproject

from s2superf.core.errors import UsageError
from s2superf.core.geometry import LONLAT, projected, utm_epsg
from s2superf.core.grid import PIXEL, Box

COARSEST = 15  # metres
LARGEST = 40_000  # 10 m pixels a side


def metres_per_pixel(stored: GeoBox) -> float:
    assert stored.crs
    if is_utm(stored):
        return float(abs(stored.transform.determinant) ** 0.5)
    outline = projected(stored.extent.geom, str(stored.crs), LONLAT)
    return float((projected(outline, LONLAT, 6933).area / stored.width / stored.height) ** 0.5)


def is_utm(stored: GeoBox) -> bool:
    code = (stored.crs and stored.crs.epsg) or 0
    return code // 100 in (326, 327) and 1 <= code % 100 <= 60


def scene_grid(stored: GeoBox, name: str) -> tuple[GeoBox, shapely.Geometry, bool]:
    """The 10 m UTM grid over a red band, the band's outline there, and whether it was resampled."""
    if stored.crs is None or stored.transform.is_identity:
        raise UsageError(f"{name} is not georeferenced; export it with its CRS")
    size_x, turn_x, west, turn_y, size_y, north = (round(n, 3) for n in tuple(stored.transform)[:6])
    if is_utm(stored) and (size_x, abs(size_y), turn_x, turn_y, west % PIXEL, north % PIXEL) == (
        PIXEL,
        PIXEL,
        0,
        0,
        0,
        0,
    ):
        box = Box.around(tuple(stored.boundingbox))
        assert stored.crs.epsg
        return box.geobox(stored.crs.epsg), box.outline, False
    if not 0 < (size := metres_per_pixel(stored)) <= COARSEST:
        raise UsageError(f"{name} has pixels of {size:.0f} m; export it at 10 m")
    epsg = utm_epsg(projected(stored.extent.geom, str(stored.crs), LONLAT))
    outline = projected(stored.extent.geom, str(stored.crs), epsg)
    box = Box.around(outline.bounds).snapped(2)
    if max(box.shape) > LARGEST:
        raise UsageError(f"{name} is over the limit of {LARGEST // 100} km a side; export less")
    return box.geobox(epsg), outline, True


def on_grid(
    read: Callable[[Box, int], np.ndarray],
    stored: GeoBox,
    grid: GeoBox,
    resampling: str,
    overviews: Sequence[int] = (),
) -> np.ndarray:
    """float32, with NaN beyond the raster. `read` takes its rows and columns, and an overview."""
    same_crs = stored.crs == grid.crs
    extent = grid.extent.geom
    extent = extent if same_crs else projected(extent, str(grid.crs), str(stored.crs))
    columns, rows = ~stored.transform @ shapely.get_coordinates(extent).T
    wanted = Box(*(round(float(n)) for n in (rows.min(), columns.min(), rows.max(), columns.max())))
    to_stored = ~stored.transform @ grid.transform
    same_pixels = same_crs and to_stored.almost_equals(
        Affine.translation(wanted.left, wanted.top), 1e-3
    )
    shrink = max((n for n in overviews if n * grid.width <= wanted.shape[1]), default=1)
    box = (wanted if same_pixels else wanted.padded(4).snapped(shrink)) & Box(
        0, 0, *stored.shape.yx
    )
    result = np.full(grid.shape.yx, np.nan, np.float32)
    if box.empty:
        return result
    pixels = read(box, shrink)
    if same_pixels:
        result[box.within(wanted)] = pixels
        return result
    zoom = Affine.scale(box.shape[1] / pixels.shape[1], box.shape[0] / pixels.shape[0])
    reproject(
        pixels,
        result,
        src_transform=stored.transform @ Affine.translation(box.left, box.top) @ zoom,
        src_crs=str(stored.crs),
        src_nodata=np.nan,
        dst_transform=grid.transform,
        dst_crs=str(grid.crs),
        resampling=Resampling[resampling],
    )
    return result
