"""Write a mosaic's products as Cloud-Optimized GeoTIFFs, slab by slab."""

import math
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
import shapely
from dask.system import CPU_COUNT
from odc.geo.geobox import GeoBox
from rasterio.enums import ColorInterp
from rasterio.errors import RasterioIOError
from rasterio.features import rasterize
from rasterio.windows import Window

from s2superf.core.ndvi import ndvi
from s2superf.core.products import Raster
from s2superf.export.stitch import FINE_LAYERS, Stitcher
from s2superf.store.local import temporary_folder

SLAB = 256  # 10 m pixels, so that slabs start on the files' own at every scale
MOST_THREADS = 8  # to compress one file, which no other task can help with
PIXELS_ONLY = {"driver": "GTiff", "georef_sources": "none"}  # looking up a CRS is slow


class BandStatistics:
    """Running statistics of each band's valid values."""

    def __init__(self, bands: int) -> None:
        self.count, self.total, self.squares = np.zeros((3, bands))
        self.lowest, self.highest = np.full(bands, np.inf), np.full(bands, -np.inf)

    def add(self, pixels: np.ndarray, nodata: float) -> None:
        wide = np.float64 if pixels.dtype.kind == "f" else np.int64
        for band, plane in enumerate(pixels):
            values = plane[np.isfinite(plane) if math.isnan(nodata) else plane != nodata]
            if values.size:
                self.lowest[band] = min(self.lowest[band], values.min())
                self.highest[band] = max(self.highest[band], values.max())
                self.count[band] += values.size
                self.total[band] += values.sum(dtype=wide)
                self.squares[band] += np.einsum("i,i", values, values, dtype=wide)

    def tags(self, band: int) -> dict[str, float]:
        """GDAL's own keys, which spare QGIS a scan of the file."""
        if not self.count[band]:
            return {}
        mean = self.total[band] / self.count[band]
        return {
            "STATISTICS_MINIMUM": self.lowest[band],
            "STATISTICS_MAXIMUM": self.highest[band],
            "STATISTICS_MEAN": mean,
            "STATISTICS_STDDEV": max(0, self.squares[band] / self.count[band] - mean**2) ** 0.5,
        }


class Slab:
    """One slab of a field: its layers, without data outside the outline."""

    def __init__(self, stitcher: Stitcher, grid: GeoBox, outline: shapely.Geometry) -> None:
        self.stitcher, self.grid, self.zoom = stitcher, grid, stitcher.zoom
        self.fine_grid = refined(grid, self.zoom)
        shape = shapely.clip_by_rect(outline, *grid.pad(1).boundingbox)
        filled = shape.covers(grid.extent.geom)
        self.inside = np.full(self.fine_grid.shape.yx, filled)
        if not (filled or shape.is_empty):
            # An outline too small to hold a pixel's centre still gets the pixels that it touches.
            tiny = outline.area < 4 * abs(self.fine_grid.transform.determinant)
            burnt = rasterize(
                [shape], self.inside.shape, transform=self.fine_grid.transform, all_touched=tiny
            )
            self.inside = burnt > 0
        self._layers: dict[tuple[str, bool], np.ndarray] = {}

    def layer(self, name: str, fine: bool) -> np.ndarray:
        if (name, fine) not in self._layers:
            pixels = self.stitcher.read(name, self.fine_grid if name in FINE_LAYERS else self.grid)
            if fine and name not in FINE_LAYERS:
                pixels = pixels.repeat(self.zoom, 1).repeat(self.zoom, 2)
            self._layers[name, fine] = pixels * (self.inside if fine else self.cover > 0)
        return self._layers[name, fine]

    @cached_property
    def ndvi(self) -> np.ndarray:
        """(1, fine row, fine column)."""
        return ndvi(self.layer("reflectance", True))

    @cached_property
    def cover(self) -> np.ndarray:
        """The share of each 10 m pixel that lies inside."""
        rows, columns = self.grid.shape.yx
        cells = self.inside.view(np.uint8).reshape(rows, self.zoom, -1).sum(1, dtype=np.uint8)
        return np.asarray(cells.reshape(rows, columns, self.zoom).sum(2) / self.zoom**2)


def refined(grid: GeoBox, scale: int) -> GeoBox:
    size = grid.transform
    transform = rasterio.Affine(size.a / scale, 0, size.c, 0, size.e / scale, size.f)
    return GeoBox((grid.height * scale, grid.width * scale), transform, grid.crs)


