"""What each pixel is judged to show, on simulated ground with weather and new things added."""

import datetime as dt

import numpy as np
import pytest
from scipy import ndimage

from s2superf.core.sky import Hint, Sky, shows_ground
from s2superf.masking.dates import Coverage, by_nearness, choose_shown, usable_days
from s2superf.masking.screening import screen
from s2superf.simulate.ground import mottle
from s2superf.simulate.instrument import Instrument, clouded
from s2superf.simulate.series import FIRST, simulate_series

ROW, COLUMN = np.indices((96, 112))
BLOB = np.exp(-((ROW - 70) ** 2 + (COLUMN - 90) ** 2) / (2 * 8**2))
THINGS = {
    "warehouse": ((0.5, 0.5, 0.5, 0.5), 11, 6),
    "fleece": ((0.25, 0.25, 0.24, 0.4), 20, 11),
    "lime": ((0.28, 0.24, 0.2, 0.35), 22, 14),
    "new road": ((0.24, 0.23, 0.21, 0.27), 50, 2),
    "harvest": ((0.22, 0.17, 0.1, 0.3), 30, 24),
    "ploughing": ((0.05, 0.04, 0.03, 0.09), 30, 24),
    "flood": ((0.03, 0.04, 0.035, 0.01), 20, 13),
    "burn": ((0.03, 0.028, 0.025, 0.06), 17, 12),
}


@pytest.fixture(scope="module")
def steady(ground):
    return simulate_series([ground.reflectance] * 8, seed=4).frames


@pytest.fixture
def frames(steady):
    return steady.copy()


@pytest.fixture
def hints(steady):
    return np.full(steady[:, 0].shape, Hint.NONE, np.uint8)


def screened(frames, hints=None, marks=None):
    hints = np.zeros(frames[:, 0].shape, np.uint8) if hints is None else hints
    times = [FIRST + dt.timedelta(days=5 * date) for date in range(len(frames))]
    return screen(frames, hints, times, True, marks or {})


def clear(frames, hints=None):
    return shows_ground(screened(frames, hints)[0])


def lay(frames, name, row=66, column=80):
    """A turned rectangle under the sensor's blur. Returns its share of each pixel."""
    colour, length, width = THINGS[name]
    fine_row, fine_column = (np.indices((480, 560)) - 2) / 5
    turned = (fine_column - column + 1j * (fine_row - row)) * np.exp(0.5j)
    inside = (abs(turned.real) < length / 2) & (abs(turned.imag) < width / 2)
    share = ndimage.gaussian_filter(inside.astype(np.float32), 2.7)[2::5, 2::5]
    frames += share * (np.reshape(colour, (4, 1, 1)) - frames)
    return share


def test_clear_dates_are_left_whole(frames):
    assert (screened(frames)[0] == Sky.GROUND).all()


def test_clouds_and_shadows_are_found_with_no_mask_and_few_clear_dates(frames, steady):
    rng = np.random.default_rng(0)
    for date, cover in {0: 0.3, 2: 1, 3: 0.6, 5: 1, 7: 0.15}.items():
        frames[date] = clouded(frames[date], cover, rng)[0]
    found = clear(frames)
    spoilt = np.abs(frames - steady).max(1) > 0.03
    assert found[spoilt].mean() < 0.005 and found[[1, 4, 6]].all() and found[7].mean() > 0.4


@pytest.mark.parametrize("date", [3, 7])
@pytest.mark.parametrize("weather", [Sky.CLOUD, Sky.HAZE, Sky.SHADOW])
def test_lone_weather_on_a_clear_day_is_found_and_named(frames, date, weather):
    if weather == Sky.SHADOW:
        frames[date] *= 1 - 0.5 * BLOB
    else:
        frames[date] += (0.8 if weather == Sky.CLOUD else 0.1) * BLOB * (0.5 - frames[date])
    sky, _ = screened(frames)
    found = shows_ground(sky)
    assert sky[date, 70, 90] == weather and not found[date][BLOB > 0.5].any()
    assert found[date].mean() > 0.75 and np.delete(found, date, 0).all()


