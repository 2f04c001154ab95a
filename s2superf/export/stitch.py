"""Any window of a result, composed from the finished tiles that touch it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import shapely
from affine import Affine
from odc.geo.crs import CRS
from odc.geo.geobox import GeoBox
from rasterio.warp import Resampling, reproject
from scipy import ndimage

from s2superf.core.grid import PIXEL, Box
from s2superf.core.products import OF_FIT
from s2superf.export.losses import Curve
from s2superf.store.work import Arrays
from s2superf.tiling.tiles import BLEND, Extent
from s2superf.tiling.utm import ZONE_BLEND

FINE_LAYERS = ("reflectance", "uncertainty")  # the others have 10 m pixels
RESAMPLED = 4  # pixels that cubic resampling reaches
LABEL_LAYERS = (
    "lakes",
    "quality",
    "origin",
    "masks",
    *OF_FIT,
)  # no data in one band says nothing of the next


def blended(
    tiles: Iterable[tuple[Extent, np.ndarray]], box: Box, scale: int, bands: int, feather: bool
) -> np.ndarray:
    """uint16 (band, row, column) over `box`, from layers that each cover their `kept` box.

    Without `feather`, each pixel comes from the tile whose core holds it. 0 is no data.
    """
    result = np.zeros((bands, *(scale * n for n in box.shape)), np.uint16)
    shared: list[tuple[Extent, np.ndarray, Box]] = []
    for extent, layer in tiles:
        alone = extent.core.padded(-BLEND) if feather else extent.core
        if not (own := alone & box).empty:
            result[:, *own.within(box, scale)] = layer[:, *own.within(extent.kept, scale)]
        if feather:
            rims = (rim & box for rim in extent.kept.without(alone))
            shared += [(extent, layer, rim) for rim in rims if not rim.empty]
    # Only those rims are mixed, which are a tenth of the pixels.
    sums, total = np.zeros(result.shape, np.float32), np.zeros(result.shape[1:], np.float32)
    for extent, layer, rim in shared:
        values, place = layer[:, *rim.within(extent.kept, scale)], rim.within(box, scale)
        weight = (values[0] > 0) * extent.feather(scale, rim)
        sums[:, *place] += values * weight
        total[place] += weight
    for *_, rim in shared:
        place = rim.within(box, scale)
        result[:, *place] = np.rint(sums[:, *place] / np.maximum(total[place], 1e-9))
    return result


def layer_file(name: str, layer: str) -> str:
    """Each large layer of a tile has a file of its own, and the small ones share one."""
    return f"{name}.{layer if layer in FINE_LAYERS else 'small'}.npz"


def on_dates(layer: np.ndarray, times: np.ndarray, wanted: list[str]) -> np.ndarray:
    """A layer with a band for each of `times`, on those `wanted`; 0 on the ones that it lacks."""
    result = np.zeros((len(wanted), *layer.shape[1:]), layer.dtype)
    result[np.isin(wanted, times)] = layer[np.isin(times, wanted)]
    return result


class SolvedTile(NamedTuple):
    epsg: int
    extent: Extent
    name: str


@dataclass(frozen=True)
class Mosaic:
    """One field on one date."""

    tiles: list[SolvedTile]
    coverage: dict[int, shapely.Geometry]  # each zone that serves the field, and where it has data
    scale: int  # of the tiles
    zoom: int  # of the result's sharp grid against its coarse one: `scale`, but for `--like`
    times: list[str]  # of the field's overpasses, as text

    def near(self, grid: GeoBox) -> Self:
        """It keeps at least one tile, which tells how many bands each layer has."""
        boxes = {epsg: _box_under(grid, epsg).padded(RESAMPLED) for epsg in self.coverage}
        tiles = [tile for tile in self.tiles if not (tile.extent.kept & boxes[tile.epsg]).empty]
        return replace(self, tiles=tiles or self.tiles[:1])


def _is_native(grid: GeoBox, epsg: int, scale: int) -> bool:
    """Whether its pixels are those of the tiles, and it ends on whole 10 m pixels."""
    if grid.crs != f"EPSG:{epsg}":
        return False
    box, size = Box.around(tuple(grid.boundingbox)), PIXEL / scale
    own = Affine(size, 0, PIXEL * box.left, 0, -size, -PIXEL * box.top)
    return own.almost_equals(grid.transform) and grid.shape.yx == tuple(
        scale * n for n in box.shape
    )


def _box_under(grid: GeoBox, epsg: int, scale: int = 1) -> Box:
    """With room for resampling, where that is needed."""
    if _is_native(grid, epsg, scale):
        return Box.around(tuple(grid.boundingbox))
    return Box.around(tuple(grid.footprint(f"EPSG:{epsg}").boundingbox)).padded(RESAMPLED)


class Stitcher:
    def __init__(self, mosaic: Mosaic, load: Callable[[str], Arrays]) -> None:
        self.mosaic, self.load = mosaic, load
        self.coverage, self.zoom = mosaic.coverage, mosaic.zoom

    def read(self, layer: str, grid: GeoBox) -> np.ndarray:
        """uint16 (band, row, column); `grid` has the layer's pixel size, in any CRS."""
        zones = [self._from_zone(layer, epsg, grid) for epsg in self.coverage]
        if len(zones) == 1:
            return zones[0]
        weights = np.array(
            [
                zone.any(0) * self._depth(epsg, grid)
                for zone, epsg in zip(zones, self.coverage, strict=True)
            ]
        )
        if layer in LABEL_LAYERS:
            return np.take_along_axis(np.array(zones), weights.argmax(0)[None, None], 0)[0]
        mixed = sum(zone * weight for zone, weight in zip(zones, weights, strict=True))
        return np.rint(mixed / np.maximum(weights.sum(0), 1e-12)).astype(np.uint16)

    def losses(self) -> list[Curve]:
        tiles = self.mosaic.tiles
        return [Curve(one.epsg, one.extent.window, self._layer(one, "losses")) for one in tiles]

    def _layer(self, tile: SolvedTile, layer: str) -> np.ndarray:
        arrays = self.load(layer_file(tile.name, layer))
        if layer in ("masks", *OF_FIT):
            per_date = arrays[layer].reshape(len(arrays["times"]), -1, *arrays[layer].shape[1:])
            return np.concatenate(on_dates(per_date, arrays["times"], self.mosaic.times))
        return arrays[layer]

    def _from_zone(self, layer: str, epsg: int, grid: GeoBox) -> np.ndarray:
        fine = layer in FINE_LAYERS
        scale = self.mosaic.scale if fine else 1
        native, box = _is_native(grid, epsg, scale), _box_under(grid, epsg, scale)
        near = [t for t in self.mosaic.tiles if t.epsg == epsg and not (t.extent.kept & box).empty]
        bands = len(self._layer((near or self.mosaic.tiles)[0], layer))
        tiles = ((tile.extent, self._layer(tile, layer)) for tile in near)
        pixels = blended(tiles, box, scale, bands, feather=layer not in LABEL_LAYERS)
        if native:
            return pixels
        source = box.geobox(epsg, scale)
        result = np.zeros((bands, *grid.shape.yx), np.uint16)
        method = (
            Resampling.cubic if fine or layer in ("original", "observed") else Resampling.nearest
        )
        nodata = None if layer in LABEL_LAYERS else 0  # GDAL would turn a band's own 0 into 1
        reproject(
            pixels,
            result,
            src_transform=source.transform,
            src_crs=str(source.crs),
            dst_transform=grid.transform,
            dst_crs=str(grid.crs),
            src_nodata=nodata,
            dst_nodata=nodata,
            resampling=method,
        )
        return result

    def _depth(self, epsg: int, grid: GeoBox) -> np.ndarray:
        """A zone's weight: it fades toward the end of its data, and yields to earlier zones."""
        shape = [min(n, 48) for n in grid.shape.yx]
        rows, columns = np.meshgrid(
            *(np.linspace(0.5, n - 0.5, m) for n, m in zip(grid.shape.yx, shape, strict=True)),
            indexing="ij",
        )
        a, b, west, d, e, north = tuple(grid.transform)[:6]
        x, y = a * columns + b * rows + west, d * columns + e * rows + north

        def depth(zone: int) -> np.ndarray:
            assert grid.crs is not None
            points = shapely.points(*grid.crs.transformer_to_crs(CRS(zone))(x, y))
            area = self.coverage[zone]
            inside = shapely.distance(points, area.boundary) * shapely.contains(area, points)
            return np.asarray((inside / ZONE_BLEND).clip(0, 1))

        zones = list(self.coverage)
        weight = depth(epsg)
        for earlier in zones[: zones.index(epsg)]:
            weight = weight * (1 - depth(earlier))
        zoom = [n / m for n, m in zip(grid.shape.yx, shape, strict=True)]
        return np.asarray(ndimage.zoom(weight.astype(np.float32), zoom, order=1) + 1e-4)
