"""The decoder invents nothing. None of this ground comes from the code that draws its training."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from support import bicubic, frames_of, gain_db, rms, sharpened

from s2superf.simulate.ground import CROP, ROAD, SOIL, draw_ground, mottle
from s2superf.simulate.instrument import BLUR, Instrument
from s2superf.simulate.series import simulate_series
from s2superf.solve import fast, render
from s2superf.solve.calibrate import calibrate
from s2superf.solve.calibration import USUAL_NOISE
from s2superf.solve.decoder.spline import KNOTS, rasterised
from s2superf.solve.decoder.weights import WEIGHTS
from s2superf.solve.filters import pooled
from s2superf.solve.fit import Frames
from s2superf.solve.recipe import Recipe, fit_tiles
from s2superf.solve.render import Renderer
from s2superf.train.probe import alike, probe

SIDE = 320  # 2 m pixels
NOISY = Instrument(noise=USUAL_NOISE, band_shift=0.03)
ROW, COLUMN = 2.0 * np.indices((SIDE, SIDE)) - SIDE + 1  # metres from the middle


def across(degrees):
    return ROW * np.cos(np.radians(degrees)) + COLUMN * np.sin(np.radians(degrees))


def beyond(metres):
    """The share of each pixel where `metres` is positive."""
    return (metres / 2 + 0.5).clip(0, 1)


def mixed(one, other, share):
    return np.multiply.outer(one, 1 - share) + np.multiply.outer(other, share)


def with_village(ground):
    """In the north, where it shows the lattice and the dates' places."""
    ground = ground.copy()
    ground[:, :70] = draw_ground(SIDE, SIDE, seed=1).reflectance[:, 140:210]
    return ground


