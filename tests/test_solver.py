"""The solvers against simulated truth."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage
from support import frames_of, gain_db, rms, sharpened

from s2superf.core.grid import Box
from s2superf.core.settings import RasterSettings
from s2superf.core.sky import Sky
from s2superf.masking.screening import screen
from s2superf.masking.stack import Burst
from s2superf.pipeline.layers import solve_layers
from s2superf.simulate.ground import mottle
from s2superf.simulate.instrument import Instrument
from s2superf.simulate.series import simulate_series
from s2superf.solve import render
from s2superf.solve.batching import batch_size
from s2superf.solve.calibrate import calibrate
from s2superf.solve.calibration import USUAL_NOISE
from s2superf.solve.change import Growth
from s2superf.solve.decoder import decode
from s2superf.solve.fast import FastOptions, fit_fast
from s2superf.solve.filters import frequencies, shape_of
from s2superf.solve.fit import Frames
from s2superf.solve.lineup import lined_up
from s2superf.solve.recipe import Recipe, fit_tiles
from s2superf.solve.sensor import Sentinel2

PLAIN = Sentinel2(use_lattice=False)


@pytest.fixture(scope="module")
def series(ground):
    return simulate_series([ground.reflectance] * 10, seed=0)


def test_known_shifts_and_rotations_are_recovered(ground):
    series = simulate_series([ground.reflectance] * 8, seed=1, rotation=0.003)
    errors = {}
    for refine in (True, False):
        affines = sharpened(frames_of(series), refine_alignment=refine)[1].affine.numpy()
        errors[refine] = np.abs(affines - series.affines)
    assert np.abs(series.affines[:, :, 1:]).max() > 0.003
    assert errors[True][:, :, 0].max() < 0.02 and errors[True][:, :, 1:].max() < 5e-4
    assert errors[True][:, :, 0].mean() < errors[False][:, :, 0].mean()


def test_shifts_of_over_a_pixel_are_recovered(ground):
    rng = np.random.default_rng(0)
    affines = np.zeros((4, 2, 3))
    affines[:, :, 0] = [[1.4, -0.9], [-1.4, 0.2], [0.3, 1.6], [-0.3, -0.9]]
    values = torch.tensor(
        np.array([Instrument().observe(ground.reflectance, rng, a) for a in affines])
    )
    _, fit = sharpened(Frames(values, torch.ones_like(values[:, :1]), (0,) * 4))
    assert np.abs(fit.affine.numpy() - affines)[:, :, 0].max() < 0.03


@pytest.mark.parametrize(
    "instrument",
    [
        Instrument(),
        Instrument(sway=1.0),
        Instrument(relief=0.7),
        Instrument(join=True),
        Instrument(turn=40),
    ],
    ids=["usual", "sway", "relief", "module join", "75 north"],
)
def test_the_lattice_is_found_and_adds_detail(ground, instrument):
    series = simulate_series([ground.reflectance] * 10, seed=2, instrument=instrument)
    image, fit = sharpened(frames_of(series))
    plain, _ = sharpened(frames_of(series), sensor=PLAIN)
    assert fit.lattice.min() == 1
    assert gain_db(image.reflectance, series) > gain_db(plain.reflectance, series) + 1
    assert gain_db(plain.reflectance, series) > 2.5


@pytest.mark.parametrize("noise", [(0.0015, 0.0015, 0.0015, 0.003), (0.003, 0.002, 0.004, 0.007)])
def test_the_noise_is_measured_on_flat_ground(ground, noise):
    fields = ground.reflectance.copy()
    fields[:, :, 200:] = np.reshape([0.03, 0.04, 0.03, 0.13], (4, 1, 1))
    series = simulate_series([fields] * 6, seed=0, instrument=Instrument(noise=noise))
    assert calibrate([frames_of(series)]).noise == pytest.approx(noise, rel=0.15)


def test_a_towns_aliases_are_not_taken_for_noise():
    town = 0.2 + 0.08 * mottle(np.random.default_rng(0), (400, 400), 2) * np.ones((4, 1, 1))
    assert calibrate([frames_of(simulate_series([town] * 6, seed=0))]).noise == USUAL_NOISE


def test_a_site_lends_its_lattice_to_a_tile_that_shows_none(series):
    sea = frames_of(simulate_series([np.full((4, 300, 300), 0.03)] * 10, seed=1))
    assert calibrate([sea]).lattices[0][2] == [0, 0]
    alone, pooled = (calibrate([frames_of(series), *more]).lattices[0] for more in ([], [sea] * 2))
    assert pooled == alone and alone[2] == [1, 1]


def test_without_a_lattice_the_result_is_the_plain_models(series):
    frames = frames_of(series)
    frames = frames._replace(values=frames.values.flip(-1))
    image, fit = sharpened(frames)
    assert fit.lattice.max() == 0
    assert torch.equal(image.reflectance, sharpened(frames, sensor=PLAIN)[0].reflectance)


def test_waves_that_differ_on_every_date_leave_no_ripples(ground):
    rng, grounds = np.random.default_rng(0), []
    for _ in range(10):
        grounds.append(ground.reflectance.copy())
        grounds[-1][:, :, 280:] = 0.06 + 0.015 * mottle(rng, (480, 280), 3)
    image, fit = sharpened(frames_of(simulate_series(grounds, seed=0)))
    sea = image.reflectance.numpy()[:, 40:-40, 330:-40]
    assert fit.lattice.min() > 0
    assert rms(sea - ndimage.gaussian_filter(sea, 1.2, axes=(1, 2))) < 0.15 * sea.std()


def test_a_field_that_dries_in_patches_leaves_no_ripples_in_the_canvas(ground, monkeypatch):
    patches, grounds = mottle(np.random.default_rng(0), (480, 280), 3), []
    for dryness in np.linspace(0, 0.03, 10):
        grounds.append(ground.reflectance.copy())
        grounds[-1][:, :, 280:] = 0.2 + dryness * patches
    frames = frames_of(simulate_series(grounds, seed=0, mottling=0))
    calibration = calibrate([frames])

    def ripple():
        field = fit_fast(frames, calibration).canvas[:, 20:-20, 130:-20]
        radius = frequencies(shape_of(field), 1, "cpu").norm(dim=0)
        window = torch.outer(*map(torch.hann_window, shape_of(field)))
        return torch.fft.fft2((field - field.mean()) * window)[:, radius > 0.33].norm()

    kept_out = ripple()
    monkeypatch.setattr(Growth, "removed_from", lambda self, residuals, shares: residuals)
    assert kept_out < 0.6 * ripple()


def test_gnll_beats_mse_when_clouds_are_unmasked(ground):
    series = simulate_series(
        [ground.reflectance] * 10, seed=3, clouds=dict.fromkeys((2, 4, 7, 9), 0.4)
    )
    gnll, mse = (
        gain_db(sharpened(frames_of(series), loss=loss)[0].reflectance, series)
        for loss in ("gnll", "mse")
    )
    assert gnll > mse + 0.15


def test_dates_that_join_in_the_last_pass_are_aligned_and_add_detail(ground):
    series = simulate_series([ground.reflectance[:, :400, :400]] * 16, seed=4)
    frames = frames_of(series)
    frames.weights[1, :, 20:] = 0
    assert 1 not in lined_up(frames.orbits, frames.weights, 6, 16).order[:6]
    (image, fit), (few, _) = sharpened(frames, leaders=6), sharpened(frames.on([0, *range(2, 7)]))
    every = gain_db(sharpened(frames)[0].reflectance, series)
    assert gain_db(image.reflectance, series) > every - 0.2
    assert gain_db(image.reflectance, series) > gain_db(few.reflectance, series) + 0.3
    assert np.abs(fit.affine.numpy() - series.affines)[2:, :, 0].max() < 0.03


def test_bfloat16_changes_the_image_far_less_than_its_uncertainty(series, monkeypatch):
    images = []
    for rounding in (False, True):
        monkeypatch.setattr(decode, "has_bfloat16", lambda rounding=rounding: rounding)
        images.append(sharpened(frames_of(series).on([0, 1, 2]))[0])
    exact, rounded = images
    assert 0 < rms((rounded.reflectance - exact.reflectance) / exact.deviation) < 0.03


def test_a_withheld_date_gives_the_canvas_nothing(series):
    frames, fused = frames_of(series), torch.arange(10).ne(4).float()
    calibration, marked = calibrate([frames]), frames.values.clone()
    marked[4, :, 40:43, 50:53] += 0.02
    one, other = (
        fit_fast(frames._replace(values=values), calibration, fused=fused).canvas
        for values in (frames.values, marked)
    )
    assert (one - other).abs().max() < 1e-3


def test_masked_values_do_not_matter(series):
    frames = frames_of(series)
    frames.weights[3, :, 20:50, 30:] = 0
    spoilt = frames._replace(values=torch.where(frames.weights > 0, frames.values, 0.9))
    assert torch.allclose(
        sharpened(frames)[0].reflectance, sharpened(spoilt)[0].reflectance, atol=1e-4
    )


@pytest.mark.parametrize("value", [0.0, -0.02, 0.3])
def test_featureless_frames_stay_featureless(value):
    frames = Frames(torch.full((3, 4, 20, 34), value), torch.ones(3, 1, 20, 34), (0, 0, 1))
    image, _ = sharpened(frames)
    assert torch.allclose(image.reflectance, torch.tensor(value), atol=2e-3)
    assert image.deviation.isfinite().all()


def test_the_90_percent_interval_covers_the_truth(series):
    """This ground is less noisy than real scenes, so here the interval errs on the wide side."""
    image, _ = sharpened(frames_of(series))
    error = (image.reflectance - torch.tensor(series.truth[0])).abs()[:, 40:-40, 40:-40].flatten()
    deviation = image.deviation[:, 40:-40, 40:-40].flatten()
    assert 0.85 < (error < 1.645 * deviation).float().mean() < 0.98
    by_width = torch.stack([part.mean() for part in error[deviation.argsort()].chunk(5)])
    assert (by_width.diff() > 0).all()


def test_uncertainty_grows_where_dates_are_few_cloudy_or_changing(series):
    def growth(change):
        frames = frames_of(series)
        frames.values[5:] *= 1.3
        before = sharpened(frames)[0].deviation
        change(frames)
        return (sharpened(frames)[0].deviation / before)[:, 20:170].median()

    assert growth(lambda frames: frames.weights[1:, :, :40].zero_()) > 1.1
    assert growth(lambda frames: frames.weights[0, :, :40].zero_()) > 1.1
    assert growth(lambda frames: frames.values[0].copy_(frames.values[0].flip(-1))) > 1.1


def test_a_filled_pixel_is_less_certain_the_older_its_fill(series):
    frames = frames_of(series)
    frames.weights[0, :, :40] = 0
    recent, old = (
        sharpened(frames._replace(days=(-gap, *range(9))))[0].deviation for gap in (1, 60)
    )
    assert (old / recent)[:, 20:170].median() > 1.3
    assert torch.allclose(old[:, 220:], recent[:, 220:])


@pytest.fixture(scope="module")
def two_tiles(series):
    whole = frames_of(series)
    whole.weights[4, :, :, 40:] = 0
    orbits = (0, 1) * 5
    return [
        Frames(whole.values[..., part], whole.weights[..., part], orbits)
        for part in (slice(72), slice(40, 112))
    ]


def test_a_batch_gives_each_tiles_own_result(two_tiles):
    recipe = Recipe(5, calibration=calibrate(two_tiles))
    for together, frames in zip(fit_tiles(two_tiles, recipe), two_tiles, strict=True):
        assert torch.allclose(
            together.canvas, fit_fast(frames, recipe.calibration).canvas, atol=5e-5
        )


def test_tiles_with_different_clear_dates_share_a_batch(site, monkeypatch):
    monkeypatch.setattr(decode, "has_bfloat16", lambda: False)  # which magnifies any rounding
    frames, times = site.series.frames.copy(), tuple(site.series.times)
    sky, haze = screen(frames, np.zeros(frames[:, 0].shape, np.uint8), times, True, {})
    sky[0, :, :60] = Sky.CLOUD
    whole = Burst(frames, sky, haze, times, (0,) * 9, Box(0, 0, 96, 112))
    bursts = [whole.over(box) for box in (Box(0, 0, 96, 56), Box(0, 56, 96, 112))]
    order, shown = RasterSettings(scale=3, products="reflectance"), [[7], [0, 5]]

    calibration = calibrate([frames_of(site.series, whole.ground)])

    def solved(tiles):
        chosen = [(bursts[n], bursts[n].grid.padded(-8), shown[n]) for n in tiles]
        return [
            layers["reflectance"]
            for *_, layers in solve_layers(*zip(*chosen, strict=True), order, calibration, "cpu")
        ]

    for together, alone in zip(solved([0, 1]), solved([0]) + solved([1]), strict=True):
        assert np.abs(together.astype(int) - alone).max() <= 1


def test_a_batch_is_halved_when_memory_runs_out(two_tiles, monkeypatch):
    real, sizes = torch.vmap, []

    def small_device(function, **options):
        def run(values, weights):
            sizes.append(len(values))
            if len(values) > 2:
                raise torch.OutOfMemoryError
            return real(function, **options)(values, weights)

        return run

    monkeypatch.setattr(torch, "vmap", small_device)
    fits = fit_tiles([*two_tiles, two_tiles[0]], Recipe(5, options=FastOptions(passes=1)))
    assert sizes == [3, 2] and torch.allclose(fits[0].canvas, fits[2].canvas, atol=5e-5)


def test_batches_are_sized_from_free_memory():
    assert [batch_size(int(gigabytes * 1e9), 30, (184, 184)) for gigabytes in (1, 12, 80)] == [
        1,
        4,
        16,
    ]


def test_the_fit_and_the_decoder_never_read_a_value_on_the_host(two_tiles):
    """Meta tensors hold no values, so any synchronisation would raise."""
    frames = two_tiles[0]
    recipe = Recipe(3, coarse_blur=(0.5,), calibration=calibrate([frames]))
    frames = Frames(frames.values.to("meta"), frames.weights.to("meta"), frames.orbits)
    fit = fit_fast(frames, recipe.calibration)
    renderer = render.Renderer(frames, fit, recipe, frames.values[:, :1])
    assert renderer.image(torch.arange(10, device="meta")).deviation.shape == (5, 288, 216)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_agrees_with_the_cpu(two_tiles):
    on_gpu = [Frames(tile.values.cuda(), tile.weights.cuda(), tile.orbits) for tile in two_tiles]
    recipe = Recipe(5, calibration=calibrate(on_gpu))
    for fit, frames in zip(fit_tiles(on_gpu, recipe), two_tiles, strict=True):
        assert (fit.canvas.cpu() - fit_fast(frames, recipe.calibration).canvas).abs().max() < 5e-4
    images = [sharpened(frames)[0].reflectance.cpu() for frames in (on_gpu[0], two_tiles[0])]
    assert (images[0] - images[1]).abs().mean() < 1e-4
    for method in ("field", "paper"):
        descending = replace(recipe, method=method, steps=3)
        fit, _ = fit_tiles(on_gpu, descending)
        assert (fit.canvas.cpu() - descending.fit(two_tiles[0]).canvas).abs().mean() < 1e-3