def test_a_light_even_haze_is_measured_and_a_heavy_one_masked(frames):
    frames[2] += 0.06 * (0.5 - frames[2])
    frames[5] += 0.12 * (0.5 - frames[5])
    sky, haze = screened(frames)
    assert shows_ground(sky[2]).all() and shows_ground(sky[5]).mean() < 0.02
    assert np.median(haze[2]) == pytest.approx(0.026, abs=0.003) and np.abs(haze[0]).max() < 0.005


def test_hazy_dates_do_not_outvote_the_few_clear_ones(frames):
    hazy = [0, 1, 3, 4, 6]
    frames[hazy] += 0.14 * (0.5 - frames[hazy])
    found = clear(frames)
    assert found[hazy].mean() < 0.02 and found[[2, 5, 7]].all()


def test_thin_cloud_that_changes_no_colour_is_found_by_the_lost_contrast(frames):
    level = frames[4].mean((1, 2), keepdims=True)
    frames[4] = level + 0.4 * (frames[4] - level)
    assert clear(frames)[4].mean() < 0.02


@pytest.mark.parametrize("dates", [slice(7, 8), slice(3, 4), slice(5, 8)], ids=str)
@pytest.mark.parametrize("name", THINGS)
def test_a_new_thing_is_ground(frames, name, dates):
    lay(frames[dates], name)
    assert clear(frames).all()


def test_a_new_roof_is_ground_although_scl_flags_it_and_a_cloud_is_near(frames, hints):
    roof = lay(frames[7], "warehouse", 40, 55) > 0.5
    hints[7, ndimage.binary_dilation(roof, iterations=2)] = Hint.CLOUD
    frames[7] += 0.8 * BLOB**2 * (0.5 - frames[7])
    sky, _ = screened(frames, hints)
    assert shows_ground(sky[7, roof]).all()
    assert (sky[7, 40, 55], sky[7, 70, 90]) == (Sky.NEW_GROUND, Sky.CLOUD)


def test_wide_cloud_that_hides_a_beach_is_no_new_thing(frames):
    frames[:, :, :, 50:62] = 0.25
    frames[:, :, :, 62:] = np.reshape((0.02, 0.04, 0.05, 0.01), (4, 1, 1))
    frames[5] = 0.2 + 0.02 * mottle(np.random.default_rng(0), (96, 112), 5) + 0.1 * frames[5]
    assert not clear(frames)[5].any()


def test_a_lasting_flood_with_a_soft_shore_is_no_shadow(frames):
    frames[5:] *= 1 - 0.6 * BLOB
    assert clear(frames).all()


@pytest.mark.parametrize("hint", [Hint.NONE, Hint.SNOW])
def test_one_days_snow_is_ground_and_cloud_over_lasting_snow_is_not(ground, frames, hints, hint):
    rng = np.random.default_rng(0)
    snowy = np.where(
        ground.parcels > 0, 0.75 + 0.02 * mottle(rng, (480, 560), 9), ground.reflectance
    )
    frames[4], hints[4] = Instrument().observe(snowy, rng), hint
    assert clear(frames, hints).all()

    winter = simulate_series([snowy] * 6, seed=1, clouds={2: 1}).frames
    found = clear(winter)
    assert found[2].mean() < 0.05 and np.delete(found, 2, 0).all()


def test_surf_is_ground(frames):
    rng = np.random.default_rng(0)
    frames[:, :, :, 70:] = np.reshape((0.02, 0.04, 0.05, 0.01), (4, 1, 1))
    for frame in frames:
        reach = 76 + rng.uniform(-4, 4) + 2 * mottle(rng, (96, 112), 4)
        frame += 0.3 * (COLUMN >= 70) / (1 + np.exp((COLUMN - reach) / 2))
    assert clear(frames).all()


