"""Does the uncertainty of filled pixels hold the ground's real change?

Each clear date of a real series is marked as cloud in turn, filled from the others, and compared
with its own result. Run it as `python -m benchmarks.filling CATALOG START END`.
"""

import argparse
import datetime as dt
from dataclasses import replace

import numpy as np
import pystac

from s2superf.core.bands import FINE, SCALE
from s2superf.core.counts import from_counts
from s2superf.core.grid import Box
from s2superf.core.settings import RasterSettings
from s2superf.core.sky import Sky
from s2superf.masking.stack import Burst, cut_piece, stack_pieces
from s2superf.pipeline.layers import lasting_frames, solve_layers
from s2superf.solve.calibrate import calibrate
from s2superf.sources.pixels import open_reader
from s2superf.sources.scenes import group_overpasses
from s2superf.sources.stac.items import parse_scene
from s2superf.store.cache import Cache

SIDE = 128  # 10 m pixels from the middle of the scenes


def load_burst(catalog: str, start: dt.date, end: dt.date) -> Burst:
    scenes = map(parse_scene, pystac.Catalog.from_file(catalog).get_items(recursive=True))
    overpasses = group_overpasses(
        [
            replace(scene, mask="scl" if "scl" in scene.assets else "none")
            for scene in scenes
            if start <= scene.time.date() <= end
        ]
    )
    first = overpasses[0].scenes[0]
    whole = Box.around(tuple(first.grid.boundingbox))
    box = whole.padded(*(min(0, (SIDE - n) // 2) for n in whole.shape)).snapped(2, whole[:2])
    with open_reader([first], Cache()) as reader:
        block = reader.window(
            box.geobox(first.epsg), dict(enumerate(o.scenes for o in overpasses)), FINE
        )
    piece = cut_piece(block, box, whole, box, {n: n for n in block})
    times, orbits = zip(*((o.time, o.orbit) for o in overpasses), strict=True)
    return stack_pieces([piece], box, box, times, orbits, len(FINE), True, {})


def coverages(burst: Burst) -> list[float]:
    """Per clear date, how often the 90% interval of its filled image holds its own image."""
    order, kept = (
        RasterSettings(scale=2),
        [burst.grid.padded(-4)],
    )
    site = calibrate([lasting_frames(burst, "cpu")[0]])
    clear = np.flatnonzero(burst.ground.mean((1, 2)) > 0.95).tolist()
    shares = []
    for _, date, own in solve_layers([burst], kept, [clear], order, site, "cpu"):
        sky = burst.sky.copy()
        sky[date] = Sky.MARKED_CLOUD
        ((*_, filled),) = solve_layers(
            [replace(burst, sky=sky)], kept, [[date]], order, site, "cpu"
        )
        error = from_counts(filled["reflectance"]) - from_counts(own["reflectance"])
        shares.append(float(np.mean(np.abs(error) < 1.645 * SCALE * filled["uncertainty"])))
    return shares


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalog")
    parser.add_argument("period", nargs=2, type=dt.date.fromisoformat)
    options = parser.parse_args()
    shares = coverages(load_burst(options.catalog, *options.period))
    print(f"{len(shares)} dates: {np.mean(shares):.0%} on average, {min(shares):.0%} at worst")


if __name__ == "__main__":
    main()
