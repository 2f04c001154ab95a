"""Write results into the work folder, from where the client moves each into the output."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from s2superf.core.errors import DiskFullError, S2SuperFError, TransientError, as_failure
from s2superf.export.companions import companions
from s2superf.export.draft import Draft, Part
from s2superf.export.items import Provenance, StoredItem
from s2superf.export.rasters import to_cog, write_rasters
from s2superf.export.statistics import Statistics
from s2superf.export.stitch import Stitcher, on_dates
from s2superf.export.zoning import advice_for
from s2superf.farm.canopy import Zoning
from s2superf.report.sheets import Sheets
from s2superf.store.work import Arrays, Work

GDAL_OPTIONS = {
    "GDAL_CACHEMAX": 32 << 20,
    "GDAL_PAM_ENABLED": "NO",
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "COG_TMP_COMPRESSION": "NONE",
}
TILES_IN_MEMORY = 9  # files of layers, which the next slab or field will mostly want again


class Ending(NamedTuple):
    provenance: Provenance
    thumbnails: tuple[str, str]  # a file in the work folder, and an array in it
    zoning: Zoning
    statistics: Statistics | None = None  # of the parts that other steps wrote


class Step(NamedTuple):
    """A small result is one step. A large one has many that write, and then one that ends it."""

    draft: Draft
    part: Part | None = None
    products: tuple[str, ...] = ()
    measuring: bool = False
    ending: Ending | None = None


class Staged(NamedTuple):
    entry: StoredItem
    files: list[str]  # the item comes last


Outcome = Staged | Statistics | S2SuperFError | None


def publish(steps: list[Step], work: Work) -> list[Outcome]:
    """A result that fails ends no other."""
    load = lru_cache(TILES_IN_MEMORY)(work.load)
    outcomes: list[Outcome] = []
    for step in steps:
        try:
            with _writing(step.draft.id):
                outcomes.append(_perform(step, Stitcher(step.draft.mosaic, load), work))
        except DiskFullError:
            raise
        except Exception as error:
            outcomes.append(as_failure(error))
    return outcomes


def _perform(step: Step, stitcher: Stitcher, work: Work) -> Outcome:
    draft = step.draft
    statistics, previews = _write_part(step, step.part, stitcher, work) if step.part else (None, {})
    if not step.ending:
        if step.part and statistics:  # previews are pixels, so they do not go through the client
            work.save(_previews_file(draft, step.part), previews)
        return statistics
    provenance, (file, key), zoning, others = step.ending
    statistics = statistics or others
    assert statistics
    for part in [] if step.part else draft.parts:
        own = work.load(_previews_file(draft, part))
        previews |= {name: np.maximum(own[name], previews.get(name, 0)) for name in own}
    pictures = stitcher.load(file)
    thumbnails = on_dates(pictures[key], pictures["times"], draft.mosaic.times)
    advice = advice_for(draft, stitcher, zoning)
    entry, files = companions(draft, provenance, statistics, advice, previews, thumbnails)
    for name, content in files.items():
        _stage(draft, work, name, content)
    rasters = [draft.file(product, part) for product in draft.bands for part in draft.parts]
    return Staged(entry, [*rasters, *(sheet["file"] for sheet in statistics.sheets), *files])


def _previews_file(draft: Draft, part: Part) -> str:
    return f"{draft.staging}.{part.top}-{part.left}.npz"


def _stage(draft: Draft, work: Work, name: str, content: bytes) -> None:
    work.files.write(work.path(f"{draft.staging}/{name}"), content)


def _write_part(
    step: Step, part: Part, stitcher: Stitcher, work: Work
) -> tuple[Statistics | None, Arrays]:
    """Returns its statistics and previews, if measured. Finished rasters are not written again."""
    draft = step.draft
    names = {product: f"{draft.staging}/{draft.file(product, part)}" for product in step.products}
    names = {product: name for product, name in names.items() if not work.has(name)}
    if not (names or step.measuring):
        return None, {}
    statistics, sheets = Statistics(draft), Sheets(draft, part, partial(_stage, draft, work))
    with work.files.scratch(work.folder) as folder:
        grid, plain = draft.grid_of(part), {name: folder / f"{name}.partial" for name in names}
        observers = [statistics.add, sheets.add] if step.measuring else []
        write_rasters(stitcher, grid, draft.outline, plain, draft.rasters, draft.tags, observers)
        for product, name in names.items():
            cog = folder / f"{product}.tif"
            to_cog(plain[product], cog, draft.rasters[product], stitcher.scale * max(grid.shape))
            work.files.put(cog, work.path(name))
    sheets.finish()
    statistics.sheets = sheets.listed
    return statistics if step.measuring else None, sheets.previews


@contextmanager
def _writing(result: str) -> Iterator[None]:
    """GDAL does not say why a write failed."""
    try:
        with (
            rasterio.Env(**GDAL_OPTIONS),
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        ):
            yield
    except (RasterioError, CPLE_BaseError) as error:
        raise TransientError(
            f"cannot write the rasters of {result} ({error.__cause__ or error}); "
            "check the disk space, then run the same command to resume"
        ) from None
