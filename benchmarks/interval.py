"""How often the 90% interval holds the truth, on simulated series.

Run it from the repository's root as `python -m benchmarks.interval PHOTO...`.
"""

import sys
from pathlib import Path

import numpy as np
import xarray as xr

import s2superf
from benchmarks.ablation import INNER, photo_ground
from s2superf.core.bands import COARSE, FINE
from s2superf.simulate.farm import draw_farm
from s2superf.simulate.instrument import coarse_truth, observe_coarse
from s2superf.simulate.series import simulate_series


def coverage(grounds: list[np.ndarray], seed: int) -> list[float]:
    """Of the 10 m bands and of the 20 m bands, on the last date."""
    series = simulate_series(grounds, seed)
    coarse = np.array([observe_coarse(truth) for truth in series.truth]).repeat(2, 2).repeat(2, 3)
    rows, columns = series.frames.shape[2:]
    coordinates = {
        "time": [time.replace(tzinfo=None) for time in series.times],
        "band": list(FINE + COARSE),
        "y": -10 * np.arange(rows),
        "x": 10 * np.arange(columns),
    }
    stack = xr.DataArray(np.concatenate([series.frames, coarse], 1), coordinates)
    found = s2superf.superresolve_stack(stack, with_quality=True, cloud_mask="none").isel(time=-1)
    truth = np.concatenate([series.truth[-1], coarse_truth(series.truth[-1])])
    held = (np.abs(found.reflectance - truth) < 1.645 * found.uncertainty).values[INNER]
    return [held[: len(FINE)].mean(), held[len(FINE) :].mean()]


def main() -> None:
    photos = [photo_ground(Path(path))[:, :640, :640] for path in sys.argv[1:]]
    farms = [draw_farm(640, 16, seed).grounds for seed in (2, 3)]
    print("| Ground | Dates | 10 m bands | 20 m bands |\n|---|---|---|---|")
    for title, seasons in (("Photographs", [[photo] * 16 for photo in photos]), ("Farms", farms)):
        for dates in (1, 4, 16) if seasons else ():
            shares = 100 * np.array([coverage(s[-dates:], n) for n, s in enumerate(seasons)]).T
            cells = (f"{one.mean():.0f}% ({one.min():.0f} to {one.max():.0f})" for one in shares)
            print(f"| {title} | {dates} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
