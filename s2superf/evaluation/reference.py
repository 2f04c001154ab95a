"""A user's own sharp image of the ground, to compare results with."""

from pathlib import Path

import numpy as np
import rasterio
from odc.geo.geobox import GeoBox
from rasterio.enums import ColorInterp
from rasterio.errors import RasterioError
from rasterio.vrt import WarpedVRT
from rasterio.warp import Resampling, calculate_default_transform

from s2superf.core.bands import band_name
from s2superf.core.errors import UsageError
from s2superf.core.gdal import unplaced_quietly

COARSEST = 5.0  # metres a pixel
VISIBLE = ("red", "green", "blue")


class Reference:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise UsageError(f"--reference: there is no file {path}")
        try:
            with (
                unplaced_quietly(),
                rasterio.open(path) as file,
            ):
                if not file.crs:
                    raise UsageError(f"--reference: {path.name} has no CRS; export it as a GeoTIFF")
                named = [
                    n
                    for n, name in enumerate(file.descriptions, 1)
                    if band_name(name or "") in VISIBLE
                ]
                plain = [
                    n for n, kind in enumerate(file.colorinterp, 1) if kind != ColorInterp.alpha
                ]
                self.bands, self.has_alpha = (
                    named or plain[:3],
                    ColorInterp.alpha in file.colorinterp,
                )
                equal_area = calculate_default_transform(
                    file.crs, "EPSG:6933", file.width, file.height, *file.bounds
                )
                columns, rows = equal_area[1:]
                metres = (
                    abs(equal_area[0].determinant) * columns * rows / (file.width * file.height)
                ) ** 0.5
        except RasterioError as error:
            raise UsageError(f"--reference: cannot read {path.name}: {error}") from None
        if metres > 1.1 * COARSEST:
            raise UsageError(
                f"--reference: its pixels are {metres:.0f} m wide; it needs {COARSEST:g} m or less"
            )

    def brightness(self, grid: GeoBox) -> np.ndarray:
        """(row, column) in the file's own units, with NaN where it has no data."""
        place = {
            "crs": str(grid.crs),
            "transform": grid.transform,
            "width": grid.width,
            "height": grid.height,
        }
        try:
            with (
                rasterio.open(self.path) as file,
                WarpedVRT(
                    file, **place, resampling=Resampling.cubic, add_alpha=not self.has_alpha
                ) as view,
            ):
                values, alpha = (
                    view.read(self.bands, out_dtype="float32"),
                    view.read(view.colorinterp.index(ColorInterp.alpha) + 1),
                )
        except RasterioError as error:
            raise UsageError(f"--reference: cannot read {self.path.name}: {error}") from None
        return np.where(alpha > 0, values.mean(0), np.float32("nan"))
