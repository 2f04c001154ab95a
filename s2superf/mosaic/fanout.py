"""Feed a plan's tiles through the cluster, reading each chunk once."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import shapely
from distributed import Future

from s2superf.aoi.marks import painted
from s2superf.burst.stack import Burst, cut_piece, stack_pieces
from s2superf.burst.survey import Look, look_at
from s2superf.catalog.pixels import read_window
from s2superf.mosaic.cluster import Cluster
from s2superf.mosaic.plan import Chunk, Plan, Tile
from s2superf.mosaic.tasks import Order, solve_tiles
from s2superf.settings import Settings
from s2superf.sky import Sky
from s2superf.solve.batching import batch_size


class FanOut:
    def __init__(self, cluster: Cluster, plan: Plan, settings: Settings) -> None:
        self.cluster, self.plan, self.settings = cluster, plan, settings
        self._chunks: dict[Chunk, Future] = {}
        self._users = Counter(chunk for tile in plan.tiles for chunk in tile.reads)
        self._bursts: dict[Tile, Future] = {}
        self._consumed: set[Tile] = set()

    def sample(self, fields: list[int], most: int) -> list[Tile]:
        """Up to `most` tiles of each field, spread evenly."""
        chosen = {
            tiles[position]
            for tiles in (self.plan.tiles_of[index] for index in fields)
            for position in np.linspace(0, len(tiles) - 1, min(len(tiles), most)).astype(int)
        }
        return [tile for tile in self.plan.tiles if tile in chosen]

    def survey(self, tiles: list[Tile]) -> Iterator[tuple[Tile, dict[int, Look]]]:
        """The bursts stay on the workers, to be solved later."""

        def look(tile: Tile) -> Future:
            core = tile.extent.core
            shapes = {
                index: shapely.clip_by_rect(self.plan.parts[index][tile.epsg], *core.outline.bounds)
                for index in tile.fields
            }
            shapes = {index: shape for index, shape in shapes.items() if not shape.is_empty}
            return self.cluster.submit(
                partial(look_at, epsg=tile.epsg, core=core, shapes=shapes), self.burst(tile)
            )

        return self.cluster.stream((tile, look(tile)) for tile in tiles)

    def solve(self, shown: dict[Tile, list[int]]) -> Iterator[tuple[Tile, dict[int, bytes]]]:
        """Each tile's checkpoint bytes for the given overpasses, in any order."""
        for tile in self.plan.tiles:
            if tile not in shown:
                self._release(tile)

        def solving(batch: list[Tile]) -> Future:
            task = partial(
                solve_tiles,
                kept=[tile.extent.kept for tile in batch],
                shown=[list(map(self.plan.series_of(tile).index, shown[tile])) for tile in batch],
                order=Order.of(self.settings),
                device=self.cluster.device,
            )
            future = self.cluster.submit(task, [self.burst(tile) for tile in batch], solves=True)
            for tile in batch:
                self._release(tile)
            return future

        tasks = ((batch, solving(batch)) for batch in self._batches(list(shown)))
        for batch, results in self.cluster.stream(tasks):
            for tile, contents in zip(batch, results, strict=True):
                yield tile, dict(zip(shown[tile], contents, strict=True))

    def apply(self, tasks: Mapping[Tile, Callable[[Burst], Any]]) -> Iterator[tuple[Tile, Any]]:
        """Run another solving task on each tile's burst."""
        return self.cluster.stream(
            (tile, self.cluster.submit(task, self.burst(tile), solves=True))
            for tile, task in tasks.items()
        )

    def burst(self, tile: Tile) -> Future:
        if tile not in self._bursts:
            series = self.plan.series_of(tile)
            # Cut where the chunk lies, so that only the piece travels between workers.
            pieces = [
                self.cluster.submit(
                    partial(
                        cut_piece,
                        chunk_box=chunk.box.moved(chunk.granule.rows_to(tile.epsg), 0),
                        granule=chunk.granule.box_in(tile.epsg),
                        wanted=tile.extent.context,
                        places={index: series.index(index) for index in overpasses},
                    ),
                    self._chunk(chunk),
                )
                for chunk, overpasses in tile.reads.items()
            ]
            stack = partial(
                stack_pieces,
                context=tile.extent.context,
                window=tile.extent.window,
                dates=tuple(self.plan.overpasses[index].time for index in series),
                orbits=tuple(self.plan.overpasses[index].orbit for index in series),
                band_count=len(self.settings.bands),
                find_clouds=self.settings.cloud_mask != "none",
                marks={
                    position: painted(marks, tile.extent.context.geobox(tile.epsg))
                    for position, index in enumerate(series)
                    if (marks := self.plan.marks_of.get(index))
                },
            )
            self._bursts[tile] = self.cluster.submit(stack, pieces)
            self._done_with_chunks(tile)
        return self._bursts[tile]

    def _chunk(self, chunk: Chunk) -> Future:
        if chunk not in self._chunks:
            read = partial(
                read_window,
                chunk.box.geobox(chunk.granule.epsg),
                {index: chunk.granule.scenes[index] for index in sorted(chunk.overpasses)},
                self.settings.bands,
                self.settings.skip_unreadable,
                frozenset(
                    index
                    for index, marks in self.plan.marks_of.items()
                    if any(mark.sky == Sky.MARKED_GROUND for mark in marks)
                ),
            )
            self._chunks[chunk] = self.cluster.submit(read)
        return self._chunks[chunk]

    def _done_with_chunks(self, tile: Tile) -> None:
        if tile not in self._consumed:
            self._consumed.add(tile)
            self._users.subtract(tile.reads.keys())
            for chunk in tile.reads:
                if not self._users[chunk]:
                    self._chunks.pop(chunk, None)

    def _release(self, tile: Tile) -> None:
        self._bursts.pop(tile, None)
        self._done_with_chunks(tile)

    def _batches(self, tiles: list[Tile]) -> Iterator[list[Tile]]:
        batched = self.cluster.device == "cuda" and self.settings.method == "fast"
        kinds = groupby(tiles, lambda tile: (tile.extent.window.shape, self.plan.series_of(tile)))
        for (shape, series), run in kinds:
            alike = list(run)
            size = batch_size(self.cluster.gpu_bytes, len(series), shape) if batched else 1
            size = min(size, -(-len(alike) // self.cluster.size))
            yield from (alike[first : first + size] for first in range(0, len(alike), size))
