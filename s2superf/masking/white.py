"""Ground that is as white as cloud: snow, salt and surf. All masks are on 20 m cells."""

import numpy as np

from s2superf.masking.cells import WIDE, box, cores, grown, mean_around, opened, pooled
from s2superf.masking.patches import SHARP, Patches
from s2superf.masking.spectra import BLUE, GREEN, NIR, RED, is_white

FOAM = 0.04  # a change in blue that counts as a breaker
ROUGH = 0.03  # detail at the pixel's scale, as a share of the brightness, that no cloud top has
BLUISH = 0.1  # blue less half of red; soil, sand and sea stay below it even without correction
ALIKE = 0.6  # the correlation at which a pattern counts as the same on two dates
SHORE, BY_WATER = 11, 0.1  # cells around a place, and the share of them that is water
CALM, OFTEN = 0.25, 0.25  # shares of the surroundings that change, and of the dates with breakers
MOSTLY_WHITE = 0.6  # of the surroundings
PATTERN, ALL_SEEN = 5, 0.99  # cells a side, and their share with data
SAME_BRIGHTNESS, MOSTLY_SAME = 0.04, 0.8  # relative to the usual, and the share of the surroundings


def surf_zone(images: np.ndarray, seen: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """(row, column): the places by water that keep changing while all around them is calm."""
    by_water = mean_around(usual[NIR] < usual[GREEN], seen.max(0), SHORE) > BY_WATER
    if not by_water.any():
        return by_water
    changed = np.abs(images[:, BLUE] - usual[BLUE]) > FOAM
    calm = seen & (mean_around(changed, seen, 2 * WIDE - 1) < CALM)
    often = (changed & calm).sum(0) >= np.maximum(2, OFTEN * calm.sum(0))
    return by_water & grown(opened(grown(often, 1)), 1)


def is_rough(
    patches: Patches, frame: np.ndarray, ground: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    """Bright patches that hedges, roads and rocks show through, sharper than ever.

    Only detail that red and blue share counts. They are taken a second apart, in which a cloud
    moves against the ground. `frame` and `ground` are at 10 m.
    """
    cells = pooled(frame) / 4
    wide = patches.total(is_white(cells)) > WIDE**2
    # One crisp edge makes no snow field.
    inner = patches.mask & cores(cores(seen)) & (cores(cores(grown(patches.mask, 1))) | ~wide)

    def detail(image: np.ndarray) -> np.ndarray:
        red, blue = image[[RED, BLUE]] - box(image[[RED, BLUE]], 3)
        return patches.mean(pooled(red * blue) / 4, inner)

    # A few cells at a crisp cloud's edge can be rough too, so a small patch needs more.
    needed = ROUGH * np.where(wide, 1, 4) * patches.mean(cells[BLUE])
    # On white ground, the detail need not be new.
    old = detail(ground).clip(0) * (patches.mean(pooled(is_white(ground)) / 4) < 0.5)
    return patches.mask & (detail(frame) - 2 * old > needed**2)


def cloud_without_witness(
    frame: np.ndarray, image: np.ndarray, alone: np.ndarray, seen: np.ndarray
) -> np.ndarray:
    """Where no other date shows the ground: patches bluer than ground is, with a soft rim."""
    patches = Patches(opened(alone & (image[BLUE] - image[RED] / 2 > BLUISH)))
    if not patches.mask.any():
        return patches.mask
    soft = patches.sharpness(frame[BLUE], seen, np.zeros_like(seen)) < SHARP
    cloud = patches.wide & soft & ~is_rough(patches, frame, np.zeros_like(frame), seen)
    return alone & grown(cloud, 2)  # only its thick part is that blue


def hidden_white(images: np.ndarray, seen: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """(date, row, column): cloud over wide places that are white on most dates.

    Whiteness says nothing there. Ground shows the pattern of the other dates, or, where it has
    none, the very brightness of several.
    """
    wide = is_white(usual) & (mean_around(is_white(usual), seen.max(0)) > MOSTLY_WHITE)
    if not wide.any():
        return np.zeros_like(seen)
    pattern = (images[:, BLUE] - box(images[:, BLUE], PATTERN)) * (box(seen, PATTERN) > ALL_SEEN)
    pattern /= np.sqrt(box(pattern**2, WIDE).clip(1e-10))
    others = pattern.sum(0) - pattern
    correlation = box(pattern * others, WIDE) / np.sqrt(box(others**2, WIDE).clip(1e-10))
    alike = (
        mean_around((np.abs(images - usual) < SAME_BRIGHTNESS * usual).all(1), seen) > MOSTLY_SAME
    )
    steady = alike & (alike.sum(0) >= 3)
    return seen & wide & is_white(images) & (correlation < ALIKE) & ~steady
