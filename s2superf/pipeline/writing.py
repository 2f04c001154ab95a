"""One step in the writing of a result: its rasters, its map, and at last its item."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, Self

import numpy as np
import rasterio

from s2superf.core.errors import DiskFullError, S2SuperFError, TransientError, as_failure
from s2superf.core.fingerprint import digest, fingerprint
from s2superf.core.gdal import GDAL_ERRORS, unplaced_quietly
from s2superf.core.geometry import LONLAT, feature, projected
from s2superf.core.products import OF_FIT, RASTERS
from s2superf.export.draft import Draft, Part
from s2superf.export.items import Stamp, StoredItem, new_item, stamp_of
from s2superf.export.losses import LOSSES, loss_table
from s2superf.export.rasters import Slab, to_cog, write_rasters
from s2superf.export.statistics import Statistics
from s2superf.export.stitch import Stitcher
from s2superf.pipeline.companions import companions
from s2superf.report.sheets import Sheets
from s2superf.store.files import json_bytes, read_json
from s2superf.store.work import Arrays, Work

TILES_IN_MEMORY = 9  # files of layers, which the next slab or field will mostly want again
GDAL_OPTIONS = {
    "GDAL_CACHEMAX": 32 << 20,
    "GDAL_PAM_ENABLED": "NO",
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "COG_TMP_COMPRESSION": "NONE",
}


@dataclass
class Written:
    """What some steps have done of one result."""

    statistics: Statistics
    stamps: dict[str, Stamp] = field(default_factory=dict)  # of its files, by name
    sheets: list[dict[str, Any]] = field(default_factory=list)  # of the report's map

    def __iadd__(self, other: Self) -> Self:
        self.statistics += other.statistics
        self.stamps |= other.stamps
        self.sheets += other.sheets
        return self


class Step(NamedTuple):
    """A small result is one step. A large one has many that write, and then one that finishes."""

    draft: Draft
    staging: str  # where it is put together, within the work folder
    part: Part | None = None
    products: tuple[str, ...] = ()
    measuring: bool = False
    finishing: bool = False
    before: Written | None = None  # by the other steps


Outcome = Written | StoredItem | S2SuperFError


def perform_steps(steps: list[Step], work: Work) -> list[Outcome]:
    """A result that fails ends no other."""
    load = lru_cache(TILES_IN_MEMORY)(work.load)
    outcomes: list[Outcome] = []
    for step in steps:
        try:
            with _writing(step.draft.id):
                stitcher = Stitcher(step.draft.mosaic, load)
                written, previews = _write(step, stitcher, work)
                finished = step.finishing and _finish(step, written, previews, stitcher, work)
                outcomes.append(finished or written)
        except DiskFullError:
            raise
        except Exception as error:
            outcomes.append(as_failure(error))
    return outcomes


def _write(step: Step, stitcher: Stitcher, work: Work) -> tuple[Written, Arrays]:
    """Also returns the previews. They are pixels, so between steps they go through the store."""
    draft, part = step.draft, step.part
    written, previews = step.before or Written(Statistics(draft)), Arrays()
    if part is None:
        for own in (work.load(f"{step.staging}.{p.top}-{p.left}.npz") for p in draft.parts):
            previews |= {name: np.maximum(own[name], previews.get(name, 0)) for name in own}
        return written, previews

    def path(name: str) -> str:
        return work.path(f"{step.staging}/{name}")

    def stage(name: str, content: bytes) -> None:
        work.files.write(path(name), content)
        written.stamps[name] = stamp_of(content)

    # A large result's rasters are not written again, if they are as an earlier attempt left them.
    receipt = work.path(f"{fingerprint(step.staging, part, step.products)}.json")
    earlier = {} if step.finishing else read_json(work.files, receipt)
    written.stamps = {
        name: s for name, s in earlier.items() if work.files.digest(path(name)) == s[1]
    }
    products = [name for name in step.products if draft.file(name, part) not in written.stamps]
    sheets, grid = Sheets(draft, part, stage), draft.grid_of(part)
    with work.files.scratch(work.folder) as folder:
        plain = {name: folder / f"{name}.partial" for name in products}
        observers = [written.statistics.add, sheets.add] * step.measuring
        if observers or plain:
            write_rasters(
                stitcher, grid, draft.outline, plain, draft.rasters, draft.tags, observers
            )
        for product in products:
            cog, name = folder / f"{product}.tif", draft.file(product, part)
            to_cog(plain[product], cog, draft.rasters[product], stitcher.zoom * max(grid.shape))
            with cog.open("rb") as file:
                written.stamps[name] = cog.stat().st_size, digest(file)
            work.files.put(cog, path(name))
    sheets.finish()
    written.sheets = sheets.listed
    if not step.finishing:
        work.files.write(receipt, json_bytes(written.stamps))
        if step.measuring:
            work.save(f"{step.staging}.{part.top}-{part.left}.npz", sheets.previews)
    return written, sheets.previews


def _finish(
    step: Step, written: Written, previews: Arrays, stitcher: Stitcher, work: Work
) -> StoredItem:
    draft, statistics = step.draft, written.statistics
    slab = cache(partial(Slab, stitcher, draft.grid, draft.outline))

    def values(product: str) -> np.ndarray:
        raster = draft.rasters.get(product) or RASTERS[product]
        return raster.values(slab().layer(raster.layer, True))

    crs = str(draft.grid.crs)
    item = new_item(draft, statistics.properties(), written.stamps)
    details = {"sheets": written.sheets, "filled": statistics.filled.features(draft.outline, crs)}
    lakes = [feature(projected(lake, crs, LONLAT), {}) for lake in statistics.lakes]
    item, files = companions(draft, item, details, lakes, previews, stitcher.load, values)
    if draft.rasters.keys() >= set(OF_FIT):
        files[LOSSES] = loss_table(stitcher.losses())
        item = item.with_files({LOSSES: files[LOSSES]})
    content = json_bytes(item.document)
    for name, own in (files | {item.file: content}).items():
        if own:
            work.files.write(work.path(f"{step.staging}/{name}"), own)
    return StoredItem(json.loads(content))


@contextmanager
def _writing(result: str) -> Iterator[None]:
    """GDAL does not say why a write failed."""
    try:
        with (
            rasterio.Env(**GDAL_OPTIONS),
            unplaced_quietly(),
        ):
            yield
    except GDAL_ERRORS as error:
        raise TransientError(
            f"cannot write the rasters of {result} ({error.__cause__ or error}); "
            "check the disk space, then run the same command to resume"
        ) from None
