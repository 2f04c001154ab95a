"""How a veil and a shadow change the ground's colour. Images are (..., band, row, column)."""

import numpy as np

RED, GREEN, BLUE, NIR = range(4)
LAND = 0.08  # NIR reflectance; a shadow on anything darker cannot be told, and does no harm
WHITE = 0.3  # reflectance in every visible band
VEIL_RED = 1.2  # the most that a veil lifts red, per rise in blue
WATER_NIR = 0.05  # reflectance, of muddy water
AIRLIGHT_VISIBLE, AIRLIGHT_NIR = 0.02, 0.03  # reflectance that no shadow takes away
VISIBLE_LOSS = 2.5  # how much more of NIR than of red and green a shadow may take
CLOUD_BLUE, LEAST_RISE = 0.5, 0.2  # reflectance of thick cloud, and its least rise over ground
FLOODED = 0.8  # NIR per red
ORDINARY_BLUE, BRIGHTENING = 0.1, 8  # beyond that reflectance, ground varies so much faster


def whitening(image: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """The rise in blue, less what speaks for a change of the ground.

    A veil lifts red about as much as blue, and bared or dried soil twice as much. Muddy water
    stays dark in NIR.
    """
    red, _, blue, nir = np.moveaxis(image - ground, -3, 0)
    not_soil = blue - VEIL_RED * (red - VEIL_RED * blue.clip(0)).clip(0)
    return np.minimum(not_soil, nir + (ground[..., NIR, :, :] - WATER_NIR).clip(0))


def darkening(image: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """The share of NIR that is lost, as far as red and green are darker too.

    A harvest brightens the red, and a filling pond keeps its green. The air above a shadow still
    shines, so the visible bands lose a smaller share, and haze hides part of that.
    """
    red, green, blue, nir = np.moveaxis(ground - image, -3, 0)
    lit_red, lit_green, _, lit_nir = np.moveaxis(ground.clip(0), -3, 0)
    veil = -blue.clip(None, 0)
    visible = np.minimum(
        (red + veil) / (lit_red + AIRLIGHT_VISIBLE), (green + veil) / (lit_green + AIRLIGHT_VISIBLE)
    )
    return np.minimum(nir / (lit_nir + AIRLIGHT_NIR), VISIBLE_LOSS * visible)


def opacity(image: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """Of the veil that explains the blue. The texture that it hides leaves no edges in this."""
    return np.asarray((image[BLUE] - ground[BLUE]) / (CLOUD_BLUE - ground[BLUE]).clip(LEAST_RISE))


def is_flooded(image: np.ndarray) -> np.ndarray:
    """A shadow leaves NIR above red, and water does not."""
    return np.asarray(image[NIR] < FLOODED * image[RED].clip(None, 2 * LAND))


def is_white(image: np.ndarray) -> np.ndarray:
    return image[..., :NIR, :, :].min(-3) > WHITE


def brightness(ground: np.ndarray) -> np.ndarray:
    """1 on ordinary ground; more on sand and snow, which vary more with the sun and the view."""
    return 1 + BRIGHTENING * (ground[..., BLUE, :, :] - ORDINARY_BLUE).clip(0)
