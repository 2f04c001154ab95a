"""The real pipeline on a small simulated series."""

import logging
from typing import TextIO

import shapely

from s2superf.aoi.geometry import LONLAT, projected
from s2superf.export.index import check_ours
from s2superf.projections import use_working_proj_data
from s2superf.settings import Settings
from s2superf.simulate.ground import draw_ground
from s2superf.simulate.series import simulate_series
from s2superf.simulate.stac import EPSG, series_box, write_catalog, write_scenes
from s2superf.store.local import LocalStore
from s2superf.store.output import locked
from s2superf.workflows.result import Result
from s2superf.workflows.run import run

log = logging.getLogger(__name__)

DATES, SIDE = 14, 640
CLOUDS = {1: 0.3, 4: 1.0, 6: 0.15, 10: 0.5, 13: 0.6}


def run_demo(output: str, progress: TextIO | None = None) -> Result:
    use_working_proj_data()
    store = LocalStore(output)
    inputs = store.root / "simulated-input"
    with locked(store):
        check_ours(store)
    log.info(f"Simulating {DATES} partly cloudy dates in {inputs}. This is not real imagery.")
    ground = draw_ground(SIDE, SIDE, seed=1)
    after_harvest = ground.harvested(sorted(set(ground.parcels.flat))[3::7])
    grounds = [ground.reflectance if date < 8 else after_harvest for date in range(DATES)]
    series = simulate_series(grounds, seed=1, clouds=CLOUDS)
    catalog = write_catalog(inputs, write_scenes(inputs / "sentinel-2-l2a", series, coarse=True))
    aoi = inputs / "field.geojson"
    aoi.write_text(
        shapely.to_geojson(projected(series_box(series).padded(-10).outline, EPSG, LONLAT))
    )
    settings = Settings.of(aoi=aoi, catalog=catalog, end="2025-08-31", name="demo", output=output)
    return run(settings, progress)