def test_a_bright_roof_that_scl_always_flags_is_kept(frames, hints):
    frames[:, :, 20:28, 20:30] = 0.5
    hints[:, 20:28, 20:30] = Hint.CLOUD
    assert clear(frames, hints).all()


def test_a_flag_stands_unless_another_date_speaks_for_the_ground(frames, hints):
    hints[2] = Hint.THIN
    assert clear(frames, hints).all()
    assert (screened(frames[2:3], hints[2:3])[0] == Sky.FLAGGED).all()


def test_a_lone_date_loses_its_cloud_but_not_its_white_roof(frames):
    roof = lay(frames[0], "warehouse", 20, 20) > 0.5
    frames[0] += 0.9 * BLOB * (0.5 - frames[0])
    (found,) = clear(frames[:1])
    assert found[roof].all() and not found[BLOB > 0.3].any() and found.mean() > 0.8
    grey = 0.24 + 0.02 * mottle(np.random.default_rng(0), (96, 112), 6) + 0.1 * frames[1:2]
    assert not clear(grey.astype(np.float32)).any()


def test_a_salt_pan_that_scl_always_flags_is_kept(frames, hints):
    frames[:, :, 10:80, 10:90] = np.random.default_rng(0).normal(0.5, 0.003, (8, 4, 1, 1))
    hints[:, 10:80, 10:90] = Hint.CLOUD
    assert clear(frames, hints)[:, 14:76, 14:86].all()


def test_a_series_that_is_always_overcast_has_no_clear_date_but_snow_has(frames):
    rng = np.random.default_rng(0)
    overcast = np.array([clouded(frame, 1, rng)[0] for frame in frames], np.float32)
    assert clear(overcast).mean((1, 2)).max() < 0.1
    snow = (0.6 + frames) * rng.uniform(0.98, 1.02, (8, 1, 1, 1)).astype(np.float32)
    assert clear(snow).mean() > 0.95


def test_a_swath_edge_is_eroded_but_a_dead_pixel_is_not(frames):
    frames[1, 1, :, 80:] = np.nan
    frames[2, 0, 40, 40] = np.nan
    found = clear(frames)
    assert not found[1, :, 78:].any() and found[1, :, :77].all()
    assert (~found[2]).sum() == 1


def test_bad_pixels_are_no_data_and_small_bright_things_are_not_bad(frames):
    frames[0] = 6.45  # saturated
    frames[1, 2, 10:14, 10:14] = 6.4  # negative, and wrapped round
    frames[2, 0, 30, 30] = 0.6  # hot in one band
    frames[3, :, 50, 50] = 1.7  # a glint
    frames[4, :, 70, 20] = 0.6
    frames[5, :, 20:40, 60:80] = 1.1
    sky, _ = screened(frames)
    bad = sky == Sky.BAD_PIXEL
    assert bad.sum((1, 2)).tolist() == [96 * 112, 16, 9, 25, 0, 0, 0, 0]
    assert np.array_equal(np.isnan(frames).all(1), bad) and shows_ground(sky)[~bad].all()


def test_the_users_marks_overrule_everything_but_impossible_values(frames):
    frames[3] += 0.8 * BLOB * (0.5 - frames[3])
    frames[3, 0, 70, 90] = 6.4
    marks = np.where(COLUMN > 50, Sky.MARKED_GROUND, Sky.MARKED_CLOUD).astype(np.uint8)
    sky, _ = screened(frames, marks={3: marks})
    marks[70, 90] = Sky.BAD_PIXEL
    assert np.array_equal(sky[3], marks) and shows_ground(np.delete(sky, 3, 0)).all()


