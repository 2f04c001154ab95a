"""`s2superf demo`: the real pipeline on a small simulated farm."""

import logging
from pathlib import Path
from typing import TextIO

from shapely.affinity import affine_transform

from s2superf.commands.result import Result
from s2superf.commands.run import superresolve
from s2superf.core.gdal import use_working_proj_data
from s2superf.core.geometry import LONLAT, collection, feature, projected
from s2superf.output.holding import Output
from s2superf.simulate.farm import draw_farm
from s2superf.simulate.series import simulate_series
from s2superf.simulate.stac import EPSG, series_box, write_catalog, write_scenes
from s2superf.store.local import write_whole

log = logging.getLogger(__name__)

DATES, SIDE = 10, 640
END = "2025-07-16"  # the last of those dates
CLOUDS = {1: 0.3, 4: 1.0, 6: 0.12}
OWNERS = {
    "Mill": {"client": "Baker", "crop": "wheat"},
    "Long acre": {"client": "Baker", "crop": "wheat"},
    "Brook": {"client": "Baker", "crop": "barley"},
    "Oak": {"client": "Novak", "crop": "barley"},
    "Top": {"client": "Novak", "crop": "wheat"},
    "Church": {"client": "Novak", "crop": "barley"},
}


def run_demo(output: str, progress: TextIO | None = None) -> Result:
    use_working_proj_data()
    with Output(output) as own:
        own.refuse_if_foreign()
    inputs = Path(output).expanduser().resolve() / "simulated-input"
    if not (inputs / "farm.geojson").exists():
        _simulate(inputs)
    settings = {"id_field": "name", "date": "all", "indices": "ndre", "output": output}
    season = {"catalog": inputs / "catalog.json", "end": END}
    return superresolve(inputs / "farm.geojson", progress=progress, **settings, **season)


def _simulate(inputs: Path) -> None:
    log.info(f"Simulating {DATES} partly cloudy dates in {inputs}. This is not real imagery.")
    farm = draw_farm(SIDE, DATES, seed=1)
    series = simulate_series(farm.grounds, seed=1, clouds=CLOUDS)
    write_catalog(inputs, write_scenes(inputs / "sentinel-2-l2a", series, coarse=True))
    west, _, _, north = series_box(series).outline.bounds
    placed = (affine_transform(shape, (2, 0, 0, -2, west, north)) for shape in farm.fields.values())
    features = [
        feature(projected(shape, EPSG, LONLAT), {"name": name} | OWNERS.get(name, {}))
        for shape, name in zip(placed, farm.fields, strict=True)
    ]
    write_whole(inputs / "farm.geojson", collection(features))