def straightened(image, degrees, offsets):
    """(offset, step): a band, read along parallels to the line through the middle."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    off, on = np.meshgrid(offsets, np.arange(-130, 130, 2.0), indexing="ij")
    places = np.array([off * cos - on * sin, off * sin + on * cos])
    return ndimage.map_coordinates(np.asarray(image), (places + SIDE - 1) / 2)


def unevenness(strips):
    """How much the worst parallel varies along its length, at periods under 50 m or so."""
    return (strips - ndimage.gaussian_filter1d(strips, 6, 1)).std(1).max()


@pytest.mark.parametrize(("dates", "noise_left"), [(1, 0.9), (8, 0.6)])
def test_flat_ground_with_noise_stays_flat_and_shows_no_grid(dates, noise_left):
    rng, ground = np.random.default_rng(0), mixed(SOIL, CROP, np.full((SIDE, SIDE), 0.5))
    values = torch.tensor(np.array([NOISY.observe(ground, rng) for _ in range(dates)]))
    frames = Frames(values, torch.ones_like(values[:, :1]), (0,) * dates)
    error = (sharpened(frames)[0].reflectance.numpy() - ground)[:, 20:-20, 20:-20]
    assert rms(error) < noise_left * rms(bicubic(values[0].numpy()) - ground, 20)
    by_place_in_20_m = error.reshape(4, -1, 10, error.shape[-1] // 10, 10).mean((1, 3))
    assert by_place_in_20_m.std((1, 2)).max() < 1e-4  # one stored count


@pytest.mark.parametrize("dates", [1, 8])
@pytest.mark.parametrize("width", [6, 12, 18, 26])
def test_a_solid_bar_never_becomes_two(width, dates):
    degrees = 5 * width
    ground = with_village(mixed(CROP, (0.3,) * 4, beyond(width / 2 - np.abs(across(degrees)))))
    image, _ = sharpened(frames_of(simulate_series([ground] * dates, width, NOISY, mottling=0)))
    profile = straightened(image.reflectance[0], degrees, np.arange(-40, 41.0)).mean(1)
    filled = np.minimum(np.maximum.accumulate(profile), np.maximum.accumulate(profile[::-1])[::-1])
    # By Rayleigh's criterion, two things are told apart at a dip of 26%.
    assert profile.max() > 0.15 and (filled - profile).max() < 0.13 * np.ptp(profile)


def track_between_growing_crops(degrees):
    track, side = beyond(2 - np.abs(across(degrees))), beyond(across(degrees))
    covers = [0.1 + t * 0.9 * (1 - 0.6 * side) for t in np.linspace(1, 0, 10)]
    grounds = [mixed(SOIL, CROP, c) * (1 - track) + np.multiply.outer(ROAD, track) for c in covers]
    return simulate_series(list(map(with_village, grounds)), degrees, NOISY, mottling=0)


@pytest.mark.parametrize("degrees", [8, 31, 62])
def test_a_straight_track_has_no_beads(degrees):
    series = track_between_growing_crops(degrees)
    red = sharpened(frames_of(series))[0].reflectance[0]
    ours, plain = (
        straightened(one, degrees, np.arange(-20, 21.0))
        for one in (red, bicubic(series.frames[0])[0])
    )
    height, plain_height = (np.ptp(one.mean(1)) for one in (ours, plain))
    assert height > 1.3 * plain_height and unevenness(ours) < 0.06 * height


@pytest.mark.parametrize(("degrees", "lasting"), [(6, True), (40, True), (17, False), (77, False)])
def test_a_straight_edge_has_no_waves(degrees, lasting):
    cut, whole = (with_village(mixed(CROP, c, beyond(across(degrees)))) for c in (SOIL, CROP))
    series = simulate_series([cut] + [cut if lasting else whole] * 7, degrees, NOISY, mottling=0)
    nir = sharpened(frames_of(series))[0].reflectance[3]
    strips = straightened(nir, degrees, np.arange(-30, 30.1, 0.5))
    low, high = strips[-10:].mean(), strips[:10].mean()
    metres = 0.5 * ((strips[48:73] - low) / (high - low)).sum(0)  # where the edge lies
    assert unevenness(metres[None]) < 0.3
    overshoot = np.abs(strips.mean(1) - (high + low) / 2).max() / (high - low) - 0.5
    assert overshoot < 0.05


def test_foam_gets_no_outline_and_a_pier_keeps_its_own():
    rng, sea, white = np.random.default_rng(0), (0.04, 0.06, 0.08, 0.02), (0.4, 0.4, 0.4, 0.33)
    pier = beyond(3 - np.abs(across(0) - 250))
    foams = [beyond(20 * (mottle(rng, ROW.shape, 5) - 1.5)) * (ROW < 150) for _ in range(8)]
    foams = [ndimage.gaussian_filter(foam, 2.5) for foam in foams]
    grounds = [with_village(mixed(sea, white, foam + pier)) for foam in foams]
    green = sharpened(frames_of(simulate_series(grounds, 0, NOISY)))[0].reflectance[1].numpy()
    ours, true = (np.abs(np.diff(one, axis=0)) for one in (green, grounds[0][1]))
    assert ours[90:230].max() < 1.2 * true[90:230].max()
    assert ours[270:300].mean(1).max() > 0.06


def unlike_any_ground():
    rng, radius = np.random.default_rng(0), np.hypot(ROW, COLUMN)
    return {
        "rings": np.cos(radius**2 / 2500)[None] * [[[1]], [[-1]], [[0.5]], [[-0.5]]],
        "spokes": np.sign(np.sin(40 * np.arctan2(ROW, COLUMN)))[None].repeat(4, 0),
        "chequers": np.sign(np.sin(across(20) / 6) * np.sin(across(110) / 6))[None].repeat(4, 0),
        "unrelated bands": np.array([mottle(rng, (SIDE, SIDE), 2.5) / 3 for _ in range(4)]),
        "maze": np.sign(np.sin(5 * mottle(rng, (SIDE, SIDE), 14)))[None]
        * [[[1]], [[-1]], [[1]], [[-1]]],
    }


@pytest.mark.parametrize("dates", [1, 8])
@pytest.mark.parametrize("name", unlike_any_ground())
def test_ground_unlike_any_in_training_is_no_worse_than_bicubic(name, dates):
    series = simulate_series([0.2 + 0.12 * unlike_any_ground()[name]] * dates, 0, NOISY)
    assert gain_db(sharpened(frames_of(series))[0].reflectance, series) > 0


@pytest.fixture(scope="module")
def season():
    ground = draw_ground(SIDE, SIDE, seed=4)
    cut = ground.harvested(sorted(set(ground.parcels.flat))[1::2])
    return simulate_series([cut] + [ground.reflectance] * 7, 0, NOISY)


def test_the_result_taken_back_to_10_m_is_the_dates_own(season):
    image = sharpened(frames_of(season))[0].reflectance.numpy()
    seen = Instrument(noise=(0,) * 4).observe(image, np.random.default_rng(0), season.affines[0])
    ours, others = (
        np.abs(ndimage.gaussian_filter(seen - frame, 1, axes=(1, 2)))[:, 4:-4, 4:-4].mean()
        for frame in season.frames[:2]
    )
    assert ours < 0.001 and others > 0.02


def test_every_scale_reads_one_field_and_has_its_own_interval(season):
    frames = frames_of(season)
    calibration = calibrate([frames])
    fit = fast.fit_fast(frames, calibration)
    images = {
        scale: Renderer(frames, fit, Recipe(scale, calibration=calibration)).image(torch.arange(8))
        for scale in range(2, 9)
    }
    truth = torch.tensor(season.truth[0])
    for scale, image in images.items():
        assert torch.allclose(
            pooled(image.reflectance, scale), pooled(images[5].reflectance, 5), atol=1e-5
        )
        true = pooled(truth.repeat_interleave(scale, 1).repeat_interleave(scale, 2), 5)
        assert (
            0.8 < ((image.reflectance - true).abs() < 1.645 * image.deviation).float().mean() < 0.96
        )
    assert images[2].deviation.mean() < 0.9 * images[5].deviation.mean()


@pytest.mark.parametrize("scale", range(2, 9))
def test_a_spline_keeps_a_slope_in_its_place(scale):
    down, right = (torch.arange(n * KNOTS).add(0.5) / KNOTS for n in (5, 7))
    rows, columns = (torch.arange(n * scale).add(0.5) / scale for n in (5, 7))
    error = rasterised(down[:, None] - 3 * right, scale) - (rows[:, None] - 3 * columns)
    assert error[scale:-scale, scale:-scale].abs().max() < 1e-5


def test_more_dates_add_detail_up_to_sixty():
    series = simulate_series([draw_ground(SIDE, SIDE, seed=5).reflectance] * 60, 0, NOISY)
    frames = frames_of(series)
    one, many = (sharpened(own)[0].reflectance.numpy() for own in (frames.on([0]), frames))
    moved = ndimage.shift(one, (0, *5 * series.affines[0, :, 0]), mode="nearest")
    assert 1 < gain_db(moved, series) < gain_db(many, series) - 2


@pytest.mark.parametrize(("softness", "spline"), [(0.8, 3), (1.15, 5)])
def test_the_gain_does_not_hang_on_the_blur(ground, softness, spline):
    gains = []
    for instrument in (
        Instrument(),
        Instrument(blur=tuple(softness * np.array(BLUR)), spline=spline),
    ):
        series = simulate_series([ground.reflectance[:, :400, :400]] * 8, 0, instrument)
        gains.append(gain_db(sharpened(frames_of(series))[0].reflectance, series))
    assert gains[1] > gains[0] - 0.5


def test_the_paper_method_takes_no_trained_weights(season, monkeypatch):
    monkeypatch.setattr(render, "shipped_decoder", None)
    frames, recipe = frames_of(season).on([0, 1]), Recipe(2, "paper", steps=2, coarse_blur=(0.5,))
    renderer = Renderer(frames, *fit_tiles([frames], recipe), recipe, frames.values[:, 3:])
    image = renderer.image(torch.arange(2))
    assert image.reflectance.shape == image.deviation.shape == (5, 128, 128)
    assert image.error.mean() < 0.003 and (image.deviation > 0).all()


def test_the_weights_are_small_and_plain_numbers():
    with np.load(WEIGHTS, allow_pickle=False) as arrays:
        assert all(np.isfinite(arrays[name]).all() for name in arrays)
    assert WEIGHTS.stat().st_size < 5e6


def test_the_weights_are_known_to_suit_the_clues_that_the_fit_gives(monkeypatch):
    with np.load(WEIGHTS) as arrays:
        trained_on = arrays["probe"]
    assert alike(trained_on, probe()), "the clues have changed: see docs/decoder.md on training"
    monkeypatch.setattr(fast, "PRIOR_STRENGTH", 1.1 * fast.PRIOR_STRENGTH)
    assert not alike(trained_on, probe())
