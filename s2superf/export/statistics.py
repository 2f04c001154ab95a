"""The statistics of a result, gathered while its slabs are written."""

import math
from typing import Any, Self

import numpy as np

from s2superf.core.bands import SCALE
from s2superf.core.counts import ERROR_GAIN, Origin
from s2superf.core.ndvi import ndvi
from s2superf.export.draft import Draft
from s2superf.export.filled import FilledParts
from s2superf.export.rasters import Slab
from s2superf.export.spread import Spread

NDVI_STEP = 0.001


class Statistics:
    def __init__(self, draft: Draft) -> None:
        self.filled = FilledParts(draft.time)
        self.spreads = {index.name: Spread() for index in draft.indices}
        self.converters = {name: draft.rasters[name].convert for name in self.spreads}
        self.sheets: list[dict[str, Any]] = []  # of the report's map
        self.histogram = np.zeros(round(2 / NDVI_STEP) + 1, np.int64)
        self.pixels = self.with_data = self.clear = self.with_ndvi = 0.0
        self.error = self.haze = self.our_ndvi = self.original_ndvi = 0.0

    def __iadd__(self, other: Self) -> Self:
        """Take in those of another part."""
        for name, value in vars(other).items():
            if not isinstance(value, dict):
                vars(self)[name] += value
        for name, spread in other.spreads.items():
            self.spreads[name] += spread
        return self

    def add(self, slab: Slab) -> None:
        self.filled.add(slab)
        cover, (origin, _, _, haze) = slab.cover, slab.layer("origin", False)
        clear = cover * (origin == Origin.OWN)
        self.pixels += cover.sum()
        self.with_data += (cover * (origin > 0)).sum()
        self.clear += clear.sum()
        self.haze += (clear * haze).sum() * SCALE
        self.error += (clear * slab.layer("error", False)[0]).sum() * SCALE / ERROR_GAIN
        # NDVI is not linear, so only means at one resolution compare with other Sentinel-2 series.
        ours, original = (ndvi(slab.layer(name, False))[0] for name in ("observed", "original"))
        telling = clear * np.isfinite(ours + original)
        self.with_ndvi += telling.sum()
        self.our_ndvi += np.nansum(telling * ours)
        self.original_ndvi += np.nansum(telling * original)
        own = (origin == Origin.OWN).repeat(slab.scale, 0).repeat(slab.scale, 1)
        values = slab.ndvi[0][own]
        steps = np.rint((values[np.isfinite(values)] + 1) / NDVI_STEP).astype(np.intp)
        self.histogram += np.bincount(steps, minlength=len(self.histogram))
        for name, convert in self.converters.items():
            self.spreads[name].add(convert(slab.layer("reflectance", True))[0][own])

    def properties(self) -> dict[str, Any]:
        """NDVI, the haze and the error count only pixels that show the overpass itself."""
        amounts = {
            "data_share": self.with_data,
            "clear_share": self.clear,
            "filled_share": self.with_data - self.clear,
            "ndvi_share": self.with_ndvi,
        }
        figures: dict[str, Any] = {
            **{name: round(amount / max(self.pixels, 1e-9), 4) for name, amount in amounts.items()},
            "error_at_10m": round(self.error / self.clear, 5) if self.clear else None,
            "haze": round(self.haze / self.clear, 3) if self.clear else None,
            "ndvi": None,
            "indices": {name: spread.figures() for name, spread in self.spreads.items()},
            "filled": self.filled.sources(),
        }
        if self.with_ndvi and self.histogram.any():
            values = np.linspace(-1, 1, len(self.histogram))
            shares = self.histogram / self.histogram.sum()
            mean = values @ shares
            low, median, high = values[np.searchsorted(shares.cumsum(), [0.1, 0.5, 0.9])]
            statistics = {
                "mean": self.our_ndvi / self.with_ndvi,
                "original_mean": self.original_ndvi / self.with_ndvi,
                "sharp_mean": mean,
                "sharp_std": math.sqrt((values - mean) ** 2 @ shares),
                "sharp_p10": low,
                "sharp_median": median,
                "sharp_p90": high,
            }
            figures["ndvi"] = {name: round(float(value), 4) for name, value in statistics.items()}
        return figures
