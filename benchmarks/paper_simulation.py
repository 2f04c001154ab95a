"""Bilinear, `paper`, `field` and `fast` side by side on the SuperF paper's own simulation.

Run it from the repository's root as `python -m benchmarks.paper_simulation`.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from s2superf.core.methods import STEPS
from s2superf.evaluation.scores import psnr, ssim_map
from s2superf.simulate.ground import draw_ground
from s2superf.solve.fast import FastOptions
from s2superf.solve.filters import cropped, shifted, wrapped
from s2superf.solve.fit import Frames
from s2superf.solve.recipe import Recipe
from s2superf.solve.sensor import PooledPixels

SIDE, MARGIN, BORDER = 128, 16, 16
FRAMES, NOISE, JITTER = 16, 0.005, 0.03


def load_scene(photo: Path | None) -> np.ndarray:
    """(3, side, side) in 0..1, with a margin for the shifts: a photo's centre, or drawn ground."""
    side = SIDE + 2 * MARGIN
    if photo is None:
        return 3 * draw_ground(side, side, seed=0).reflectance[:3]
    import rasterio

    with rasterio.open(photo) as file:
        top, left = (file.height - side) // 2, (file.width - side) // 2
        return file.read([1, 2, 3], window=((top, top + side), (left, left + side))) / 255


def simulate(scene: np.ndarray, scale: int) -> torch.Tensor:
    """Shift, blur, pool, jitter and add noise. The first frame keeps its place and colours."""
    rng = np.random.default_rng(scale)
    frames = []
    for index in range(FRAMES):
        shift = rng.uniform(-scale, scale, 2) * (index > 0)
        moved = np.stack([ndimage.shift(band, shift, mode="reflect") for band in scene])
        blurred = ndimage.gaussian_filter(moved, 1 / scale, axes=(1, 2))
        blocks = blurred[:, MARGIN:-MARGIN, MARGIN:-MARGIN].reshape(
            3, SIDE // scale, scale, -1, scale
        )
        frame = blocks.mean((2, 4)) * (1 + rng.uniform(-JITTER, JITTER, (3, 1, 1)) * (index > 0))
        frames.append(frame + rng.normal(0, NOISE, frame.shape))
    return torch.tensor(np.array(frames), dtype=torch.float32)


def bilinear(frames: Frames, scale: int, seed: int) -> torch.Tensor:
    first = frames.values[:1]
    return torch.nn.functional.interpolate(first, scale_factor=scale, mode="bilinear")[0]


def fitted(method: str, loss: str, frames: Frames, scale: int, seed: int) -> torch.Tensor:
    """With this simulation's sensor. Its ground never changes and its blur hides no frequency,
    so gains may be smoother, and there are many more aliases to untangle."""
    options = FastOptions(
        PooledPixels(scale), 3, loss, passes=20 * scale, momentum=0.8, still_scene=True
    )
    fit = Recipe(scale, method, STEPS.get(method, 0), seed, options=options).fit(frames)
    # The canvas may lie at the frames' mean position, and the truth lies at the first frame's.
    periodic = wrapped(fit.canvas, (SIDE + MARGIN, SIDE + MARGIN))
    return cropped(shifted(periodic[None], scale * fit.affine[:1, :, 0])[0], (SIDE, SIDE))


METHODS = {
    "bilinear": bilinear,
    "paper-mse": partial(fitted, "paper", "mse"),
    "paper-gnll": partial(fitted, "paper", "gnll"),
    "field-mse": partial(fitted, "field", "mse"),
    "field-gnll": partial(fitted, "field", "gnll"),
    "fast": partial(fitted, "fast", "gnll"),
}


def score(result: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """PSNR and SSIM inside the border, after a linear colour match per band."""
    result, truth = (image[:, BORDER:-BORDER, BORDER:-BORDER] for image in (result, truth))
    matched = np.stack(
        [
            np.polyval(np.polyfit(ours.ravel(), theirs.ravel(), 1), ours)
            for ours, theirs in zip(result, truth, strict=True)
        ]
    )
    return psnr(np.mean((matched - truth) ** 2)), ssim_map(matched, truth).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photo", type=Path, help="an 8-bit RGB image (default: drawn ground)")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--scales", nargs="+", type=int, choices=(2, 4, 8), default=[2, 4, 8])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    torch.set_num_threads(1)
    scene = load_scene(options.photo)
    print("| Scale | Method | PSNR, dB | SSIM | Time, s |\n|---|---|---|---|---|")
    for scale in options.scales:
        values = simulate(scene, scale).to(options.device)
        frames = Frames(values, torch.ones_like(values[:, :1]), (0,) * FRAMES)
        for name in options.methods:
            start = time.perf_counter()
            result = METHODS[name](frames, scale, options.seed).cpu().numpy()
            seconds = time.perf_counter() - start
            decibels, ssim = score(result, scene[:, MARGIN:-MARGIN, MARGIN:-MARGIN])
            print(
                f"| x{scale} | {name} | {decibels:.2f} | {ssim:.3f} | {seconds:.1f} |", flush=True
            )


if __name__ == "__main__":
    main()
