"""Stage 5: solve the tiles of the results that are wanted, into their layers."""

import datetime as dt
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from s2superf.core.errors import S2SuperFError
from s2superf.core.fingerprint import fingerprint
from s2superf.core.settings import RasterSettings
from s2superf.core.times import as_texts
from s2superf.engine.base import Stage
from s2superf.export.stitch import Mosaic, SolvedTile, layer_file
from s2superf.masking.dates import Shown
from s2superf.masking.stack import Burst
from s2superf.pipeline.calibrate import Calibrations
from s2superf.pipeline.read import BurstNames
from s2superf.pipeline.session import Session
from s2superf.solve.batching import batch_size
from s2superf.solve.calibration import Calibration
from s2superf.solve.decoder.weights import weights_name
from s2superf.store.work import Arrays, Work
from s2superf.tiling.layout import Plan, Tile, batches
from s2superf.tiling.tiles import Extent

MOST_UNSAVED = 4  # solved dates of a tile


class TileToSolve(NamedTuple):
    burst: str
    extent: Extent  # narrowed to its fields
    shown: list[tuple[dt.datetime, int]]  # with their orbits; the fit takes in every one
    composite: bool


class Solving(NamedTuple):
    """What the tiles of one site are solved with."""

    settings: RasterSettings
    calibration: Calibration
    weights: str

    def stem(self, tile: TileToSolve, time: dt.datetime | None) -> str:
        """Of the tile's layers on one date, or those of its composite, in the work folder."""
        return fingerprint(self, tile, time)


class SolveOrder(NamedTuple):
    tiles: list[TileToSolve]
    solving: Solving
    device: str


@dataclass(frozen=True)
class Solved:
    """Once its `stage` is done, whose tasks give the names of their `layers`."""

    plan: Plan
    scale: int
    stage: Stage
    layers: dict[Tile, dict[Shown, SolvedTile]]
    solved: int  # tiles; the others were left by an earlier attempt

    def mosaic(self, field: int, shown: Shown) -> Mosaic:
        plan = self.plan
        return Mosaic(
            [self.layers[tile][shown] for tile in plan.tiles_of[field]],
            {epsg: plan.zones.coverage[epsg] for epsg in plan.parts[field]},
            self.scale,
            self.scale,
            as_texts(plan.times[index] for index in plan.scenes_of[field]),
        )


def solve_results(
    session: Session,
    names: BurstNames,
    wanted: Iterable[tuple[int, Shown]],
    settings: RasterSettings,
    calibrations: Calibrations,
) -> Solved:
    """Starts on them. `wanted` has pairs of a field and what it shows."""
    plan, overpasses = session.plan, defaultdict(set)
    for field, overpass in wanted:
        for tile in plan.tiles_of[field]:
            overpasses[tile].add(overpass)
    shown = {tile: overpasses[tile] for tile in plan.tiles if tile in overpasses}
    return start_solving(session, Stage("Solving", "solving"), names, shown, settings, calibrations)


def start_solving(
    session: Session,
    stage: Stage,
    names: BurstNames,
    shown: Mapping[Tile, Collection[Shown]],
    settings: RasterSettings,
    calibrations: Calibrations,
    then: Callable[[], None] = lambda: None,
) -> Solved:
    """Each tile on its `shown` overpasses. `then` is called after every task."""
    plan, kinds = session.plan, ["reflectance", "origin", *{"uncertainty"} & {*settings.products}]
    solving = {site: Solving(settings, own, weights_name()) for site, own in calibrations.items()}
    layers, files, missing = {}, {}, {}
    for tile, overpasses in shown.items():
        dated = sorted(n for n in overpasses if n is not None)
        times = [(plan.times[n], plan.overpasses[n].orbit) for n in dated]
        extent, stem = plan.needed(tile, settings.method), solving[tile.site].stem
        own = TileToSolve(names.burst(tile), extent, times, None in overpasses)
        layers[tile] = {
            n: SolvedTile(tile.epsg, extent, stem(own, None if n is None else plan.times[n]))
            for n in overpasses
        }
        files[tile] = {
            layer_file(one.name, kind) for one in layers[tile].values() for kind in kinds
        }
        if not (files[tile] <= session.stored or files[tile] <= session.made):
            missing[tile] = own

    def finished(batch: list[Tile], _: None) -> None:
        session.made.update(*(files[tile] for tile in batch))
        then()

    for batch in batches(list(missing), session.batch_size(len(missing), "solving")):
        order = SolveOrder(
            [missing[t] for t in batch], solving[batch[0].site], session.engine.device
        )
        gives = [one.name for tile in batch for one in layers[tile].values()]
        session.engine.add(stage, solve_tiles, order, partial(finished, batch), gives=gives)
    solved = sum(not own <= session.stored for own in files.values())
    return Solved(plan, settings.scale, stage, layers, solved)


def solve_tiles(order: SolveOrder, work: Work) -> None:
    import torch  # only where a task runs

    from s2superf.pipeline.layers import solve_layers

    torch.set_num_threads(1)  # which also makes the pixels independent of the number of cores
    settings, calibration, _ = order.solving
    free = torch.cuda.mem_get_info()[0] if order.device == "cuda" else 0
    groups, saving = _batches(order.tiles, work, free, settings), deque[Future[None]]()

    def advance(tiles: float) -> None:
        work.advance(tiles / len(order.tiles))

    try:
        # A second thread loads the next batch and stores the last, while the device works.
        with ThreadPoolExecutor(1) as disk:
            loading = disk.submit(lambda: next(groups, None))
            while batch := loading.result():
                loading = disk.submit(lambda: next(groups, None))
                tiles, bursts = zip(*batch, strict=True)
                times, kept = bursts[0].dates, [tile.extent.kept for tile in tiles]
                shown = [
                    [*(times.index(time) for time, _ in tile.shown), *[None] * tile.composite]
                    for tile in tiles
                ]
                for position, date, layers in solve_layers(
                    bursts, kept, shown, settings, calibration, order.device, advance
                ):
                    time = None if date is None else times[date]
                    stem = order.solving.stem(tiles[position], time)
                    layers["times"] = np.array(as_texts(times))
                    saving.append(disk.submit(_save_layers, work, stem, layers))
                    if len(saving) > MOST_UNSAVED:
                        saving.popleft().result()
            for unsaved in saving:
                unsaved.result()
    except (torch.OutOfMemoryError, MemoryError):
        raise S2SuperFError(
            f"one tile does not fit the {order.device}'s memory; lower --tile-size"
        ) from None


def _batches(
    tiles: list[TileToSolve], work: Work, free_bytes: int, settings: RasterSettings
) -> Iterator[list[tuple[TileToSolve, Burst]]]:
    """Neighbours of one shape and series, as many as fit."""

    def loaded(tile: TileToSolve) -> tuple[TileToSolve, Burst]:
        burst = Burst.of(work.load(tile.burst)).over(tile.extent.window)
        return tile, burst.including(dict(tile.shown))

    by_shape = sorted(tiles, key=lambda tile: tile.extent.window.shape)
    for (shape, dates), alike in groupby(
        map(loaded, by_shape), lambda t: (t[1].grid.shape, t[1].dates)
    ):
        size = batch_size(free_bytes, len(dates), shape, settings.method, settings.scale)
        while batch := list(islice(alike, size)):
            yield batch


def _save_layers(work: Work, stem: str, layers: dict[str, np.ndarray]) -> None:
    files: dict[str, Arrays] = {}
    for layer, pixels in layers.items():
        files.setdefault(layer_file(stem, layer), {})[layer] = pixels
    for file, arrays in files.items():
        work.save(file, arrays)
