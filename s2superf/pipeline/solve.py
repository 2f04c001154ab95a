"""Stage 5: solve the tiles of the results that are wanted, into their layers."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from s2superf.core.errors import S2SuperFError
from s2superf.core.fingerprint import fingerprint
from s2superf.core.grid import Box
from s2superf.core.settings import RasterSettings
from s2superf.core.times import as_texts
from s2superf.export.stitch import Mosaic, SolvedTile, layer_file
from s2superf.masking.stack import Burst
from s2superf.pipeline.calibrate import Calibrations
from s2superf.pipeline.read import BurstNames
from s2superf.pipeline.session import Session
from s2superf.solve.batching import batch_size
from s2superf.solve.calibration import Calibration
from s2superf.solve.decoder.weights import weights_name
from s2superf.store.work import Arrays, Work
from s2superf.tiling.layout import Plan, Tile


class TileToSolve(NamedTuple):
    burst: str
    kept: Box
    shown: list[tuple[dt.datetime, int]]  # with their orbits; the fit takes in every one


class Solving(NamedTuple):
    """What the tiles of one site are solved with."""

    settings: RasterSettings
    calibration: Calibration
    weights: str

    def stem(self, tile: TileToSolve, time: dt.datetime) -> str:
        """Of the tile's layers on one date, in the work folder."""
        return fingerprint(self, tile, time)


class SolveOrder(NamedTuple):
    tiles: list[TileToSolve]
    solving: Solving
    device: str


@dataclass(frozen=True)
class Solved:
    plan: Plan
    scale: int
    layers: dict[Tile, dict[int, str]]  # their stems, by overpass
    solved: int  # tiles; the others were there already

    def mosaic(self, field: int, overpass: int) -> Mosaic:
        plan = self.plan
        return Mosaic(
            [SolvedTile(t.epsg, t.extent, self.layers[t][overpass]) for t in plan.tiles_of[field]],
            {epsg: plan.zones.coverage[epsg] for epsg in plan.parts[field]},
            self.scale,
            as_texts(plan.times[index] for index in plan.scenes_of[field]),
        )


def solve_results(
    session: Session,
    names: BurstNames,
    wanted: Iterable[tuple[int, int]],
    settings: RasterSettings,
    calibrations: Calibrations,
) -> Solved:
    """`wanted` has pairs of a field and an overpass."""
    plan, overpasses = session.plan, defaultdict(set)
    for field, overpass in wanted:
        for tile in plan.tiles_of[field]:
            overpasses[tile].add(overpass)
    solving = {site: Solving(settings, own, weights_name()) for site, own in calibrations.items()}
    files = ["reflectance", "origin", *{"uncertainty"}.intersection(settings.products)]
    layers, missing = {}, {}
    for tile in filter(overpasses.__contains__, plan.tiles):
        shown = [(plan.times[n], plan.overpasses[n].orbit) for n in sorted(overpasses[tile])]
        own = TileToSolve(names.burst(tile), tile.extent.kept, shown)
        layers[tile] = {n: solving[tile.site].stem(own, plan.times[n]) for n in overpasses[tile]}
        if not session.stored >= {layer_file(n, f) for n in layers[tile].values() for f in files}:
            missing[tile] = own
    orders = [
        SolveOrder([missing[t] for t in batch], solving[batch[0].site], session.engine.device)
        for batch in session.batches(list(missing), "solving")
    ]
    for _ in session.run("Solving", solve_tiles, orders, "solving"):
        pass
    return Solved(plan, settings.scale, layers, len(missing))


def solve_tiles(order: SolveOrder, work: Work) -> None:
    import torch  # only where a task runs

    from s2superf.pipeline.layers import solve_layers

    torch.set_num_threads(1)  # which also makes the pixels independent of the number of cores
    settings, calibration, _ = order.solving
    batched = order.device == "cuda" and settings.method == "fast"
    try:
        for batch in _batches(order.tiles, work, torch.cuda.mem_get_info()[0] if batched else 0):
            tiles, bursts = zip(*batch, strict=True)
            times, kept = bursts[0].dates, [tile.kept for tile in tiles]
            shown = [[times.index(time) for time, _ in tile.shown] for tile in tiles]
            for position, date, layers in solve_layers(
                bursts, kept, shown, settings, calibration, order.device
            ):
                stem = order.solving.stem(tiles[position], times[date])
                _save_layers(work, stem, layers | {"times": np.array(as_texts(times))})
    except (torch.OutOfMemoryError, MemoryError):
        raise S2SuperFError(
            f"one tile does not fit the {order.device}'s memory; lower --tile-size"
        ) from None


def _batches(
    tiles: list[TileToSolve], work: Work, free_bytes: int
) -> Iterator[list[tuple[TileToSolve, Burst]]]:
    """Neighbours of one shape and series, as many as fit."""

    def loaded(tile: TileToSolve) -> tuple[TileToSolve, Burst]:
        return tile, Burst.of(work.load(tile.burst)).including(dict(tile.shown))

    for (shape, dates), alike in groupby(
        map(loaded, tiles), lambda t: (t[1].grid.shape, t[1].dates)
    ):
        while batch := list(islice(alike, batch_size(free_bytes, len(dates), shape))):
            yield batch


def _save_layers(work: Work, stem: str, layers: dict[str, np.ndarray]) -> None:
    files: dict[str, Arrays] = {}
    for layer, pixels in layers.items():
        files.setdefault(layer_file(stem, layer), {})[layer] = pixels
    for file, arrays in files.items():
        work.save(file, arrays)
