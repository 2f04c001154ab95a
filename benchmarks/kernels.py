"""Where the fast solver's time goes, and how near its kernels come to the machine's own limits."""

import cProfile
import pstats
import time
from collections.abc import Callable

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from s2superf.solve.filters import frequencies, shape_of, smooth
from s2superf.solve.fit import Frames
from s2superf.solve.lattice import lattice_of
from s2superf.solve.likelihood import Likelihood
from s2superf.solve.orbit import Orbit
from s2superf.solve.prior import Deblur
from s2superf.solve.recipe import Recipe
from s2superf.solve.stacking import stacked

STAGES = {
    "First alignment": ("align.py", "register"),
    "Predicting frames, with their phases": ("orbit.py", "compare"),
    "Back-projecting": ("orbit.py", "back_project"),
    "Deblurring the canvas": ("prior.py", "__call__"),
    "Last prediction": ("orbit.py", "predict"),
    "Comparing dates with the canvas": ("dated.py", "__init__"),
    "Keeping change out of the aliases": ("change.py", "removed_from"),
    "The date shown, and its uncertainty": ("render.py", "image"),
}


def print_profile(work: Callable[[], object], device: str) -> None:
    profile = cProfile.Profile()
    profile.runcall(work)
    stats = pstats.Stats(profile)
    print(f"\n| Stage | Share of the time{' on the host' * (device == 'cuda')} |\n|---|---|")
    rest = 1.0
    for title, (file, function) in STAGES.items():
        own = [v[3] for k, v in stats.stats.items() if k[0].endswith(file) and k[2] == function]
        rest -= sum(own) / stats.total_tt
        print(f"| {title} | {sum(own) / stats.total_tt:.0%} |")
    print(f"| The rest | {rest:.0%} |")


class Traffic(TorchDispatchMode):
    """Counts the real values that are transformed, and the bytes that all else reads and writes."""

    transformed = moved = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        tensors = [one for one in tree_leaves((arguments, result)) if torch.is_tensor(one)]
        sizes = [one.numel() * one.element_size() for one in tensors]
        if "fft" in operation.__name__:
            self.transformed += min(sizes) // 4
        elif not operation.is_view:
            self.moved += sum(sizes)
        return result


def seconds(work: Callable[[], object], device: str) -> float:
    times = []
    for _ in range(6):
        start = time.perf_counter()
        work()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def print_kernels(tile: Frames, recipe: Recipe, device: str) -> None:
    """The limit is the time of a kernel's FFTs and memory traffic at the rates of bare ones."""
    shifts = torch.zeros(len(tile.values), 2, device=device)
    values, weights, _ = stacked(tile.values.to(device), tile.weights.to(device), shifts)
    grid = frequencies(shape_of(values), 2, values.device)
    spectrum = torch.randn(4, *shape_of(grid), dtype=torch.complex64, device=device) / 1e4
    one, other = torch.randn(2, 8, *shape_of(grid), device=device)
    per_value = seconds(lambda: torch.fft.fft2(spectrum), device) / (2 * spectrum.numel())
    per_byte = seconds(lambda: one * other, device) / (12 * one.numel())
    print(f"\nBare FFTs take {1e-6 / per_value:,.0f} million real values a second, ", end="")
    print(f"and a bare product of arrays this size moves {1e-9 / per_byte:,.0f} GB.\n")

    lattice = lattice_of(recipe.calibration, 0, values.device)
    orbit = Orbit(values, weights, lattice, Likelihood(values[0], recipe.calibration.noise), 2)
    colours, warps = torch.eye(4, device=device), weights * 0j
    transfer, strength = recipe.sensor.transfer(grid), grid.new_full((), 1e-5)
    deblur = Deblur(transfer, orbit.trust + 0.1, colours, 2, penalty=4e-4, ridge=2e-6)
    kernels = {
        "Predicting frames": lambda: orbit.compare(spectrum, shifts, warps),
        "Back-projecting": lambda: orbit.back_project(values, shifts),
        "Three steps of deblurring": lambda: deblur(spectrum, strength, 3),
        "Smoothing": lambda: smooth(values, 2),
    }
    print("| Kernel | ms | Its FFTs at that rate | Its memory traffic | Share of that limit |")
    print("|---|---|---|---|---|")
    for title, kernel in kernels.items():
        taken = seconds(kernel, device)
        with Traffic() as traffic:
            kernel()
        limits = traffic.transformed * per_value, traffic.moved * per_byte
        cells = " | ".join(f"{1000 * time:.3g}" for time in (taken, *limits))
        print(f"| {title} | {cells} | {sum(limits) / taken:.0%} |")
