"""The parts of a result that do not show its own overpass: how much, from when, and where."""

import datetime as dt
from collections import defaultdict
from typing import Any, Self

import numpy as np
import shapely
from rasterio.features import shapes

from s2superf.core.counts import Origin, time_of
from s2superf.core.geometry import LONLAT, Feature, feature, polygons_of, projected
from s2superf.export.rasters import Slab

DAY = 24 * 60  # minutes


class FilledParts:
    """Gathered while a result's slabs are written."""

    def __init__(self, shown: dt.datetime) -> None:
        self.shown, self.pixels = shown, 0.0
        # By the minute since 1970 that they come from, which is 0 for the surroundings.
        self.amounts: dict[int, float] = defaultdict(float)
        self.outlines: dict[int, list[shapely.Geometry]] = defaultdict(list)

    def __iadd__(self, other: Self) -> Self:
        self.pixels += other.pixels
        for stamp, amount in other.amounts.items():
            self.amounts[stamp] += amount
            self.outlines[stamp] += other.outlines[stamp]
        return self

    def add(self, slab: Slab) -> None:
        origin, day, minute, _ = slab.layer("origin", False)
        cover, filled = slab.cover, origin > Origin.OWN
        self.pixels += cover.sum()
        if not filled.any():
            return
        source = day.astype(np.int32) * DAY + minute
        for stamp in np.unique(source[filled]).tolist():
            self.amounts[stamp] += cover[filled & (source == stamp)].sum()
        for shape, stamp in shapes(source, filled, transform=slab.grid.transform):
            self.outlines[int(stamp)].append(shapely.geometry.shape(shape))

    def sources(self) -> list[dict[str, Any]]:
        """The largest first."""
        return [
            self._source(stamp) for stamp in sorted(self.amounts, key=self.amounts.__getitem__)
        ][::-1]

    def features(self, outline: shapely.Geometry, crs: str) -> list[Feature]:
        """One feature per source, within the field's `outline`, which is in `crs`."""
        areas = (
            (stamp, polygons_of(shapely.union_all(parts) & outline))
            for stamp, parts in sorted(self.outlines.items())
        )
        return [feature(projected(area, crs, LONLAT), self._source(stamp)) for stamp, area in areas]

    def _source(self, stamp: int) -> dict[str, Any]:
        time = time_of(*divmod(stamp, DAY)) if stamp else None
        return {
            "from": time and f"{time:%Y-%m-%dT%H:%M:%SZ}",
            "days": time and round((time - self.shown) / dt.timedelta(days=1)),
            "share": round(self.amounts[stamp] / self.pixels, 6),
        }
