"""The real pipeline on a small simulated farm."""

import json
import logging
from typing import TextIO

import shapely
from shapely.affinity import affine_transform

from s2superf.commands.result import Result
from s2superf.commands.run import run
from s2superf.core.geometry import LONLAT, projected
from s2superf.core.projections import use_working_proj_data
from s2superf.core.settings import Settings
from s2superf.export.index import check_ours
from s2superf.simulate.farm import draw_farm
from s2superf.simulate.series import simulate_series
from s2superf.simulate.stac import EPSG, series_box, write_catalog, write_scenes
from s2superf.store.local import LocalStore
from s2superf.store.output import locked

log = logging.getLogger(__name__)

DATES, SIDE = 10, 640
CLOUDS = {1: 0.3, 4: 1.0, 6: 0.12}


def run_demo(output: str, progress: TextIO | None = None) -> Result:
    use_working_proj_data()
    store = LocalStore(output)
    inputs = store.root / "simulated-input"
    with locked(store):
        check_ours(store)
    log.info(f"Simulating {DATES} partly cloudy dates in {inputs}. This is not real imagery.")
    farm = draw_farm(SIDE, DATES, seed=1)
    series = simulate_series(farm.grounds, seed=1, clouds=CLOUDS)
    catalog = write_catalog(inputs, write_scenes(inputs / "sentinel-2-l2a", series, coarse=True))
    west, _, _, north = series_box(series).outline.bounds
    features = [
        {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": shapely.geometry.mapping(
                projected(affine_transform(shape, (2, 0, 0, -2, west, north)), EPSG, LONLAT)
            ),
        }
        for name, shape in farm.fields.items()
    ]
    aoi = inputs / "farm.geojson"
    aoi.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    season = {"end": series.times[-1].date(), "date": "all", "indices": "ndre"}
    return run(
        Settings.of(aoi=aoi, id_field="name", catalog=catalog, output=output, **season), progress
    )
