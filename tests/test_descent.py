"""The two neural fields, and what a researcher sets and reads."""

import csv
import json
import logging
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage
from support import END, area, bicubic, cli, frames_of, gain_db, record, reflectance, rms

import s2superf
from s2superf.simulate.ground import draw_ground
from s2superf.simulate.series import simulate_series
from s2superf.solve.calibrate import calibrate
from s2superf.solve.descent import LAST_PACE, AdamW, Descent
from s2superf.solve.fast import FastOptions
from s2superf.solve.filters import filtered, frequencies
from s2superf.solve.fit import Frames
from s2superf.solve.paper import FourierField
from s2superf.solve.recipe import Recipe, fit_tiles
from s2superf.solve.render import Renderer
from s2superf.solve.sensor import PooledPixels, Sentinel2


@pytest.fixture(scope="module")
def series(ground):
    """Date 3 has a cloud that no mask knows of."""
    return simulate_series([ground.reflectance[:, :280, :280]] * 8, seed=0, clouds={3: 0.3})


@pytest.fixture(scope="module")
def recipe(ground):
    larger = simulate_series([ground.reflectance] * 6, seed=1)
    return Recipe(5, "field", 120, calibration=calibrate([frames_of(larger)]))


def test_our_optimiser_takes_torchs_steps():
    start, steps = torch.linspace(-1, 2, 7), 20
    theirs = start.clone().requires_grad_()
    optimiser = torch.optim.AdamW([theirs], 0.1, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps, 0.1 * LAST_PACE)
    ours = AdamW({"x": start}, Descent(steps), lambda name: 0.1, 0.05)
    for _ in range(steps):
        optimiser.zero_grad()
        (theirs.sin().sum() + theirs.square().sum()).backward()
        optimiser.step()
        schedule.step()
        ours.step(["x"], [lambda own: own["x"].sin().sum(), lambda own: own["x"].square().sum()])
    assert torch.allclose(ours.parameters["x"], theirs, atol=1e-5)


def test_the_field_aligns_unfolds_aliases_and_learns_where_cloud_is(series, recipe):
    frames = frames_of(series)

    def fitted(**options):
        own = replace(recipe, options=FastOptions(**options))
        fit = own.fit(frames)
        return fit, gain_db(Renderer(frames, fit, own).image(torch.arange(8)).reflectance, series)

    (fit, gain), (_, plain) = fitted(), fitted(sensor=Sentinel2(use_lattice=False))
    assert gain > plain + 0.5 and gain > 2
    assert np.abs(fit.affine.numpy() - series.affines)[:, :, 0].max() < 0.05
    assert fit.losses[-20:].mean() < fit.losses[:20].mean()
    rim = (series.opacity[3] > 0.3) & (series.opacity[3] < 0.9)
    assert fit.variance[3, 0][rim].median() > 3 * fit.variance[2, 0][rim].median()


@pytest.mark.parametrize("method", ["field", "paper"])
def test_a_batch_a_seed_and_a_loss(series, recipe, method):
    whole, recipe = (
        frames_of(series).on([0, 1, 2]),
        replace(recipe, method=method, scale=2, steps=4),
    )
    tiles = [
        Frames(whole.values[..., :16, part], whole.weights[..., :16, part], whole.orbits)
        for part in (slice(16), slice(30, 46))
    ]
    tiles[1].weights[0, :, :12] = 0  # so that `paper` holds another frame fixed there
    heard = []
    together = fit_tiles(tiles, replace(recipe, advance=heard.append))
    alone = [recipe.fit(tile).canvas for tile in tiles]
    assert sum(heard) == pytest.approx(2) and together[0].losses.shape == (4,)
    assert all(rms(a.canvas - b) < 2e-5 for a, b in zip(together, alone, strict=True))
    assert torch.equal(recipe.fit(tiles[0]).canvas, alone[0])
    for other in (replace(recipe, seed=1), replace(recipe, options=FastOptions(loss="mse"))):
        assert not torch.equal(other.fit(tiles[0]).canvas, alone[0])
    on_meta = Frames(tiles[0].values.to("meta"), tiles[0].weights.to("meta"), whole.orbits)
    assert recipe.fit(on_meta).canvas.shape == (4, 32, 32)  # so no value is read on the host


@pytest.mark.parametrize("method", ["field", "paper"])
def test_a_withheld_date_hardly_moves_the_field(series, recipe, method):
    whole, recipe = (
        frames_of(series).on([0, 1, 2]),
        replace(recipe, method=method, scale=2, steps=9),
    )
    frames = Frames(whole.values[..., :16, :16], whole.weights[..., :16, :16], whole.orbits)
    marked = frames.values.clone()
    marked[2, :, 6:9, 6:9] += 0.02

    def change(fused):
        both = (frames._replace(values=values) for values in (frames.values, marked))
        plain, other = (recipe.fit(one, fused=fused).canvas for one in both)
        return (other - plain)[:, 12:18, 12:18].mean().abs()

    assert change(torch.tensor([1.0, 1, 0])) < 0.25 * change(None)


