"""A user's own sharp image of the ground, or another program's, to compare results with."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
from odc.geo.geobox import GeoBox
from rasterio.enums import ColorInterp
from rasterio.errors import RasterioError
from rasterio.vrt import WarpedVRT
from rasterio.warp import Resampling, calculate_default_transform

from s2superf.core.bands import FINE, band_name
from s2superf.core.errors import UsageError
from s2superf.core.gdal import unplaced_quietly

COARSEST = 5.0  # metres a pixel


class SharpImage:
    def __init__(self, path: Path, option: str, fewest_bands: int = 1) -> None:
        """Messages name the `option`."""
        self.path, self.option = path, option
        if not path.is_file():
            raise UsageError(f"{option}: there is no file {path}")
        with self._opened() as file:
            if not file.crs:
                raise UsageError(f"{option}: {path.name} has no CRS; export it as a GeoTIFF")
            self.bands, self.has_alpha = _bands(file), ColorInterp.alpha in file.colorinterp
            equal_area, columns, rows = calculate_default_transform(
                file.crs, "EPSG:6933", file.width, file.height, *file.bounds
            )
            area = abs(equal_area.determinant) * columns * rows / (file.width * file.height)
        if area**0.5 > 1.1 * COARSEST:
            raise UsageError(
                f"{option}: its pixels are {area**0.5:.0f} m wide; it needs {COARSEST:g} m or less"
            )
        if len(self.bands) < fewest_bands:
            raise UsageError(f"{option}: {path.name} needs red, green and blue bands")

    def on(self, grid: GeoBox) -> np.ndarray:
        """(band, row, column) in the file's own units, with NaN where it has no data.

        The bands are red, green, blue and perhaps NIR, or else one of brightness.
        """
        place = {"crs": str(grid.crs), "transform": grid.transform}
        place |= {"width": grid.width, "height": grid.height, "resampling": Resampling.cubic}
        with self._opened() as file, WarpedVRT(file, **place, add_alpha=not self.has_alpha) as view:
            values = view.read(self.bands, out_dtype="float32")
            alpha = view.read(view.colorinterp.index(ColorInterp.alpha) + 1)
        return np.where(alpha > 0, values, np.float32("nan"))

    @contextmanager
    def _opened(self) -> Iterator[rasterio.DatasetReader]:
        try:
            with unplaced_quietly(), rasterio.open(self.path) as file:
                yield file
        except RasterioError as error:
            raise UsageError(f"{self.option}: cannot read {self.path.name}: {error}") from None


def _bands(file: rasterio.DatasetReader) -> list[int]:
    """By their names, or by the colours that the file gives them, or else in their order."""
    colours = [kind.name for kind in file.colorinterp]
    for names in ([band_name(name or "") for name in file.descriptions], colours):
        if set(names) >= set(FINE[:3]):
            return [names.index(band) + 1 for band in FINE if band in names]
    plain = [number for number, colour in enumerate(colours, 1) if colour != "alpha"]
    return plain[: 3 if len(plain) >= 3 else 1]
