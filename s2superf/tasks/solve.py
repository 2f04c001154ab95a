"""Calibrate a site, and solve its tiles. Torch is imported only where these run."""

from collections.abc import Iterator
from itertools import groupby, islice

import numpy as np

from s2superf.core.errors import S2SuperFError
from s2superf.export.stitch import layer_file
from s2superf.masking.stack import Burst
from s2superf.solve.batching import batch_size
from s2superf.solve.calibration import Calibration
from s2superf.store.work import Arrays, Work
from s2superf.tasks.bursts import load_burst, stamps
from s2superf.tasks.orders import SolveOrder, TileOrder


def calibrate_site(bursts: list[str], work: Work) -> Calibration:
    """Always on the CPU, so that a resumed run gets the same numbers."""
    import torch

    from s2superf.solve.calibrate import calibrate
    from s2superf.tasks.layers import lasting_frames

    torch.set_num_threads(1)
    tiles = (lasting_frames(load_burst(work, name), "cpu") for name in bursts)
    return calibrate((frames for frames, _ in tiles), threads=2)  # the other workers wait for it


def solve_tiles(order: SolveOrder, work: Work) -> None:
    import torch

    from s2superf.tasks.layers import solve_layers

    torch.set_num_threads(1)  # which also makes the pixels independent of the number of cores
    batched = order.device == "cuda" and order.making.method == "fast"
    try:
        for batch in _batches(order.tiles, work, torch.cuda.mem_get_info()[0] if batched else 0):
            tiles, bursts = zip(*batch, strict=True)
            times = bursts[0].dates
            shown = [[times.index(one.time) for one in tile.shown] for tile in tiles]
            kept = [tile.kept for tile in tiles]
            for position, date, layers in solve_layers(
                bursts, kept, shown, order.making, order.calibration, order.device
            ):
                name = tiles[position].shown[shown[position].index(date)].name
                _save_layers(work, name, layers | {"times": stamps(times)})
    except (torch.OutOfMemoryError, MemoryError):
        raise S2SuperFError(
            f"one tile does not fit the {order.device}'s memory; lower --tile-size"
        ) from None


def _batches(
    tiles: list[TileOrder], work: Work, free_bytes: int
) -> Iterator[list[tuple[TileOrder, Burst]]]:
    """Neighbours of one shape and series, as many as fit."""

    def loaded(tile: TileOrder) -> tuple[TileOrder, Burst]:
        shown = {one.time: one.orbit for one in tile.shown}
        return tile, load_burst(work, tile.burst).including(shown)

    for (shape, dates), alike in groupby(
        map(loaded, tiles), lambda t: (t[1].grid.shape, t[1].dates)
    ):
        while batch := list(islice(alike, batch_size(free_bytes, len(dates), shape))):
            yield batch


def _save_layers(work: Work, name: str, layers: dict[str, np.ndarray]) -> None:
    files: dict[str, Arrays] = {}
    for layer, pixels in layers.items():
        files.setdefault(layer_file(name, layer), {})[layer] = pixels
    for file, arrays in files.items():
        work.save(file, arrays)
