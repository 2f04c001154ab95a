"""The training's parts, on a few sites and steps."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn.functional import pixel_shuffle, pixel_unshuffle

from s2superf.solve.decoder.decode import Decoder
from s2superf.solve.decoder.network import fine_network
from s2superf.solve.filters import pooled
from s2superf.train import descent, plots
from s2superf.train.examples import Example, fine_examples
from s2superf.train.library import Library, stored_examples
from s2superf.train.sites import draw_site

SEED = 3  # its first sites are small ones


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")

    def train(*options):
        command = [sys.executable, "-m", "s2superf.train", folder, "--weights", folder / "new.npz"]
        return subprocess.run([*command, "--sites=1", *options], capture_output=True, text=True)

    done = train(f"--seed={SEED}", "--steps=2")
    assert done.returncode == 0, done.stderr
    return folder, train


@pytest.fixture
def library(trained):
    return Library(stored_examples(trained[0] / "fine", None, 1, (SEED, 0)))


def test_one_command_makes_weights_and_keeps_two_trainings_apart(trained):
    folder, train = trained
    with np.load(folder / "new.npz") as arrays:
        assert set(arrays) == {"probe", *Decoder().state_dict()}
    other = train("--steps=2")
    assert other.returncode == 1 and other.stderr.count("\n") == 1 and "new folder" in other.stderr


def test_a_site_follows_from_its_seed(library):
    again = fine_examples(draw_site, np.random.default_rng([SEED, 0, 0]))
    for stored, drawn in zip(library.examples, again, strict=True):
        assert torch.equal(stored.wanted, drawn.wanted.bfloat16())


def test_an_interrupted_training_ends_where_a_whole_one_does(library, tmp_path, monkeypatch):
    def weights(checkpoint):
        torch.manual_seed(0)
        network = fine_network()
        descent.descend(network, [library], 3, (0,), tmp_path / checkpoint)
        return torch.nn.utils.parameters_to_vector(network.parameters())

    def interrupt(line):
        raise KeyboardInterrupt

    monkeypatch.setattr(descent, "SAVED_EVERY", 2)
    whole = weights("whole.pt")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(descent.log, "info", interrupt)
        weights("paused.pt")
    assert torch.load(tmp_path / "paused.pt")[0] == 2 and torch.equal(weights("paused.pt"), whole)


def test_turned_crops_keep_their_clues_and_truth_together():
    image = torch.rand(1, 500, 500, generator=torch.Generator().manual_seed(0))
    clues = torch.cat([pooled(image, 10), pixel_unshuffle(pooled(image, 5), 2)])
    library = Library([Example(clues, pooled(image, 2), clues[:1])])
    for seed in range(12):
        clues, wanted, seen = library.batch(np.random.default_rng(seed), 2, 4)
        tenths = wanted.repeat_interleave(2, -2).repeat_interleave(2, -1)
        assert torch.allclose(pooled(wanted, 5), seen) and torch.equal(clues[:, :1], seen)
        assert (pooled(tenths, 5) - pixel_shuffle(clues[:, 1:], 2)).std() < 0.03


@pytest.mark.parametrize("seed", range(10))
def test_plots_divide_their_land(seed):
    rng, land = np.random.default_rng(seed), np.array([[0, 0], [500, 40], [450, 400], [20, 300.0]])
    parts = plots.divided(rng, land, 5000, rng.uniform(0, 0.5))
    assert sum(map(plots.area, parts)) == pytest.approx(plots.area(land), rel=1e-4)
    points = plots.scattered(rng, land, 500)
    assert sum(len(plots.within(part, points)) for part in parts) == len(points) > 200
