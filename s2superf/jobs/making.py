"""Make the results that a run wants: solve their tiles into checkpoints, then write them."""

import logging
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import rasterio
from dask.system import CPU_COUNT
from rasterio.errors import NotGeoreferencedWarning

from s2superf.jobs.history import mark_digests
from s2superf.jobs.prepare import Survey, tracked
from s2superf.jobs.records import item_record, scenes_read
from s2superf.mosaic.checkpoints import Checkpoints, fingerprint, is_intact, write_whole
from s2superf.mosaic.fanout import FanOut
from s2superf.mosaic.plan import Plan, Tile
from s2superf.mosaic.stitch import Mosaic, layer_reader
from s2superf.mosaic.tasks import Order
from s2superf.publish.folder import Draft, publish
from s2superf.publish.items import Entry, percent
from s2superf.publish.store import Store
from s2superf.settings import Settings

log = logging.getLogger(__name__)

WRITERS = 4  # results written at once; each holds a few hundred MB
LISTED = 10  # results whose filled parts the log describes
GDAL_OPTIONS = {
    "GDAL_CACHEMAX": 256 << 20,
    "GDAL_PAM_ENABLED": "NO",
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "COG_TMP_COMPRESSION": "NONE",
}


class Wanted(NamedTuple):
    """One field on one date."""

    id: str
    field: int
    overpass: int
    survey: Survey
    origin: dict[str, Any]  # what the item records of its run


class Maker:
    def __init__(
        self,
        plan: Plan,
        settings: Settings,
        checkpoints: Checkpoints,
        wanted: list[Wanted],
        progress: TextIO | None,
    ) -> None:
        self.plan, self.settings, self.wanted, self.progress = plan, settings, wanted, progress
        self.staging = checkpoints.folder / "staging"
        self.marks = mark_digests(plan)
        overpasses: dict[Tile, set[int]] = {tile: set() for tile in plan.tiles}
        for result in wanted:
            for tile in plan.tiles_of[result.field]:
                overpasses[tile].add(result.overpass)
        self.paths: dict[Tile, dict[int, Path]] = {}  # by overpass
        for tile in filter(overpasses.get, plan.tiles):
            inputs = self._inputs(tile)
            self.paths[tile] = {
                index: checkpoints.path(inputs, plan.overpasses[index].time)
                for index in sorted(overpasses[tile])
            }

    def solve(self, fanout: FanOut) -> tuple[int, int]:
        """The numbers of tiles solved, and taken from checkpoints."""
        missing = {
            tile: lacking
            for tile, paths in self.paths.items()
            if (lacking := [index for index, path in paths.items() if not is_intact(path)])
        }
        for tile, contents in tracked(
            fanout.solve(missing), len(missing), "Solving", self.progress
        ):
            for index, content in contents.items():
                write_whole(self.paths[tile][index], content)
        return len(missing), len(self.paths) - len(missing)

    def write(self, store: Store) -> list[Entry]:
        at_once, read_layer = max(1, min(CPU_COUNT, WRITERS, len(self.wanted))), layer_reader()

        def write_one(result: Wanted) -> Entry:
            plan, index = self.plan, result.field
            own = {tile: self.paths[tile][result.overpass] for tile in plan.tiles_of[index]}
            coverage = {epsg: plan.zones.coverage[epsg] for epsg in plan.parts[index]}
            record = item_record(
                plan, index, result.survey, result.overpass, list(own.values()), self.settings
            )
            series = list(scenes_read(plan.tiles_of[index]))
            tile_of = {path: tile for tile, path in own.items()}

            def read_own(checkpoint: Path, layer: str) -> np.ndarray:
                pixels = read_layer(checkpoint, layer)
                if layer != "masks":
                    return pixels
                # A tile that serves several fields may hold more overpasses than this one has.
                return pixels[np.isin(plan.series_of(tile_of[checkpoint]), series)]

            draft = Draft(
                result.id,
                plan.fields[index],
                plan.overpasses[result.overpass].time,
                Mosaic(own, coverage, self.settings.scale, read_own),
                result.survey.thumbnails,
                record | result.origin,
            )
            with rasterio.Env(**GDAL_OPTIONS):
                entry = publish(draft, self.settings, store, self.staging, CPU_COUNT // at_once)
            _warn_of_gaps(entry, self.settings)
            return entry

        # Neighbours in turn, while the tiles that they share are still in memory.
        ordered = sorted(
            self.wanted, key=lambda r: (r.overpass, self.plan.tiles_of[r.field][0].extent.core)
        )
        pool = ThreadPoolExecutor(at_once)
        # rasterio silences this warning itself, but not safely from several threads.
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            try:
                entries = list(
                    tracked(pool.map(write_one, ordered), len(ordered), "Writing", self.progress)
                )
            finally:
                pool.shutdown(cancel_futures=True)
                shutil.rmtree(self.staging, ignore_errors=True)
        _describe_filling(entries)
        return entries

    def _inputs(self, tile: Tile) -> str:
        """A hash of all that the tile's pixels depend on, except the date shown."""
        scenes = [scene for own in scenes_read([tile]).values() for scene in own]
        sources = [(scene.identity, scene.assets["red"].offset, scene.mask) for scene in scenes]
        order = Order.of(self.settings)
        series = [self.plan.overpasses[index].time for index in self.plan.series_of(tile)]
        masking = self.settings.cloud_mask, self.settings.skip_unreadable, self.marks
        return fingerprint(tile.epsg, tile.extent, sources, series, order, masking)


def _describe_filling(entries: list[Entry]) -> None:
    filled = sorted((e for e in entries if e["filled"]), key=lambda e: -e["filled_share"])
    for entry in filled[:LISTED]:
        log.info(f"Filled in {entry.id}: {entry.filling}")
    if len(filled) > LISTED:
        log.info(f"{len(filled) - LISTED} more results have less filled in; ndvi.csv lists all")


def _warn_of_gaps(entry: Entry, settings: Settings) -> None:
    empty = 1 - entry["data_share"]
    if empty > 0 and settings.cloudy_parts == "empty":
        log.info(f"{percent(empty)} of {entry.id} is not seen on that overpass, and left empty")
    elif empty > 0.01:
        log.warning(f"{empty:.0%} of {entry.id} was never seen clear, and is empty")
    if unreadable := entry["unreadable_scenes"]:
        log.warning(f"Left out of {entry.id} as unreadable: {', '.join(unreadable)}")
