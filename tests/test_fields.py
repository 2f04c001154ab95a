"""Farmland, seen by an instrument whose blur, noise and registration the solver does not assume."""

import numpy as np
import pytest
from scipy import ndimage
from support import bicubic, frames_of, rms, sharpened

from s2superf.simulate.ground import CROP, SOIL, STUBBLE, draw_ground, mottle
from s2superf.simulate.instrument import BLUR, Instrument
from s2superf.simulate.series import simulate_series

OTHER = Instrument(
    noise=(0.002, 0.002, 0.002, 0.0045), blur=tuple(1.08 * b for b in BLUR), band_shift=0.04
)


def ndvi(image):
    return (image[3] - image[0]) / (image[3] + image[0])


@pytest.fixture(scope="module")
def farm():
    """Six dates. The last shows a harvest of half of each field, along a line that is new."""
    rng, (row, column) = np.random.default_rng(0), np.indices((480, 560))
    along, across = 0.8 * row + 0.6 * column, 0.8 * column - 0.6 * row + 300
    cover = rng.uniform(size=(9, 9))[(along // 120).astype(int), (across // 90).astype(int)]
    cover = (cover + 0.05 * mottle(rng, row.shape, 10)).clip(0, 1)
    standing = np.multiply.outer(CROP, cover) + np.multiply.outer(SOIL, 1 - cover)
    last = np.where(along % 120 < 60, np.reshape(STUBBLE, (4, 1, 1)), standing)
    series = simulate_series([standing] * 5 + [last], seed=2, instrument=OTHER)
    ours = sharpened(frames_of(series), date=5)[0].reflectance.numpy()
    plain = bicubic(ndimage.shift(series.frames[5], (0, *series.affines[5, :, 0]), mode="nearest"))
    inner = (np.abs(across % 90 - 45) < 39) & (np.minimum(row, column) > 40)
    inside, line = np.abs(along % 60 - 30) < 24, np.abs(along % 120 - 60) < 4
    return series.truth[5], ours, plain, inner & inside, inner & line


def test_the_insides_of_fields_get_truer_and_not_mottled(farm):
    truth, ours, plain, inside, _ = farm
    errors = [rms((ndvi(image) - ndvi(truth))[None, inside]) for image in (ours, plain)]
    assert errors[0] < 0.9 * errors[1]


def test_an_edge_that_only_the_date_shown_has_is_sharpened(farm):
    truth, ours, plain, _, line = farm
    assert rms((ours - truth)[:, line]) < 0.8 * rms((plain - truth)[:, line])


def test_edges_get_no_fringe_of_false_ndvi(farm):
    truth, ours, _, inside, line = farm
    lowest = ndimage.minimum_filter(ndvi(truth), 11)
    assert (ndvi(ours) < lowest - 0.1)[
        ndimage.binary_dilation(inside | line, iterations=5)
    ].mean() < 5e-4


def test_shadows_that_shorten_through_the_season_do_not_misplace_a_date():
    ground = draw_ground(480, 560, seed=8)
    tall = (ground.parcels == 0) & (ground.reflectance[0] < 0.03) & (ground.reflectance[3] > 0.2)
    shadows = (
        np.any([np.roll(tall, -n, 0) for n in range(length)], 0) for length in range(6, 1, -1)
    )
    grounds = [ground.reflectance * np.where(shadow & ~tall, 0.4, 1) for shadow in shadows]
    series = simulate_series(grounds, seed=3)
    _, fit = sharpened(frames_of(series))
    assert np.abs(fit.affine.numpy() - series.affines)[:, :, 0].max() < 0.02