def test_a_margin_leaves_no_hole_where_the_ground_was_seen(frames):
    frames[3] += 0.8 * BLOB * (0.5 - frames[3])
    near = screened(frames.copy())[0][3] == Sky.NEAR_WEATHER
    near[:, 90:] = False  # that side ends with the image
    frames[np.arange(8) != 3, :, 68:72] = np.nan
    sky, _ = screened(frames)
    assert near[68:72].sum() > 10 and Sky.NEAR_WEATHER not in sky[3, 68:72][near[68:72]]
    assert shows_ground(sky[3, 68:72][near[68:72]]).any()
    assert not shows_ground(sky[3, :64][near[:64]]).all()


TIMES = [
    dt.datetime(2025, 6, day, hour) for day, hour in ((1, 10), (6, 10), (6, 11), (11, 10), (16, 10))
]


def coverage(clear_pixels, of):
    return Coverage.count(np.where(np.arange(of) < np.c_[clear_pixels], Sky.GROUND, Sky.CLOUD))


@pytest.mark.parametrize(
    ("clear_pixels", "wanted", "shown"),
    [
        ([100, 20, 100, 99, 60], None, [3]),
        ([100, 20, 100, 99, 60], "all", [0, 2, 3]),
        ([100, 20, 100, 99, 0], dt.date(2025, 6, 15), [3]),
        ([100, 20, 100, 99, 30], dt.date(2025, 6, 15), [4]),
        ([100, 20, 100, 99, 60], dt.date(2025, 6, 6), [2]),
        ([30, 70, 20, 50, 40], None, [1]),
    ],
)
def test_the_date_shown(clear_pixels, wanted, shown):
    assert choose_shown(TIMES, coverage(clear_pixels, 100), wanted) == shown


def test_two_overpasses_of_one_day_count_as_one_date():
    assert len(usable_days(TIMES, coverage([9, 9, 9, 0, 0], 9))) == 2
    assert choose_shown(TIMES, coverage([0] * 5, 9), None) == []
    assert by_nearness(TIMES, 3) == [3, 2, 1, 4, 0]


@pytest.mark.parametrize("date", [3, 7])
@pytest.mark.parametrize("radius", [1.5, 2.5])
def test_a_small_cloud_that_the_mask_flags_is_cloud(frames, hints, date, radius):
    puff = np.exp(-((ROW - 66) ** 2 + (COLUMN - 80) ** 2) / (2 * radius**2))
    frames[date] += 0.3 * puff * (0.5 - frames[date])
    hints[date, puff > 0.5] = Hint.CLOUD
    found = clear(frames, hints)
    assert not found[date][puff > 0.2].any() and found.mean() > 0.99


def test_a_flagged_shed_is_no_small_cloud(frames, hints):
    shed = ndimage.gaussian_filter(1.0 * ((abs(ROW - 66) < 2) & (abs(COLUMN - 80) < 3)), 0.55)
    frames[7] += shed * (0.5 - frames[7])
    hints[7, shed > 0.5] = Hint.CLOUD
    assert clear(frames, hints).all()


@pytest.mark.parametrize(
    ("rise", "is_weather"),
    [((0.015,) * 4, True), ((0.03, 0.03, 0.015, 0.005), False), ((0, 0.005, 0, 0.03), False)],
    ids=["veil", "mud", "weed"],
)
def test_thin_cloud_shows_on_open_water(frames, rise, is_weather):
    noise = np.random.default_rng(1).normal(0, 0.001, frames[..., 40:].shape)
    frames[..., 40:] = np.reshape((0.02, 0.04, 0.05, 0.015), (4, 1, 1)) + noise
    frames[7] += np.reshape(rise, (4, 1, 1)) * BLOB
    found = clear(frames)
    assert (found[7][BLOB > 0.7] != is_weather).all() and found[:7].all()


def test_a_bright_roof_beside_a_glint_is_no_small_cloud(frames):
    frames[7, :, 66, 80] = 2
    frames[7] += 0.2 * np.exp(-((ROW - 66) ** 2 + (COLUMN - 77) ** 2) / 4)
    assert (~clear(frames)).sum() <= 25
