"""Fixtures and helpers for runs that are disturbed."""

import json
import subprocess
from contextlib import contextmanager

import numpy as np
import pystac
import pytest
from support import COMMAND, END, area, arguments, pixels, started

import s2superf

TILES = 4


@pytest.fixture(scope="session")
def job(site):
    box = area(site.part(4, 4, 56, 56))
    return box | {"tile_size": 32, "scale": 3, "catalog": site.catalog, "end": END, "device": "cpu"}


@pytest.fixture(scope="session")
def undisturbed(job, tmp_path_factory):
    (item,) = s2superf.superresolve(**job, output=tmp_path_factory.mktemp("calm")).items
    return {product: pixels(path) for product, path in item.assets.items()}


@pytest.fixture
def check(undisturbed):
    """That an output holds the undisturbed pixels, and nothing unfinished."""

    def check(output):
        (item,) = pystac.Catalog.from_file(output / "catalog.json").get_items()
        for product, expected in undisturbed.items():
            assert np.array_equal(pixels(item.assets[product].get_absolute_href()), expected)
        assert not [*output.rglob("*.npz"), *output.rglob("*.partial"), *output.rglob("run.json")]

    return check


@pytest.fixture
def finish(job, check, tmp_path):
    """Run the job to its end, and check it."""

    def finish(**changes):
        result = s2superf.superresolve(**job | changes, output=tmp_path)
        check(tmp_path)
        return result

    return finish


def solved(output):
    """One file for each tile that is solved."""
    return list(output.glob(".s2superf/*/*.uncertainty.npz"))


def last_run(output):
    return json.loads((output / "last-run.json").read_text())


@contextmanager
def running(output, command=COMMAND, env=None, **settings):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": env}
    with started(*command, "run", "--json", *arguments(**settings, output=output), **pipes) as run:
        yield run


def interrupted(monkeypatch, step, error=KeyboardInterrupt, **settings):
    """Run until `step` of the workflow, which fails."""

    def fail(*arguments):
        raise error

    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr(f"s2superf.commands.run.{step}", fail)
        s2superf.superresolve(**settings)
