"""What each part of the fast method adds, and how the gain grows with the number of dates.

Series are simulated from 2 m photographs (8-bit, red, green, blue and perhaps NIR), or from drawn
ground. The last column checks the uncertainty: how often the 90% interval holds the truth.
"""

import argparse
from pathlib import Path

import numpy as np
import rasterio
import torch
from scipy import ndimage

from s2superf.simulate.ground import draw_ground
from s2superf.simulate.series import Series, simulate_series
from s2superf.solve.calibrate import calibrate
from s2superf.solve.fast import FastOptions, fit_fast
from s2superf.solve.fit import Frames
from s2superf.solve.recipe import Recipe
from s2superf.solve.render import Renderer
from s2superf.solve.sensor import Sentinel2

INNER = np.s_[:, 60:-60, 60:-60]
UNMASKED = dict.fromkeys((2, 5, 9, 12), 0.4)
# The row's title, the number of dates, clouds that no mask knows of, and the options.
ROWS = [
    ("The default", 16, {}, FastOptions()),
    ("Without the lattice", 16, {}, FastOptions(Sentinel2(use_lattice=False))),
    ("Without the edge prior", 16, {}, FastOptions(edge_prior=False)),
    ("Without joint alignment", 16, {}, FastOptions(refine_alignment=False)),
    ("Four dates with unmasked cloud", 16, UNMASKED, FastOptions()),
    ("The same, with MSE for GNLL", 16, UNMASKED, FastOptions(loss="mse")),
    *((f"{dates} date{'s' * (dates > 1)}", dates, {}, FastOptions()) for dates in (1, 4, 8, 32)),
]


def photo_ground(path: Path) -> np.ndarray:
    with rasterio.open(path) as file:
        image = (
            0.015
            + 0.28 * (file.read() / 255)[:4, : file.height // 10 * 10, : file.width // 10 * 10]
        )
    if len(image) == 3:  # greener means brighter in NIR
        image = np.concatenate(
            [image, (1.5 * image[1] + 2 * (image[1] - image[0]))[None].clip(0.01)]
        )
    return image


def score(series: Series, options: FastOptions) -> tuple[float, float]:
    """dB over bicubic interpolation of the first date, and the interval's coverage."""
    values = torch.tensor(series.frames)
    frames = Frames(values, torch.ones_like(values[:, :1]), (0,) * len(values))
    recipe = Recipe(5, options=options, calibration=calibrate([frames]))
    fit = fit_fast(frames, recipe.calibration, options)
    image = Renderer(frames, fit, recipe).image(torch.arange(len(values)))
    in_place = (
        ndimage.shift(band, series.affines[0, :, 0], mode="nearest") for band in series.frames[0]
    )
    bicubic = np.stack([ndimage.zoom(band, 5, grid_mode=True, mode="reflect") for band in in_place])
    ours, theirs = (
        (np.asarray(one) - series.truth[0])[INNER] for one in (image.reflectance, bicubic)
    )
    covered = np.abs(ours) < 1.645 * np.asarray(image.deviation)[INNER]
    return 10 * np.log10(np.mean(theirs**2) / np.mean(ours**2)), covered.mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="*", type=Path)
    grounds = [photo_ground(path) for path in parser.parse_args().photos]
    grounds = grounds or [draw_ground(520, 520, seed).reflectance for seed in range(2)]
    print("| | Dates | dB over bicubic | Inside the 90% interval |\n|---|---|---|---|")
    for title, dates, clouds, options in ROWS:
        series = (
            simulate_series([g] * dates, seed, clouds=clouds) for seed, g in enumerate(grounds)
        )
        gain, coverage = np.mean([score(one, options) for one in series], axis=0)
        print(f"| {title} | {dates} | {gain:+.2f} | {coverage:.0%} |", flush=True)


if __name__ == "__main__":
    main()
