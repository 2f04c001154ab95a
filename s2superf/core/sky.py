"""What a pixel of one overpass shows. These numbers are the values of a written mask."""

from enum import IntEnum

import numpy as np


class Sky(IntEnum):
    NO_DATA = 0
    GROUND = 1
    NEW_GROUND = 2  # unlike the other dates, but with no sign of weather
    MARKED_GROUND = 3  # by the user
    CLOUD = 4
    HAZE = 5
    SHADOW = 6
    NEAR_WEATHER = 7  # the rim of a cloud or a shadow, or a gap between close ones
    FLAGGED = 8  # by the single-date mask, and no other date speaks for it
    MARKED_CLOUD = 9
    BAD_PIXEL = 10


def shows_ground(sky: np.ndarray) -> np.ndarray:
    return (sky >= Sky.GROUND) & (sky <= Sky.MARKED_GROUND)


class Hint(IntEnum):
    """What a single-date mask says. Where granules overlap, the larger one counts."""

    ABSENT = 0
    NONE = 1
    SNOW = 2
    THIN = 3  # cirrus or shadow, through which the ground may well show
    CLOUD = 4
    DEFECTIVE = 5


def scl_hints(classes: np.ndarray) -> np.ndarray:
    """From Sen2Cor's scene classes."""
    hints = (classes > 0) * np.uint8(Hint.NONE)
    meanings = {Hint.DEFECTIVE: (1,), Hint.THIN: (3, 10), Hint.CLOUD: (8, 9), Hint.SNOW: (11,)}
    for hint, numbers in meanings.items():
        hints[np.isin(classes, numbers)] = hint
    return hints
