import os

import numpy as np
import pytest
import torch
from browsing import browser  # noqa: F401
from distributed import Client
from faults import check, finish, job, undisturbed  # noqa: F401
from season import simulate_season
from support import END, Site, dask_scheduler, dask_worker

import s2superf
from s2superf.core.counts import to_counts
from s2superf.engine.memory import keep_freed_memory
from s2superf.simulate.ground import draw_ground
from s2superf.simulate.series import simulate_series
from s2superf.simulate.stac import write_catalog, write_scene, write_scenes
from s2superf.sources import download
from s2superf.sources.pixels import S2CLOUDLESS_BANDS
from s2superf.sources.stac import search

# Nothing may look for real credentials, or leave this machine to find them.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_CONFIG_FILE": os.devnull,
    "CPL_AWS_AUTODETECT_EC2": "NO",
    "PROJ_NETWORK": "OFF",
    "XDG_CACHE_HOME": os.devnull,  # for what outlives one test
}
torch.set_num_threads(1)
keep_freed_memory()  # as the command does


@pytest.fixture(scope="session")
def ground():
    return draw_ground(480, 560, seed=3)


@pytest.fixture(scope="session")
def site(ground, tmp_path_factory):
    """Nine dates from 1 June. Date 2 is overcast, 5 and 8 are part cloudy; a harvest precedes 6."""
    cut = ground.harvested(sorted(set(ground.parcels.flat))[1::4])
    grounds = [ground.reflectance if date < 6 else cut for date in range(9)]
    series = simulate_series(grounds, seed=5, clouds={2: 1, 5: 0.12, 8: 0.3})
    folder = tmp_path_factory.mktemp("site")
    items = write_scenes(folder / "scenes", series, coarse=True)
    return Site(series, items, write_catalog(folder, items))


@pytest.fixture(scope="session")
def season(tmp_path_factory):
    return simulate_season(tmp_path_factory.mktemp("season"))


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    """One real cluster, which spares each command that uses it the import of torch."""
    with dask_scheduler() as address, dask_worker(address, tmp_path_factory.mktemp("worker")):
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=120)
        yield address


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def l1c_items(site, tmp_path):
    """Vegetation at the top of the atmosphere; on date 1 the west is under thick cloud."""
    ground = dict(
        zip(
            S2CLOUDLESS_BANDS,
            (0.115, 0.085, 0.045, 0.09, 0.3, 0.33, 0.09, 0.001, 0.15, 0.06),
            strict=True,
        )
    )
    cloud = dict(
        zip(
            S2CLOUDLESS_BANDS,
            (0.6, 0.58, 0.58, 0.58, 0.62, 0.64, 0.3, 0.01, 0.5, 0.38),
            strict=True,
        )
    )
    items = []
    for date in (0, 1):
        rasters = {}
        for band in (*S2CLOUDLESS_BANDS, "green"):
            plane = np.full(site.box.shape, ground.get(band, 0.075))
            plane[:, : 112 * date] = cloud.get(band, 0.56)
            rasters[band] = to_counts(plane)
        items.append(
            write_scene(
                tmp_path / "l1c", f"S2C_{date}_L1C", site.series.times[date], rasters, site.box
            )
        )
    return items


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(search, "RETRY", search.RETRY.new(backoff_factor=0))
    monkeypatch.setattr(download, "WAITS", (0, 0))
    monkeypatch.setattr(download, "THROTTLED_WAITS", (0, 0))
    monkeypatch.setattr(search, "WAITS", (0, 0))


@pytest.fixture
def run(site, tmp_path):
    """`superresolve` on the simulated site, unless told otherwise."""

    def run(aoi=None, **settings):
        defaults = {
            "catalog": site.catalog,
            "end": END,
            "output": tmp_path / "out",
        }
        return s2superf.superresolve(aoi, **defaults | settings)

    return run
