"""Find cloud, haze and shadow. A pixel is ground unless there is evidence of one of them.

Differing from the other dates only makes a patch a suspect; docs/clouds.md gives the reasoning.
The tests look about 400 m far, so a mask hardly depends on how an area is tiled.
"""

from typing import NamedTuple

import numpy as np

from s2superf.core.sky import Hint, Sky
from s2superf.masking.cells import WIDE, box, doubled, grown, mean_around, pooled
from s2superf.masking.patches import Patches
from s2superf.masking.suspects import EVEN_HAZE, VEIL, Cells, Comparison
from s2superf.masking.white import cloud_without_witness, hidden_white, surf_zone
from s2superf.masking.witnesses import credibility, expectations, usual_ground

DIMMED = 0.6  # with less of its contrast left, the lasting texture is seen through something
STORMY = 0.02  # the share of weather within 400 m that settles a doubt
SKIRTED = 0.3  # the share of a hazy stretch that is weather, beyond which all of it is
AMID = 0.6  # the share of weather around a gap, beyond which the gap is veiled or shaded too
MARGIN = 2  # cells around weather, which its faint fringe reaches
FLAGGED_WITNESS = 0.05  # the weight of a date where the single-date mask objects to it
LEAST_CREDIBLE = 0.01  # for a date to vote


class Weather(NamedTuple):
    sky: np.ndarray  # (date, row, column) `Sky` classes
    haze: np.ndarray  # (date, row, column) how far blue lies evenly above the nearest dates


def find_weather(frames: np.ndarray, hints: np.ndarray, days: np.ndarray) -> Weather:
    """`frames` is (date, band, row, column) reflectance in time order, with even sides.

    Its bands are red, green, blue and NIR, and NaN is no data. `hints` is (date, row, column),
    and `days` (date,) counts from any origin.
    """
    present = np.isfinite(frames).all(1)
    frames = np.where(present[:, None], frames, np.float32(0))
    count = pooled(present)
    images, seen = pooled(frames) / count.clip(1)[:, None], count > 0
    flagged, snow = (seen & (pooled(hint) > 0) for hint in (hints >= Hint.THIN, hints == Hint.SNOW))

    usual = usual_ground(images, seen, flagged)
    hidden = hidden_white(images, seen, usual) & ~snow
    credible = credibility(images, seen, usual) * ~hidden
    # A flag is lifted on the word of one unflagged date, or of two flagged ones: a bright roof.
    votes = (credible > LEAST_CREDIBLE) * np.where(flagged, np.uint16(1), np.uint16(2))
    votes = votes.sum(0, dtype=np.uint16) - votes
    unvouched = flagged & (votes < 2)
    weights = (
        doubled(credible * np.where(flagged, np.float32(FLAGGED_WITNESS), np.float32(1))) * present
    )
    surf = surf_zone(images, seen, usual)

    sky, haze = np.zeros(seen.shape, np.uint8), np.zeros(seen.shape, np.float32)
    for date, expected in enumerate(expectations(frames, weights, days, usual)):
        frame = np.where(present[date], frames[date], expected.image)
        own = Cells(images[date], seen[date], flagged[date], snow[date])
        alone = own.seen & ~own.snow & (votes[date] == 0) & (credible[date] > 0)
        hidden[date] |= cloud_without_witness(frame, own.image, alone, own.seen)
        comparison = Comparison(frame, own, expected, usual, surf)
        sky[date] = _verdict(comparison, hidden[date], unvouched[date])
        haze[date] = comparison.over_witnesses
    return Weather(doubled(sky) * present, doubled(haze))


def _verdict(date: Comparison, hidden: np.ndarray, unvouched: np.ndarray) -> np.ndarray:
    seen = date.own.seen
    whiter = date.whiter()
    cloud = hidden | whiter.soft()
    opaque = date.white > 2 * EVEN_HAZE
    if (hidden | (cloud & opaque) | ~seen).all():  # overcast, which leaves nothing to look for
        return np.full(seen.shape, Sky.CLOUD)
    darker = date.darker(cloud)
    shadow = darker.soft()
    sharp = whiter.sharp(whiter.plain | whiter.strong) | darker.sharp(darker.plain)
    # Thin cloud shades what it lights up, so it may change no colour but still dull it.
    haze = seen & ~sharp & (date.contrast(date.land & ~sharp) < DIMMED)

    # Weather seldom comes alone. Twice, to follow it through a field of thin puffs.
    for _ in range(2):
        stormy = mean_around(cloud | shadow | haze, seen, 2 * WIDE - 1) > STORMY
        if stormy.any():
            sharp |= whiter.sharp(stormy) | darker.sharp(stormy)
            cloud |= stormy & whiter.mask & ~sharp
            shadow |= stormy & darker.mask & ~sharp
            haze |= _skirts(date, cloud | shadow | haze, sharp, stormy)
    wisps = date.wisps(mean_around(cloud | shadow | haze, seen, 4 * WIDE - 1) > STORMY / 4, sharp)
    sharp |= whiter.sharp(wisps)
    haze |= wisps & ~grown(sharp, 1)
    # These come last, since they are too slight to cast doubt on their surroundings.
    cloud |= date.small_clouds(sharp)
    if (veils := date.veils_on_water()).any():
        haze |= veils & ~whiter.sharp(veils)
    if cloud.any():
        shadow |= date.blots(~(cloud | haze | grown(sharp, 1)) & grown(cloud, WIDE // 2))
    weather = cloud | shadow | haze | (unvouched & ~sharp)
    classes = {
        Sky.CLOUD: hidden | (cloud & opaque),
        Sky.SHADOW: shadow,
        Sky.HAZE: cloud | haze,
        Sky.FLAGGED: weather,
        Sky.NEAR_WEATHER: _surroundings(weather, sharp, seen),
        Sky.NEW_GROUND: whiter.plain | darker.plain | (whiter.strong & whiter.mask),
    }
    return np.select(list(classes.values()), list(classes), Sky.GROUND)


def _skirts(
    date: Comparison, weather: np.ndarray, sharp: np.ndarray, stormy: np.ndarray
) -> np.ndarray:
    """Haze that hangs together with weather is neither light nor even, and nor are puffs."""
    lifted = date.own.seen & ~grown(sharp, 1) & (box(date.white, 3) > 2 * VEIL)
    patches = Patches(lifted | weather)
    # On water nothing else tells thin cloud from glint, so the land beside it speaks for it.
    share = np.maximum(patches.mean(weather), patches.mean(weather, patches.mask & date.land))
    return (lifted & (share > SKIRTED)) | date.puffs(lifted & stormy & ~weather)


def _surroundings(weather: np.ndarray, sharp: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The rims of weather and the gaps in it, where even a sharp patch is not to be trusted."""
    if not weather.any():
        return weather
    near = grown(weather, MARGIN)
    near |= mean_around(near, seen & ~sharp) > AMID
    things = Patches(sharp)
    return np.where(sharp, things.mean(near, seen & ~sharp) > AMID, near)