def test_the_papers_field_is_blurred_as_its_sensor_says():
    sensor, values = PooledPixels(4, (0.5, 0.7)), torch.zeros(1, 2, 24, 24)
    model = FourierField(values, sensor, torch.ones(1), torch.Generator().manual_seed(0))
    sharp = model.decoded(model.first, 0, slice(0, 24))[0]
    optics = sensor.transfer(frequencies((24, 24), 4, "cpu"))
    optics = optics / PooledPixels(4).transfer(frequencies((24, 24), 4, "cpu")).where(
        optics != 0, 1
    )
    expected = torch.nn.functional.avg_pool2d(filtered(sharp, optics), 4)
    found = model.sensed(model.first, 0, slice(0, 24))[0]
    assert rms(found - expected, 4) < 0.05 * rms(found - found.mean((1, 2), keepdim=True))


def test_the_paper_method_aligns_and_discounts_unmasked_cloud():
    scene = ndimage.gaussian_filter(draw_ground(96, 96, seed=2).reflectance[:3], 1.5, axes=(1, 2))
    shifts = np.array([[0, 0], [0.5, -0.3], [-0.4, 0.5], [0.2, 0.4], [-0.3, -0.5]])
    moved = [[ndimage.shift(band, -4 * shift)[32:64, 32:64] for band in scene] for shift in shifts]
    values = torch.nn.functional.avg_pool2d(torch.tensor(np.array(moved), dtype=torch.float32), 2)
    values[4, :, 3:9, 4:10] += 0.05
    frames = Frames(values, torch.ones_like(values[:, :1]), (0,) * 5)
    gnll, mse = (
        Recipe(2, "paper", 400, options=FastOptions(loss=loss)).fit(frames)
        for loss in ("gnll", "mse")
    )
    assert np.abs(gnll.affine[:4, :, 0].numpy() - 2 * shifts[:4]).max() < 0.15
    truth = scene[:, 32:64, 32:64]
    assert rms(gnll.canvas.numpy() - truth, 3) < rms(mse.canvas.numpy() - truth, 3)


def test_a_run_with_the_field_shows_progress_and_writes_its_loss(site, scheduler, tmp_path):
    box = site.part(40, 40, 12, 12)
    settings = {"method": "field", "steps": 30, "seed": 3, "write_fit": True, "bands": "swir16"}
    settings |= {"catalog": site.catalog, "end": END, "scheduler": scheduler, "output": tmp_path}
    done = cli("run", "--json", "--log-format=json", **area(box), **settings)
    lines = map(json.loads, done.stderr.splitlines())
    assert any(line.get("stage") == "Solving" and 0 < line["done"] < 1 for line in lines)
    (item,) = s2superf.superresolve(**area(box), **settings).items
    assert record(item)["settings"]["seed"] == 3 and record(item)["decoder"] is None
    plain, truth = bicubic(site.series.frames[7])[:, *box.within(site.box, 5)], site.truth(7, box)
    assert rms(reflectance(item)[:4] - truth) < rms(plain - truth)
    with (tmp_path / item.id / "fit-loss.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [int(row["step"]) for row in rows] == list(range(30))
    assert int(rows[0]["east"]) - int(rows[0]["west"]) == 880  # and not the tile's 1,120 m
    with pytest.raises(s2superf.UsageError, match="--seed 3, not 4"):
        s2superf.superresolve(**area(box), **settings | {"seed": 4})


def test_ctrl_c_ends_a_long_descent(site, run, caplog):
    def interrupt(record):
        if record.getMessage().startswith("Solving"):
            raise KeyboardInterrupt
        return True

    caplog.set_level(logging.INFO, "s2superf")
    caplog.handler.addFilter(interrupt)
    steps = []
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(AdamW, "_move", lambda self, *_: steps.append(len(self.losses)))
        run(**area(site.part(40, 40, 2, 2)), method="paper", steps=100, scale=2)
    caplog.handler.removeFilter(interrupt)
    assert max(steps) < 90


def test_a_wider_blur_is_undone_harder(site, run, tmp_path):
    settings = area(site.part(40, 40, 12, 12)) | {"scale": 2, "products": "reflectance"}
    narrow, wide = (
        np.diff(reflectance(run(**settings, blur=blur, output=tmp_path / blur).items[0])).std()
        for blur in ("0.4", "0.6,0.6,0.6,0.6")
    )
    assert wide > 1.05 * narrow
