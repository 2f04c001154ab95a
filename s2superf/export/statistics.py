"""The statistics of a result, gathered while its slabs are written."""

import math
from collections import defaultdict
from typing import Any, Self

import numpy as np
import shapely
from rasterio.features import shapes

from s2superf.core.bands import SCALE
from s2superf.core.counts import ERROR_GAIN, Origin, from_counts
from s2superf.core.ndvi import BAND_ERROR, ndvi, ndvi_deviation
from s2superf.export.draft import LARGEST_FIELD, Draft
from s2superf.export.filled import FilledParts
from s2superf.export.rasters import Slab

STEP, REACH = 0.001, 8  # of asinh: even near 0, where most indices lie, and relative beyond
QUANTILES = {"p02": 0.02, "p10": 0.1, "median": 0.5, "p90": 0.9, "p98": 0.98}
DARKEST = 0.05  # red plus NIR
OF_NDVI = ("mean", "std", "p10", "median", "p90")


class Spread:
    """The distribution of an index."""

    def __init__(self) -> None:
        self.histogram, self.powers = np.zeros(1, int), np.zeros(2)  # small, while it is empty

    def add(self, values: np.ndarray) -> None:
        values = values[np.isfinite(values)]
        steps = np.rint((np.arcsinh(values).clip(-REACH, REACH) + REACH) / STEP).astype(np.intp)
        self.histogram = self.histogram + np.bincount(steps, minlength=round(2 * REACH / STEP) + 1)
        self.powers += values.sum(dtype=float), np.square(values, dtype=float).sum()

    def figures(self) -> dict[str, float | None]:
        if not (count := self.histogram.sum()):
            return dict.fromkeys(("mean", "std", *QUANTILES))
        steps = np.searchsorted(self.histogram.cumsum() / count, list(QUANTILES.values()))
        mean, square = self.powers / count
        figures = {"mean": mean, "std": math.sqrt(max(0, square - mean**2))}
        figures |= zip(QUANTILES, np.sinh(steps * STEP - REACH), strict=True)
        return {name: round(float(value), 4) for name, value in figures.items()}


class Statistics:
    def __init__(self, draft: Draft) -> None:
        self.filled, self.lakes = FilledParts(draft.time), list[shapely.Geometry]()
        self.is_field = math.prod(draft.grid.shape) <= LARGEST_FIELD  # else its lakes do not matter
        self.uncertain = "uncertainty" in draft.rasters
        self.converters = {index.name: draft.rasters[index.name].convert for index in draft.indices}
        self.spreads = {name: Spread() for name in ("ndvi", *self.converters)}
        self.sums: dict[str, float] = defaultdict(float)

    def __iadd__(self, other: Self) -> Self:
        """Take in those of another part."""
        self.filled += other.filled
        self.lakes += other.lakes
        for name, spread in other.spreads.items():
            self.spreads[name].histogram = self.spreads[name].histogram + spread.histogram
            self.spreads[name].powers += spread.powers
        for name, amount in other.sums.items():
            self.sums[name] += amount
        return self

    def add(self, slab: Slab) -> None:
        self.filled.add(slab)
        if self.is_field and (lakes := slab.layer("lakes", False)[0]).any():
            outlines = shapes(lakes, lakes > 0, transform=slab.grid.transform)
            self.lakes += [shapely.geometry.shape(outline) for outline, _ in outlines]
        cover, (origin, _, _, haze) = slab.cover, slab.layer("origin", False)
        clear = cover * (origin == Origin.OWN)
        # NDVI is not linear, so only means at one resolution compare with other Sentinel-2 series.
        ours, original = (ndvi(slab.layer(name, False))[0] for name in ("observed", "original"))
        telling = clear * np.isfinite(ours + original)
        amounts = {
            "all": cover,
            "data": cover * (origin > 0),
            "clear": clear,
            "filled": cover * (origin > Origin.OWN),
            "ndvi": telling,
            "haze": clear * haze * SCALE,
            "error": clear * slab.layer("error", False)[0] * SCALE / ERROR_GAIN,
            "mean": telling * ours,
            "original_mean": telling * original,
        }
        red, nir = from_counts(slab.layer("observed", False)[[0, 3]])
        veil = haze * SCALE
        amounts["air"] = telling * ndvi_deviation(red, nir, BAND_ERROR, BAND_ERROR)
        # A grey veil leaves the difference of the bands as it is, and adds to their sum.
        amounts["dulled"] = telling * ours * 2 * veil / (red + nir - 2 * veil).clip(DARKEST)
        if self.uncertain:
            spreads = slab.layer("red_nir_uncertainty", False) * np.float32(SCALE)
            amounts["pixel"] = telling * ndvi_deviation(red, nir, *spreads)
        for name, amount in amounts.items():
            self.sums[name] += float(np.nansum(amount))
        own = (origin == Origin.OWN).repeat(slab.zoom, 0).repeat(slab.zoom, 1)
        self.spreads["ndvi"].add(slab.ndvi[0][own])
        for name, convert in self.converters.items():
            self.spreads[name].add(convert(slab.layer("reflectance", True))[0][own])

    def properties(self) -> dict[str, Any]:
        """NDVI, the haze and the error count only pixels that show the overpass itself."""

        def ratio(name: str, to: str, digits: int = 4) -> float | None:
            return round(self.sums[name] / self.sums[to], digits) if self.sums[to] else None

        indices = {name: spread.figures() for name, spread in self.spreads.items()}
        sharp = indices.pop("ndvi")
        means = {name: ratio(name, "ndvi") for name in ("mean", "original_mean")}
        means |= {f"sharp_{name}": sharp[name] for name in OF_NDVI}
        errors = {"air": ratio("air", "ndvi", 3), "haze": ratio("dulled", "ndvi", 3)}
        errors["pixel"] = ratio("pixel", "ndvi", 3) if self.uncertain else None
        return {
            **{
                f"{name}_share": ratio(name, "all") or 0.0
                for name in ("data", "clear", "filled", "ndvi")
            },
            "error_at_10m": ratio("error", "clear", 5),
            "haze": ratio("haze", "clear", 3),
            "ndvi": None if None in means.values() else means,
            "ndvi_error": None if None in means.values() else errors,
            "indices": indices,
            "filled": self.filled.sources(),
        }
