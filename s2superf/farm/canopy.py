"""One field's NDVI on one date, away from its edge."""

from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine
from rasterio.features import shapes
from scipy import ndimage

from s2superf.core.geometry import polygons_of


@dataclass(frozen=True)
class Canopy:
    ndvi: np.ndarray  # (row, column), NaN outside `inner`, and where the date does not show it
    deviation: np.ndarray  # its standard deviation
    transform: Affine
    inner: shapely.Geometry  # the field less its margin
    metres: float  # of a pixel; the CRS may count in other units

    @property
    def hectares(self) -> float:
        """Of a pixel."""
        return self.metres**2 / 1e4

    def area_ha(self, shape: shapely.Geometry) -> float:
        return float(shape.area / abs(self.transform.determinant) * self.hectares)

    def smoothed(self, metres: float) -> np.ndarray:
        known = np.isfinite(self.ndvi)
        total, weight = (
            ndimage.gaussian_filter(one, metres / self.metres, mode="constant")
            for one in (np.nan_to_num(self.ndvi), known.astype(np.float32))
        )
        return np.where(known, total / weight.clip(1e-6), np.nan)

    def polygons(self, labels: np.ndarray) -> list[tuple[int, shapely.Geometry]]:
        """Each stretch of one label but 0, within `inner`. Neighbours keep their common border."""
        found = [(int(n), shapely.geometry.shape(s)) for s, n in shapes(labels.astype(np.int32))]
        # Every pixel corner becomes a vertex, or neighbours would not count as sharing their edges.
        cover = shapely.transform(shapely.segmentize([shape for _, shape in found], 1), np.rint)
        simple = shapely.coverage_simplify(cover, 2, simplify_boundary=False)
        simple = shapely.transform(simple, lambda x, y: self.transform @ (x, y), interleaved=False)
        return [
            (label, part)
            for (label, _), shape in zip(found, simple, strict=True)
            if label
            for part in shapely.get_parts(polygons_of(polygons_of(shape) & self.inner))
            if not part.is_empty
        ]
