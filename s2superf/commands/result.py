"""What a run returns."""

import dataclasses
import datetime as dt
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from s2superf.core.errors import PARTIAL_SUCCESS, UsageError

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Item:
    """One field on one date."""

    id: str
    field: str
    date: dt.date
    assets: dict[str, str]  # each raster's path or URL
    time: dt.datetime  # of the overpass shown, in UTC
    filled_share: float  # of the field, which shows another overpass instead


@dataclass
class Result:
    output: str
    period: tuple[dt.date, dt.date]
    items: list[Item] = dataclasses.field(default_factory=list)
    failures: dict[str, str] = dataclasses.field(default_factory=dict)  # by field name
    up_to_date: bool = False  # no new scene called for a new result
    device: str | None = None
    tiles_solved: int = 0
    tiles_reused: int = 0
    seconds: dict[str, float] = dataclasses.field(default_factory=dict)  # by stage

    @property
    def exit_code(self) -> int:
        return PARTIAL_SUCCESS if self.failures else 0

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] = round(self.seconds.get(stage, 0) + time.perf_counter() - started, 2)

    def summary(self) -> dict[str, Any]:
        return {"exit_code": self.exit_code, **dataclasses.asdict(self)}

    def open(self, field: str | None = None, product: str = "reflectance") -> "xr.Dataset":
        """A lazy, georeferenced Dataset with one (time, y, x) variable per band; NaN is no data."""
        import rioxarray
        import xarray as xr

        items = [item for item in self.items if field in (None, item.field)]
        if len({item.field for item in items}) != 1 or product not in items[0].assets:
            fields = ", ".join(list(dict.fromkeys(item.field for item in self.items))[:20])
            raise UsageError(f"name one field ({fields}) and a product that was written")
        dates = []
        for item in items:
            chunks = {"band": 1, "y": 2048, "x": 2048}
            bands = rioxarray.open_rasterio(
                item.assets[product], chunks=chunks, mask_and_scale=True
            )
            assert isinstance(bands, xr.DataArray)
            names = bands.attrs["long_name"]
            bands = bands.assign_coords(band=[names] if isinstance(names, str) else list(names))
            dates.append(bands.drop_attrs(deep=False).astype("float32").to_dataset("band"))
        times = xr.DataArray([item.time.replace(tzinfo=None) for item in items], dims="time")
        return xr.concat(
            dates, times.rename("time"), data_vars="all", coords="minimal", compat="override"
        )
