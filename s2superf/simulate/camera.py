"""A hand-held burst of a known scene, by explicit sampling that shares nothing with the solver."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage


@dataclass(frozen=True)
class Hand:
    turn: float = 1.0  # degrees, at most
    shift: float = 3.0  # pixels, at most
    blur: float = 0.3  # of the lens, in pixels
    noise: float = 0.004  # of white
    flicker: float = 0.05  # of the exposure
    passer_by: bool = True


def simulate_burst(
    scene: np.ndarray, scale: int, count: int, seed: int, hand: Hand | None = None
) -> np.ndarray:
    """(frame, row, column, band) in linear light, from a scene `scale` times finer.

    The first frame shows the scene as it lies. In the others, a bright square wanders through.
    """
    rng, hand = np.random.default_rng(seed), hand or Hand()
    rows, columns = (n // scale for n in scene.shape[:2])
    middle, frames = (np.array(scene.shape[:2]) - 1) / 2, []
    for number in range(count):
        shaken, view = bool(number), scene.copy()
        angle = shaken * np.radians(rng.uniform(-hand.turn, hand.turn))
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        offset = middle - turn @ middle + shaken * scale * rng.uniform(-hand.shift, hand.shift, 2)
        side, left = min(scene.shape[:2]) // 7, number * scene.shape[1] // (count + 2)
        if shaken and hand.passer_by:
            view[3 * side : 4 * side, left : left + side] = (0.9, 0.2, 0.1)
        bands = [
            ndimage.gaussian_filter(
                ndimage.affine_transform(band, turn, offset, mode="reflect"), scale * hand.blur
            )
            for band in np.moveaxis(view, -1, 0)
        ]
        frame = np.dstack(bands).reshape(rows, scale, columns, scale, -1).mean((1, 3))
        exposure = 1 + shaken * rng.uniform(-hand.flicker, hand.flicker)
        frames.append(exposure * frame + rng.normal(0, hand.noise, frame.shape))
    return np.array(frames)
