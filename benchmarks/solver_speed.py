"""The solvers' throughput on one device. Needs only torch, numpy and scipy.

Run it from the repository's root as `python -m benchmarks.solver_speed`.
"""

import argparse
import resource
import time
from dataclasses import replace

import torch

from benchmarks.kernels import print_kernels, print_profile
from s2superf.core.methods import STEPS
from s2superf.simulate.ground import draw_ground
from s2superf.simulate.series import simulate_series
from s2superf.solve.batching import batch_size
from s2superf.solve.calibrate import calibrate
from s2superf.solve.fit import Frames
from s2superf.solve.recipe import Recipe, fit_tiles
from s2superf.solve.render import Renderer

CORE, WINDOW = 160, 184  # the default tile, and with its halo
KM2 = (CORE / 100) ** 2
TRIED = {"field": (6, 24), "paper": (1, 3)}  # steps, on a CPU


def solve(tiles: list[Frames], recipe: Recipe, device: str) -> tuple[torch.Tensor, float]:
    """The first tile's image, and the seconds for all, with the copies to and from the device."""
    start = time.perf_counter()
    tiles = [Frames(t.values.to(device), t.weights.to(device), t.orbits) for t in tiles]
    preference = torch.arange(len(tiles[0].orbits), device=device)
    images = [
        Renderer(frames, fit, recipe).image(preference).reflectance.cpu()
        for frames, fit in zip(tiles, fit_tiles(tiles, recipe), strict=True)
    ]
    return images[0], time.perf_counter() - start


def peak_gigabytes(device: str) -> float:
    if device == "cuda":
        return torch.cuda.max_memory_allocated() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--dates", type=int, default=12)
    parser.add_argument("--batch", type=int, help="default: what a run would choose")
    options = parser.parse_args()
    device = options.device
    torch.set_num_threads(1)

    ground = draw_ground(5 * WINDOW, 5 * WINDOW, seed=0).reflectance
    values = torch.tensor(simulate_series([ground] * options.dates, seed=0).frames)
    tile = Frames(values, torch.ones_like(values[:, :1]), (0,) * options.dates)
    free = torch.cuda.mem_get_info()[0] if device == "cuda" else 0
    batch = [tile] * (options.batch or batch_size(free, options.dates, (WINDOW, WINDOW)))
    name = torch.cuda.get_device_name() if device == "cuda" else "one CPU core"
    print(f"{name}, torch {torch.__version__}, {options.dates} simulated dates, scale 5\n")
    print("| Method | Tiles at once | km²/s | Peak memory, GB | Difference from the CPU |")
    print("|---|---|---|---|---|")

    recipe = Recipe(5, calibration=calibrate([tile]))
    solve(batch, recipe, device)  # plans the FFTs
    image, seconds = min((solve(batch, recipe, device) for _ in range(3)), key=lambda r: r[1])
    difference = (image - solve([tile], recipe, "cpu")[0]).abs().max()
    rate = len(batch) * KM2 / seconds
    print(f"| fast | {len(batch)} | {rate:.3g} | {peak_gigabytes(device):.1f} | {difference:.1g} |")

    for method, steps in STEPS.items():
        if device == "cuda":
            torch.cuda.reset_peak_memory_stats()
        tiles = [tile] * (options.batch or batch_size(free, options.dates, (WINDOW,) * 2, method))
        few, more = TRIED[method] if device == "cpu" else (20, 120)
        _, short, long = (
            solve(tiles, replace(recipe, method=method, steps=n), device)[1] for n in (1, few, more)
        )
        rate = len(tiles) * KM2 / (short + (long - short) / (more - few) * (steps - few))
        title = f"{method}, {steps:,} steps, extrapolated from {more}"
        print(f"| {title} | {len(tiles)} | {rate:.2g} | {peak_gigabytes(device):.1f} | |")
    print_profile(lambda: solve(batch, recipe, device), device)
    print_kernels(tile, recipe, device)


if __name__ == "__main__":
    main()
