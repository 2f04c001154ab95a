"""Scenes from arrays that are already in memory."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from s2superf.core.bands import OFFSET, SCALE
from s2superf.core.grid import PIXEL, Box
from s2superf.sources.download import Downloads
from s2superf.sources.regrid import without_nodata
from s2superf.sources.scenes import Asset, Period, Scene


@dataclass(frozen=True, eq=False)
class ArrayBand:
    numbers: np.ndarray  # (row, column) over `box`, at 10 m whatever the band
    box: Box
    identity: str = ""

    def read(self, grid: GeoBox, resampling: str, downloads: Downloads) -> np.ndarray:
        wanted, step = Box.around(tuple(grid.boundingbox)), round(grid.transform.a / PIXEL)
        result, common = np.zeros(wanted.shape, self.numbers.dtype), wanted & self.box
        result[common.within(wanted)] = self.numbers[common.within(self.box)]
        # The pixels of a coarser band repeat, and at an odd edge only some of a cell are there.
        return without_nodata(result.reshape(grid.height, step, grid.width, step).max((1, 3)), 0)


@dataclass(frozen=True)
class ArraySource:
    """A scene's id is its position in `times`."""

    bands: Mapping[str, np.ndarray]  # (time, row, column) counts, or classes for "scl"
    times: Sequence[dt.datetime]
    box: Box
    epsg: int
    more_dates: str = "load a longer period"

    def contents(self) -> None:
        """Its caller knows the area and the period."""

    def scenes(self, shapes: list[shapely.Geometry], period: Period) -> list[Scene]:
        extent = self.box.snapped(2)
        return [
            Scene(
                id=str(position),
                time=time,
                epsg=self.epsg,
                grid=extent.geobox(self.epsg),
                footprint=extent.outline,
                assets={
                    name: Asset(ArrayBand(numbers[position], self.box), SCALE, OFFSET)
                    for name, numbers in self.bands.items()
                },
                mask="scl" if "scl" in self.bands else "none",
            )
            for position, time in enumerate(self.times)
            if period[0] <= time.date() <= period[1]
        ]
