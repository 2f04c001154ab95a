"""What a run returns."""

import dataclasses
import datetime as dt
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pystac

from s2superf.core.errors import PARTIAL_SUCCESS, UsageError
from s2superf.export.items import StoredItem
from s2superf.store.files import read_json
from s2superf.store.opening import open_store

if TYPE_CHECKING:
    import xarray as xr

CHUNKS: dict[str, Any] = {"y": 2048, "x": 2048}


@dataclass(frozen=True)
class Item:
    """One field on one date, or its composite."""

    id: str
    field: str
    date: dt.date  # of a composite, the last
    assets: dict[str, str]  # each raster's path or URL
    time: dt.datetime  # of the overpass shown, in UTC
    filled_share: float  # of the field, which shows another overpass instead
    start: dt.date | None = None  # a composite's first date

    @classmethod
    def of(cls, stored: StoredItem, output: str) -> "Item":
        assets = {product: f"{output}/{stored.path(product)}" for product in stored.products}
        share, start = stored["filled_share"], stored.span[0] if stored.span else None
        return cls(stored.id, stored["field"], stored.date, assets, stored.time, share, start)


@dataclass
class Result:
    output: str
    period: tuple[dt.date, dt.date]
    items: list[Item] = dataclasses.field(default_factory=list)
    failures: dict[str, str] = dataclasses.field(default_factory=dict)  # by field name
    up_to_date: bool = False  # no result was made or altered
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
        import odc.stac
        import rioxarray  # noqa: F401  (adds the .rio accessor)
        import xarray as xr

        items = [item for item in self.items if field in (None, item.field)]
        if len({item.field for item in items}) != 1 or product not in items[0].assets:
            fields = ", ".join(list(dict.fromkeys(item.field for item in self.items))[:20])
            raise UsageError(f"name one field ({fields}) and a product that was written")
        store, paths = open_store(self.output), [f"{item.id}/{item.id}.json" for item in items]
        found = [pystac.Item.from_dict(read_json(store, p), f"{self.output}/{p}") for p in paths]
        for item in found:
            item.datetime = item.datetime or item.common_metadata.end_datetime
        found.sort(key=lambda item: str(item.datetime))
        bands = [item.assets[product].extra_fields["raster:bands"] for item in found]
        names = {f"{product}.{n}": band["name"] for n, band in enumerate(bands[0], 1)}
        for item in found:
            item.assets[product].media_type = pystac.MediaType.GEOTIFF  # or a VRT is passed over
        # It puts all dates on one grid, which is not each one's own after a field was redrawn.
        counts = odc.stac.load(found, list(names), dtype="float32", nodata=math.nan, chunks=CHUNKS)
        scale, offset = (
            xr.DataArray([own[0][key] for own in bands], dims="time").astype("float32")
            for key in ("scale", "offset")
        )
        axes = dict(zip(counts.odc.geobox.dimensions, "yx", strict=True))
        return (counts * scale + offset).drop_attrs(deep=False).rename(names | axes)
