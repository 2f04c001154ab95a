"""A GPU that this machine lacks, and tasks that keep a diary. Worker processes import this too."""

import os
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from s2superf.core.counts import Origin, to_counts
from s2superf.core.times import as_texts
from s2superf.masking.stack import Burst
from s2superf.pipeline.solve import _save_layers

TASKS = {
    "read": "read_block",
    "survey": "survey_tiles",
    "calibrate": "calibrate_site",
    "solve": "solve_tiles",
    "publish": "perform_steps",
}
PATIENCE = 90  # seconds


def pretend_gpu(patch, diary, solver, gates=None):
    """`patch` is a `MonkeyPatch`. By stage, `gates` are asked whether an order may begin yet."""
    patch.setattr("s2superf.engine.start.visible_gpus", lambda device: ["0"])
    patch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    for stage, name in TASKS.items():
        module = import_module(f"s2superf.pipeline.{stage}")
        task = solver if stage == "solve" else Original(module, name)
        patch.setattr(module, name, partial(noted, diary, stage, task, (gates or {}).get(stage)))


class Original:
    """A task by its name, which in a worker process nothing has replaced."""

    def __init__(self, module, name):
        self.place, self.task = (module.__name__, name), getattr(module, name)

    def __call__(self, order, work):
        return self.task(order, work)

    def __reduce__(self):
        return found, self.place


def found(module, name):
    task = getattr(import_module(module), name)
    return task.args[2] if isinstance(task, partial) else task


def noted(diary, stage, task, gate, order, work):
    deadline = time.monotonic() + PATIENCE
    while gate and not gate(order):
        assert time.monotonic() < deadline, f"a task of {stage} waited in vain"
        time.sleep(0.02)
    start = time.time()
    answer = task(order, work)
    with diary.open("a") as file:
        print(stage, os.getpid(), start, time.time(), file=file)
    return answer


def entries(diary):
    """Each finished task's stage, process, start and end."""
    lines = map(str.split, diary.read_text().splitlines() if diary.exists() else [])
    return [(stage, *map(float, numbers)) for stage, *numbers in lines]


def sleeping(km2_per_second, order, work):
    """Takes as long as a GPU of that speed, and merely repeats the date's pixels."""
    scale = order.solving.settings.scale
    time.sleep(sum(tile.extent.core.area for tile in order.tiles) / 1e4 / km2_per_second)
    for tile in order.tiles:
        burst = Burst.of(work.load(tile.burst)).over(tile.extent.kept)
        for shown, _ in tile.shown:
            counts = to_counts(burst.frames[burst.dates.index(shown)])
            large, ones = counts.repeat(scale, 2).repeat(scale, 1), np.ones_like(counts)
            layers = {"reflectance": large, "uncertainty": large // 20, "origin": ones * Origin.OWN}
            layers |= {"original": counts, "observed": counts, "error": ones[:1]}
            layers |= {"red_nir_uncertainty": ones[:2], "lakes": 0 * ones[:1]}
            layers |= {"quality": ones[:2], "shift": ones[:2] << 15}
            layers["times"] = np.array(as_texts(burst.dates))
            _save_layers(work, order.solving.stem(tile, shown), layers)
