"""The evidence against one date: patches that are whiter or darker, and texture that is duller."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import cv2
import numpy as np

from s2superf.masking.cells import (
    WIDE,
    box,
    cores,
    even_level,
    grown,
    inside,
    mean_around,
    opened,
    pooled,
    square,
)
from s2superf.masking.patches import SHARP, SOFT, Patches
from s2superf.masking.spectra import (
    AIRLIGHT_NIR,
    BLUE,
    LAND,
    NIR,
    RED,
    WATER_NIR,
    brightness,
    darkening,
    is_flooded,
    opacity,
    whitening,
)
from s2superf.masking.white import is_rough
from s2superf.masking.witnesses import Expected

VEIL = 0.01  # a rise in blue that makes a patch a suspect; its core must rise twice as much
EVEN_HAZE = 0.035  # the rise that is let pass where it is even; twice that on water, which glints
WISP = 0.02  # the rise over the clearest air within 400 m that no haze may have
SHADE = 0.12  # a loss of NIR that makes a patch a suspect
DEEP_SHADE = 0.3  # the loss that its core must reach, where no weather is near
DRIFT = 0.003  # and so much more for each day to the nearest witness, up to two months
EXCUSED = 0.35  # the share of a patch that explains all of it by being snow, surf or flood
NOISE = 3e-4  # reflectance: texture this faint has no contrast to lose
LONGEST_DRIFT = 60  # days
NOT_ALONE = 1.5  # patches within reach, counting itself
WISP_RIM, BLOT = (
    1.5 * VEIL,
    0.75 * SHADE,
)  # the rise at a wisp's rim, and the loss in a puff's shadow
LEAST_KNOWN = 0.15  # the share of the surroundings from which contrast is judged
ROOF = 0.15  # blue reflectance of lasting things that a single-date mask takes for cloud
SHOAL = 3  # cells from the shore and the surf, within which water changes by itself
SEA_VEIL = 0.008  # the rise in NIR over the clearest water within 200 m, that no swell gives
GLINT = 0.02  # the even rise in NIR from which slicks and gusts draw such patches too
VEIL_BLUE, VEIL_NIR = 0.2, 0.6  # the least that a veil lifts blue per NIR, and NIR per red


class Cells(NamedTuple):
    """One date on 20 m cells."""

    image: np.ndarray  # (band, row, column)
    seen: np.ndarray
    flagged: np.ndarray  # by the single-date mask
    snow: np.ndarray  # by the same


class Suspects(NamedTuple):
    """Patches that are whiter, or darker, than their witnesses. All arrays are on cells."""

    mask: np.ndarray
    plain: np.ndarray  # those that can be judged with no other weather near
    strong: np.ndarray  # those for which a doubt about the rim is no excuse
    sharpness: Callable[[], np.ndarray]  # costly, and not needed on most clear dates

    def soft(self) -> np.ndarray:
        if not self.plain.any():
            return self.plain
        return self.plain & (self.sharpness() < np.where(self.strong, SHARP, SOFT))

    def sharp(self, among: np.ndarray) -> np.ndarray:
        """All that end sharply, or none if none is `among` the cells of interest."""
        if not (among & self.mask).any():
            return among & self.mask
        return self.mask & (self.sharpness() >= SHARP)


class Comparison:
    """One date against its witnesses. `frame` is at 10 m, and without gaps."""

    def __init__(
        self, frame: np.ndarray, own: Cells, expected: Expected, usual: np.ndarray, surf: np.ndarray
    ) -> None:
        self.frame, self.own, self.expected, self.surf = frame, own, expected, surf
        self.ground, self.usual = pooled(expected.image) / 4, usual
        self.land = own.seen & (expected.sides[:, NIR].min(0) > LAND) & ~surf
        self.white = whitening(own.image, self.ground) / brightness(self.ground)
        on_land = even_level(self.white, self.land)
        self.level = np.where(self.land, on_land, even_level(self.white, own.seen & ~self.land))
        # The usual ground must agree, or one witness that was corrected too dark would make haze.
        self.over_usual = whitening(own.image, usual) / brightness(usual)
        self.haze = np.minimum(on_land, even_level(self.over_usual, self.land))
        self.over_witnesses = on_land

    @cached_property
    def over_all(self) -> np.ndarray:
        """How much whiter it is than the dates before, those after, and the usual ground."""
        over_sides = whitening(self.own.image, self.expected.sides).min(0)
        return np.minimum(over_sides / brightness(self.ground), self.over_usual)

    def whiter(self) -> Suspects:
        own, expected = self.own, self.expected
        limit = np.where(self.land, np.float32(EVEN_HAZE), np.float32(2 * EVEN_HAZE))
        base = self.level.clip(-limit, limit)
        hazy = (np.where(self.land, self.haze, self.level) > limit) & (self.white > limit / 2)
        score = (self.white - base) / VEIL
        patches = Patches(own.seen & (_steadily_over_one(score) | hazy))

        @cache
        def sharpness() -> np.ndarray:
            veil = opacity(self.frame, expected.image)
            rim = patches.sharpness(veil, own.seen & ~self.surf, own.flagged)
            # Wide cloud that hides a beach differs sharply too, but shows no edge of its own.
            hiding = (patches.total(patches.mask) > WIDE**2) & ~patches.stand_out(
                own.image[BLUE], self.white
            )
            snow = patches.mean(own.snow) > EXCUSED
            snow |= is_rough(patches, self.frame, expected.image, own.seen)
            if snow.any():  # it heightens the contrast of hedges and roads, unless under cloud
                snow &= (self.contrast(own.seen) > 1) & (mean_around(own.flagged, own.seen) < 0.5)
            foam = patches.mean(grown(self.surf, 4)) > 2 * EXCUSED
            return np.where(snow | foam, np.inf, rim * ~hiding)

        cored = cores(self.over_all - base > 2 * VEIL)
        seeds = hazy | (own.flagged & (score > 1))
        seeds |= cored & (box(self.over_all - base.clip(None, 0), 3) > EVEN_HAZE)
        plain = patches.holding(seeds) & patches.wide
        # A lone rise within a light haze may be the correction of a shaded slope. Two are wisps.
        if (faint := patches.holding(cored) & ~plain).any():
            wisps = faint & (sharpness() < SOFT)
            plain |= wisps & (Patches(wisps).count_within(WIDE) > NOT_ALONE)
        strong = patches.mean(np.maximum(self.white / (2 * EVEN_HAZE), 2 * own.flagged)) > 1
        return Suspects(patches.mask, plain, strong, sharpness)

    def darker(self, cloud: np.ndarray) -> Suspects:
        own, expected, open_land = self.own, self.expected, self.land & ~cloud
        loss = darkening(own.image, self.ground)
        base = even_level(loss, open_land).clip(-SHADE, SHADE)
        patches = Patches(open_land & _steadily_over_one((loss - base) / SHADE))

        @cache
        def sharpness() -> np.ndarray:
            ours, theirs = (
                image[NIR].clip(0) + AIRLIGHT_NIR for image in (self.frame, expected.image)
            )
            rim = patches.sharpness(np.log(theirs / ours), self.land, own.flagged)
            return np.where(patches.mean(is_flooded(own.image)) > EXCUSED, np.inf, rim)

        under_all = box(darkening(own.image, expected.sides).min(0).clip(0), 3) - base
        excess = under_all - DEEP_SHADE - DRIFT * expected.days.clip(0, LONGEST_DRIFT)
        plain = patches.holding(excess > -SHADE * own.flagged) & patches.wide
        strong = patches.mean(np.maximum(loss / DEEP_SHADE, 2 * own.flagged)) > 1
        return Suspects(patches.holding(excess > -SHADE), plain, strong, sharpness)

    def puffs(self, among: np.ndarray) -> np.ndarray:
        """White spots too small to have a rim, less those that are as crisp as a roof."""
        spots = among & ~self.surf & (box(self.white - self.level.clip(0), 3) > 2 * VEIL)
        if not spots.any():
            return spots
        return spots & ~is_rough(Patches(spots), self.frame, self.expected.image, self.own.seen)

    def small_clouds(self, sharp: np.ndarray) -> np.ndarray:
        """Puffs that the single-date mask flags, or that the end of the data cuts off.

        The others need weather nearby, since they are too small to have a rim.
        """
        own = self.own
        spots = own.seen & (box(self.over_all - self.level.clip(0), 3) > 2 * VEIL)
        if not spots.any():
            return spots
        patches = Patches(spots)
        ends = opened(~own.seen)  # the smaller holes are those that glints leave
        cut_off = patches.holding(~inside(~ends) & (self.over_all > 2 * EVEN_HAZE))
        cut_off &= patches.holding(cores(self.over_all > 2 * VEIL) & inside(own.seen))
        doubtful = patches.holding(own.flagged) | cut_off
        explained = sharp | grown(self.surf, SHOAL) | (self.ground[BLUE] > ROOF)
        explained |= grown(~own.seen & ~ends, 1)
        return self.puffs(doubtful & ~patches.holding(explained))

    def veils_on_water(self) -> np.ndarray:
        """Open water is black in NIR, so far thinner cloud shows there than on land.

        Mud lifts red more than that, and weed and drying flats lift NIR more than blue.
        """
        own = self.own
        water = own.seen & ~grown((self.usual[NIR] > WATER_NIR) | self.surf, SHOAL)
        if not water.any():
            return water
        # The witnesses may have such veils of their own, so this goes by the usual water.
        rise = mean_around(own.image - self.usual, water, 3)
        clearest = cv2.erode(np.where(water, rise[NIR], 1), square(WIDE // 2))
        over = rise[NIR] - clearest.clip(0)
        patches = Patches(opened(water & (over > SEA_VEIL / 2) & (clearest < GLINT)))
        if not (veils := patches.holding(cores(over > SEA_VEIL) & cores(water))).any():
            return veils
        red, _, blue, nir = (
            patches.mean(band - mean_around(band, water & ~patches.mask, 2 * WIDE - 1))
            for band in rise
        )
        return veils & (blue > VEIL_BLUE * nir) & (nir > VEIL_NIR * red)

    def wisps(self, among: np.ndarray, sharp: np.ndarray) -> np.ndarray:
        """Haze that is too wide to stand out from its own level, but has clear air beside it.

        It counts `among` other weather, or within a light haze.
        """
        among = among | (self.haze > VEIL)
        if not among.any():
            return among
        clearest = cv2.erode(np.where(self.land, self.level, 1), square(WIDE))
        rise = box(np.minimum(self.white, self.over_usual) * self.land, 3) - clearest.clip(0)
        patches = Patches(opened((rise > WISP_RIM) & ~grown(sharp, 1)))
        return patches.holding(among & cores(rise > WISP) & (self.level > clearest + VEIL / 2))

    def blots(self, among: np.ndarray) -> np.ndarray:
        """The shadows of puffs: dark spots too small to have a rim."""
        loss = darkening(self.own.image, self.expected.sides).min(0).clip(0)
        patches = Patches(self.land & among & (box(loss, 3) > BLOT))
        return patches.mask & ~patches.wide

    def contrast(self, known: np.ndarray) -> np.ndarray:
        """Of the finest texture nearby, against the witnesses', in the band that keeps most."""
        bands = np.stack([self.frame[[RED, NIR]], self.expected.image[[RED, NIR]]])
        # Roots, or a few bright roofs would decide.
        texture = np.sqrt(pooled(np.abs(bands - box(bands, 3))) / 4)
        ours, theirs = mean_around(texture, known) ** 2 + NOISE
        return np.where(box(known, WIDE) > LEAST_KNOWN, (ours / theirs).max(0), 1)


def _steadily_over_one(score: np.ndarray) -> np.ndarray:
    """Over at least 60 m, however far single cells stand out."""
    return opened(box(score.clip(-1, 2), 3) > 1)