def write_rasters(
    stitcher: Stitcher,
    grid: GeoBox,
    outline: shapely.Geometry,
    paths: dict[str, Path],
    rasters: dict[str, Raster],
    tags: dict[str, str],
    observers: Sequence[Callable[[Slab], None]],
) -> None:
    """Write each product as a plain GeoTIFF. `grid` has 10 m pixels and `outline` its CRS."""
    moments = {product: BandStatistics(len(rasters[product].bands or ())) for product in paths}
    written: dict[Path, list[tuple[Window, int]]] = {path: [] for path in paths.values()}
    with ExitStack() as stack:
        files = {
            product: stack.enter_context(_created(path, rasters[product], grid, stitcher.zoom))
            for product, path in paths.items()
        }
        for top in range(0, grid.height, SLAB):
            for left in range(0, grid.width, SLAB):
                window = grid[
                    top : min(top + SLAB, grid.height), left : min(left + SLAB, grid.width)
                ]
                slab = Slab(stitcher, window, outline)
                if not slab.inside.any():
                    continue
                for observe in observers:
                    observe(slab)
                for product, file in files.items():
                    raster = rasters[product]
                    pixels = raster.convert(slab.layer(raster.layer, raster.fine))
                    zoom = stitcher.zoom if raster.fine else 1
                    place = Window(zoom * left, zoom * top, *pixels.shape[:0:-1])
                    file.write(pixels, window=place)
                    written[paths[product]].append((place, zlib.crc32(pixels.tobytes())))
                    moments[product].add(pixels, raster.nodata)
        for product, file in files.items():
            file.update_tags(**tags)
            for band in range(file.count):
                file.update_tags(band + 1, **moments[product].tags(band))
    for path, slabs in written.items():
        _verify(path, slabs)


def small_cog(pixels: np.ndarray, raster: Raster, grid: GeoBox) -> bytes:
    """The file for pixels that are all at hand, on that very grid."""
    with temporary_folder() as folder:
        with _created(folder / "plain", raster, grid, 1) as file:
            file.write(pixels)
        to_cog(folder / "plain", folder / "cog", raster, max(grid.shape))
        return (folder / "cog").read_bytes()


def _verify(path: Path, slabs: list[tuple[Window, int]]) -> None:
    """GDAL raises nothing when the disk fills while it closes a file, so read the slabs back."""
    with rasterio.open(path, **PIXELS_ONLY) as file:
        if any(zlib.crc32(file.read(window=place)) != checksum for place, checksum in slabs):
            raise RasterioIOError(f"{path.name} was not written whole")


def _created(path: Path, raster: Raster, grid: GeoBox, scale: int) -> rasterio.io.DatasetWriter:
    grid, names = refined(grid, scale if raster.fine else 1), raster.bands or ()
    file = rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=grid.width,
        height=grid.height,
        count=len(names),
        dtype=raster.dtype,
        crs=str(grid.crs),
        transform=grid.transform,
        nodata=raster.nodata,
        tiled=max(grid.shape) > 512,
        sparse_ok=True,
        bigtiff="if_safer",
        photometric="rgb" if raster.colour else "minisblack",
    )
    file.descriptions = names
    file.scales = [raster.scale] * len(names)
    if raster.colour:  # or a fourth band may be taken for alpha
        rest = [ColorInterp.undefined] * (len(names) - 3)
        file.colorinterp = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, *rest]
    return file


def to_cog(plain: Path, path: Path, raster: Raster, side: int) -> None:
    """Writing through the COG driver directly would hold the whole image in memory."""
    rasterio.shutil.copy(
        plain,
        path,
        driver="COG",
        compress="deflate",
        level=1,
        predictor="yes",
        blocksize=512 if side > 1024 else 256 if side > 128 else 128,
        overview_resampling=raster.overviews,
        bigtiff="if_safer",
        num_threads=min(CPU_COUNT, MOST_THREADS) if side > 1024 else 1,
    )
    with rasterio.open(plain, **PIXELS_ONLY) as file:
        last = Window(file.width - 1, file.height - 1, 1, 1)  # a COG ends with this pixel's block
        _verify(path, [(last, zlib.crc32(file.read(window=last)))])
    plain.unlink()
