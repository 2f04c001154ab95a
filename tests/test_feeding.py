"""Other work goes on while a GPU solves. Tasks wait for each other here, so nothing is timed."""

from functools import partial

import numpy as np
import pytest
from stand_ins import entries, pretend_gpu, sleeping
from support import lonlat, pixels, write_geojson

from s2superf.engine import machine
from s2superf.engine.base import Stage
from s2superf.engine.threads import Threads
from s2superf.pipeline import head_start
from s2superf.pipeline.solve import solve_tiles
from s2superf.store.work import Work


@pytest.fixture
def farm(site, tmp_path):
    """Two fields so far apart that each is a site."""
    shapes = [lonlat(site.part(top, top, 10, 10)) for top in (2, 82)]
    aoi = write_geojson(tmp_path / "farm.geojson", shapes, id="ab")
    return {"aoi": aoi, "id_field": "id", "tile_size": 16, "scale": 2, "start": "2025-06-20"}


def after_a_solve(diary):
    """Holds back the masking of the second field."""

    def gate(order):
        held = any(1 in tile.shapes for tile in order.tiles)
        return not held or "solve" in diary.read_text() if diary.exists() else not held

    return {"survey": gate}


def test_other_processes_mask_while_the_gpus_worker_solves(run, farm, tmp_path, monkeypatch):
    diary = tmp_path / "diary"
    pretend_gpu(monkeypatch, diary, partial(sleeping, 1), after_a_solve(diary))
    monkeypatch.setattr("s2superf.engine.start.cpu_workers", lambda beside: 2)
    result = run(**farm, workers=1)
    assert (result.device, len(result.items), result.tiles_reused) == ("cuda", 2, 0)
    stages = [stage for stage, *_ in entries(diary)]
    assert "survey" in stages[stages.index("solve") :] and stages.count("solve") == 2
    solvers = {process for stage, process, *_ in entries(diary) if stage == "solve"}
    assert len(solvers) == 1
    assert not solvers & {process for stage, process, *_ in entries(diary) if stage != "solve"}


def test_a_result_is_published_while_the_next_is_solved(run, farm, tmp_path, monkeypatch):
    def gate(order):
        first = all(stage != "solve" for stage, *_ in entries(diary))
        return first or list(tmp_path.glob("out/a_*/*.json"))

    diary = tmp_path / "diary"
    pretend_gpu(monkeypatch, diary, partial(sleeping, 1), {"solve": gate})
    assert len(run(**farm, method="field").items) == 2
    late = [stage for stage, *_ in entries(diary) if stage in ("solve", "publish")]
    assert late == ["solve", "publish"] * 2


def test_a_wrong_guess_of_the_date_changes_nothing(run, farm, tmp_path, monkeypatch):
    plain, diary = run(**farm, output=tmp_path / "plain").items, tmp_path / "diary"

    def on_the_cpu(order, work):
        solve_tiles(order._replace(device="cpu"), work)

    pretend_gpu(monkeypatch, diary, on_the_cpu, after_a_solve(diary))
    monkeypatch.setattr("s2superf.engine.start.CPU_COUNT", 2)
    monkeypatch.setattr(head_start, "choose_shown", lambda *_: [0])
    for ours, theirs in zip(run(**farm).items, plain, strict=True):
        assert ours.id == theirs.id
        assert np.array_equal(*(pixels(one.assets["reflectance"]) for one in (ours, theirs)))
    assert [stage for stage, *_ in entries(diary)].count("solve") > 2


@pytest.mark.parametrize(
    ("cores", "gigabytes", "gpus", "helpers"),
    [(16, 128, 1, 15), (16, 12, 2, 2), (1, 64, 1, 0), (8, 4, 1, 0), (8, 1, 0, 1)],
)
def test_helpers_keep_within_the_quota_and_the_memory(monkeypatch, cores, gigabytes, gpus, helpers):
    monkeypatch.setattr(machine, "CPU_COUNT", cores)
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", gigabytes * 10**9)
    assert machine.cpu_workers(beside=gpus) == helpers


@pytest.mark.parametrize("seed", range(5))
def test_no_task_starts_before_what_it_needs(seed):
    rng, stages, done = np.random.default_rng(seed), [Stage(at_once=2), Stage()], []

    def task(order, work):
        assert set(order[1]) <= set(done)
        done.append(order[0])

    with Threads(Work(None, ""), "cpu", 4) as engine:
        for number in range(40):
            needs = rng.permutation(number)[:3].tolist()
            engine.add(rng.choice(stages), task, (number, needs), needs=needs, gives=[number])
        for stage in stages:
            list(engine.following(stage))
    assert sorted(done) == list(range(40))
