"""A simulated season of four fields, in which each kind of advice has something to find."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas
from support import END, lonlat, write_geojson

import s2superf
from s2superf.core.grid import Box
from s2superf.simulate.ground import CROP, ROAD, SOIL, mottle
from s2superf.simulate.series import simulate_series
from s2superf.simulate.stac import series_box, write_catalog, write_scenes

SIDE = 24  # of a field, in 10 m pixels
NAMES = ["Viña 7", "Viña 17", "Long Meadow by the Mill", "Pond"]
ATTRIBUTES = {
    "client": ["Ana", "Ana", "=Brown", "=Brown"],
    "crop": ["maize", "maize", "Maize", "grass"],
    "observación larga 1": ["é" * 300, None, None, None],
    "observación larga 2": [None, "b", None, None],
    "date": ["2025-04-07", None, None, None],
}
DAYS = [f"2025-06-{day:02}" for day in range(1, 27, 5)] + ["2025-07-01", "2025-07-06"]
HAZY, CLOUDY, HARVEST = 3, 5, 4  # positions among those
DEPTHS = (0, 0.1, 0.3, 0.12, 0.1, 0.3, 0.1, 0.3)  # of the first field's patch, as lost cover
WATER = (0.025, 0.03, 0.015, 0.01)


@dataclasses.dataclass
class Season:
    folder: Path
    boxes: list[Box]
    settings: dict

    def run(self, **settings):
        return s2superf.superresolve(self.folder / "farm.geojson", **self.settings | settings)

    def write_fields(self, **columns):
        shapes = list(map(lonlat, self.boxes))
        write_geojson(self.folder / "farm.geojson", shapes, name=NAMES, **ATTRIBUTES | columns)


def table(output):
    return pandas.read_csv(Path(output, "ndvi.csv"), keep_default_na=False, na_values=[""])


def simulate_season(folder):
    """The first field has a C-shaped patch, and the second is weak in its west on early dates.

    The third is harvested, and partly cloudy once. The last has a lake, and at last a puddle.
    """
    rng, side = np.random.default_rng(2), 5 * SIDE
    row, column = np.indices((side, side)) - side // 2
    ring = (abs(np.hypot(row, column) - 22) < 7) & (column < 12)
    grounds = []
    for date, depth in enumerate(DEPTHS):
        covers = [
            0.8 * (1 - depth * ring),
            0.85 - 0.3 * (column < 0) * (date < 4),
            np.full(ring.shape, 0.75 if date < HARVEST else 0.1),
            np.full(ring.shape, 0.8),
        ]
        cover = np.pad(np.block([covers[:2], covers[2:]]), side // 2, constant_values=0.6)
        cover += 0.02 * mottle(np.random.default_rng(1), cover.shape, 1.5)
        ground = np.multiply.outer(CROP, cover) + np.multiply.outer(SOIL, 1 - cover)
        ground[:, ((np.indices(cover.shape) + side // 2) % side < 2).any(0)] = np.array(ROAD)[
            :, None
        ]
        ground[:, 265:330, 265:330] = np.reshape(WATER, (4, 1, 1))
        if date == len(DEPTHS) - 1:
            ground[:, 205:230, 205:230] = np.reshape(WATER, (4, 1, 1))
        grounds.append(ground * (1 + 0.02 * mottle(rng, cover.shape, 2)))
    series = simulate_series(grounds, seed=2, mottling=0.005)
    series.frames[HAZY] += np.reshape((0.017, 0.018, 0.02, 0.005), (4, 1, 1))
    whole = series_box(series)
    boxes = whole.padded(-SIDE // 2).split(SIDE, SIDE)
    cloud = write_geojson(folder / f"{DAYS[CLOUDY]}.geojson", [lonlat(boxes[2].middle(10))])
    settings = {
        "catalog": write_catalog(folder, write_scenes(folder / "in", series, coarse=True)),
        **{"id_field": "name", "date": "all", "end": END, "mark_cloud": cloud, "scale": 3},
        "output": folder / "out",
    }
    season = Season(folder, boxes, settings)
    season.write_fields()
    season.run()
    return season
