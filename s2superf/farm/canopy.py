"""One field's crop on one date, away from its edge."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely
from affine import Affine
from rasterio.features import rasterize, shapes
from scipy import ndimage

from s2superf.core.counts import to_counts
from s2superf.core.formulas import Index
from s2superf.core.geometry import LONLAT, Feature, polygons_of, projected, thinned
from s2superf.core.ndvi import ndvi, ndvi_deviation
from s2superf.core.settings import ZoneSettings
from s2superf.export.draft import LARGEST_FIELD
from s2superf.export.items import StoredItem

SOURCES = {"ndvi", "reflectance"}  # of which a stored result needs one
SHOWN = 0.7  # the share of a field that the date itself must show
FEWEST_PIXELS = 5
LEAST_INNER = 0.1  # the share of a narrow field that its margin must leave
MOST_VERTICES = 500  # beyond which an outline is followed less closely
CORNER_STEPS = 3  # per right angle, where the margin goes round a corner
BRIGHTEST_WATER = 0.15  # in NIR, which sets it apart from snow and white covers
USUAL_DEVIATION = 0.006  # reflectance, where the result has no uncertainty
USUAL_NDVI_DEVIATION = 0.03  # and NDVI, where it has no reflectance either

Values = Callable[[str], np.ndarray]  # a product's, as `stored_values` gives them


@dataclass(frozen=True)
class Canopy:
    """Its arrays are (row, column), with NaN outside `inner` and where the date shows no crop."""

    ndvi: np.ndarray
    deviation: np.ndarray  # of the NDVI
    water: np.ndarray  # True where it stands in the field
    index: np.ndarray  # that which the zones go by
    transform: Affine
    outline: shapely.Geometry  # the field less its lakes
    inner: shapely.Geometry  # and less its margin, whose pixels mix with the neighbours'
    metres: float  # of a pixel; the CRS may count in other units

    @property
    def hectares(self) -> float:
        """Of a pixel."""
        return self.metres**2 / 1e4

    def area_ha(self, shape: shapely.Geometry) -> float:
        return float(shape.area / abs(self.transform.determinant) * self.hectares)

    def smoothed(self, values: np.ndarray, metres: float) -> np.ndarray:
        known = np.isfinite(values)
        total, weight = (
            ndimage.gaussian_filter(one, metres / self.metres, mode="constant")
            for one in (np.nan_to_num(values), known.astype(np.float32))
        )
        return np.where(known, total / weight.clip(1e-6), np.nan)

    def polygons(
        self, labels: np.ndarray, within: shapely.Geometry
    ) -> list[tuple[int, shapely.Geometry]]:
        """Each stretch of one label but 0. Neighbours keep their common border."""
        found = [(int(n), shapely.geometry.shape(s)) for s, n in shapes(labels.astype(np.int32))]
        # Every pixel corner becomes a vertex, or neighbours would not count as sharing their edges.
        cover = shapely.transform(shapely.segmentize([shape for _, shape in found], 1), np.rint)
        simple = shapely.coverage_simplify(cover, 2, simplify_boundary=False)
        simple = shapely.transform(simple, lambda x, y: self.transform @ (x, y), interleaved=False)
        return [
            (label, part)
            for (label, _), shape in zip(found, simple, strict=True)
            if label
            for part in shapely.get_parts(polygons_of(polygons_of(shape) & within))
            if not part.is_empty
        ]


def canopy_of(
    item: StoredItem,
    shape: shapely.Geometry,
    filled: list[Feature],
    lakes: list[Feature],
    values: Values,
    settings: ZoneSettings,
) -> Canopy | None:
    """None if zones are unwanted, or the field is too large, too cloudy or mostly a lake."""
    if not settings.zones or item.span or item.grid.width * item.grid.height > LARGEST_FIELD:
        return None

    def on_grid(features: list[Feature]) -> list[shapely.Geometry]:
        own = (shapely.geometry.shape(one["geometry"]) for one in features)
        return [part for one in own if (part := projected(one, LONLAT, item.crs))]

    grid = item.fine_grid
    metre, water = grid.transform.a / item["pixel_m"], on_grid(lakes)
    outline = thinned(projected(shape, LONLAT, item.crs), MOST_VERTICES, metre)
    inner = _without_margin(outline, settings.zone_margin * metre)
    burnt = partial(rasterize, out_shape=grid.shape.yx, transform=grid.transform)
    own = burnt([(inner, 1), *((part, 0) for part in on_grid(filled) + water)]) > 0
    crop, deviation, flooded, index = _measured(item, values, settings.zone_index)
    crop, index = (np.where(own, one, np.nan) for one in (crop, index))
    if np.isfinite(crop + index).sum() < max(SHOWN * burnt([inner]).sum(), FEWEST_PIXELS):
        return None
    outline, inner = (polygons_of(one - shapely.union_all(water)) for one in (outline, inner))
    return Canopy(
        crop, deviation, flooded & own, index, grid.transform, outline, inner, item["pixel_m"]
    )


def zoning_index(item: StoredItem, name: str) -> Index:
    """One of the item's own, or else of the catalogue."""
    own = item["indices"].get(name)
    return Index(name, own["formula"], own["title"]) if own else Index.parse(name)


def _without_margin(outline: shapely.Geometry, margin: float) -> shapely.Geometry:
    """A narrow field makes do with a narrower margin."""
    narrower = (outline.buffer(-margin * share, CORNER_STEPS) for share in (1, 0.5, 0.25))
    return next((one for one in narrower if one.area > LEAST_INNER * outline.area), outline)


def _measured(item: StoredItem, values: Values, name: str) -> tuple[np.ndarray, ...]:
    """NDVI, its deviation, standing water and the index of this name, over the whole grid."""
    bands: dict[str, np.ndarray] = {}
    if "reflectance" in item.products:
        reflectance = values("reflectance")
        bands = dict(zip(item["settings"]["bands"], reflectance, strict=True))
        spreads = values("uncertainty")[[0, 3]] if "uncertainty" in item.products else None
        crop, water = _with_water(ndvi(to_counts(reflectance[:4]))[0], bands)
        deviation = ndvi_deviation(
            bands["red"], bands["nir"], *([USUAL_DEVIATION] * 2 if spreads is None else spreads)
        )
    else:
        crop = values("ndvi")[0]
        deviation, water = np.full_like(crop, USUAL_NDVI_DEVIATION), np.zeros(crop.shape, bool)
    if name == "ndvi":
        index = crop
    elif name in item.products:
        index = values(name)[0]
    else:  # an earlier result may lack its bands, and then gets no zones
        formula = zoning_index(item, name)
        index = formula.of(bands) if bands.keys() >= set(formula.bands) else crop * np.nan
    return crop, deviation, water, index


def _with_water(crop: np.ndarray, bands: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Clear water is too dark to have an NDVI, but unlike deep shade it surely has no crop."""
    red, nir = bands["red"].clip(0), bands["nir"].clip(0)
    water = (bands["green"] > nir) & (nir < BRIGHTEST_WATER) & (np.isnan(crop) | (crop < 0))
    if not water.any():
        return crop, water
    dark = ndimage.binary_propagation(water, mask=water | (np.isnan(crop) & np.isfinite(nir)))
    rough = np.where(water, 0, (nir - red).clip(0) / (nir + red).clip(1e-4))
    return np.where(dark & np.isnan(crop), rough, crop), water
