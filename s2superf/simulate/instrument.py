"""Sentinel-2's sampling, done the long way: blur, detectors on a lattice, interpolation."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from s2superf.bands import BANDS, COARSE
from s2superf.simulate.ground import mottle

SCALE = 5  # ground pixels per 10 m pixel
BLUR = (0.54, 0.51, 0.49, 0.55)
# Each 20 m band as a mixture of red, green, blue and NIR.
MIXTURES = (
    (0.8, 0.3, 0, 0.1),
    (0.3, 0, 0, 0.7),
    (0.1, 0, 0, 0.9),
    (0.1, 0, 0, 1),
    (1.1, 0, 0, 0.35),
    (1.2, 0, 0, 0.1),
)


@dataclass(frozen=True)
class Instrument:
    turn: float = 13  # degrees between the track and the map's columns; 40 at 75° north
    sway: float = 0.4  # of the line of sight, in detector samples
    relief: float = 0.0  # how far hills displace the detectors, in samples
    join: bool = False  # whether two detector modules meet in the middle
    noise: tuple[float, ...] = (0.001,) * 4
    blur: tuple[float, ...] = BLUR
    band_shift: float = 0.0  # pixels by which each band is misplaced on its own, as a deviation

    def observe(
        self, ground: np.ndarray, rng: np.random.Generator, affine: np.ndarray | None = None
    ) -> np.ndarray:
        """The 10 m bands. `affine` (2, 3) misplaces them, as defined in `solve.align`."""
        shape = (ground.shape[1] // SCALE, ground.shape[2] // SCALE)
        affine = np.zeros((2, 3)) if affine is None else affine
        bands = []
        for band, sigma, noise in zip(ground, self.blur, self.noise, strict=True):
            blurred = ndimage.gaussian_filter(band, SCALE * sigma)
            if self.band_shift:
                shift = rng.normal(0, SCALE * self.band_shift, 2)
                blurred = ndimage.shift(blurred, shift, order=1, mode="nearest")
            image = self._through_module(blurred, shape, affine, noise, rng)
            if self.join:
                row, column = np.indices(shape)
                beyond = (
                    column + np.tan(np.radians(self.turn)) * (row - shape[0] / 2) > shape[1] / 2
                )
                image = np.where(
                    beyond, self._through_module(blurred, shape, affine, noise, rng), image
                )
            bands.append(image)
        return np.array(bands, np.float32)

    def _through_module(
        self,
        blurred: np.ndarray,
        shape: tuple[int, int],
        affine: np.ndarray,
        noise: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        cos, sin = np.cos(np.radians(self.turn)), np.sin(np.radians(self.turn))
        lattice = np.array([[-0.95 * cos, 0.95 * sin], [0.97 * sin, 0.97 * cos]])
        start, swing = rng.uniform(size=(2, 1)), rng.uniform(0, 2 * np.pi)

        def wander(points: np.ndarray) -> np.ndarray:
            hills = np.sin(points[0] / 23) * np.cos(points[1] / 31)
            sideways = self.sway * np.sin(lattice[0] @ points / 40 + swing) + self.relief * hills
            return start + np.outer([0, 1], sideways)

        middle = (np.array(shape)[:, None] - 1) / 2
        pixels = np.indices(shape).reshape(2, -1) - middle
        reach = int(np.hypot(*shape) / 2) + 8
        samples = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
        points = np.zeros(samples.shape)
        for _ in range(4):
            points = np.linalg.inv(lattice) @ (samples - wander(points))
        points = points + affine[:, :1] + affine[:, 1:] @ points + middle
        detected = ndimage.map_coordinates(blurred, SCALE * points + SCALE // 2, mode="reflect")
        detected = (detected + rng.normal(0, noise, detected.shape)).reshape(2 * reach + 1, -1)
        on_lattice = lattice @ pixels + wander(pixels) + reach
        return np.asarray(ndimage.map_coordinates(detected, on_lattice, order=5).reshape(shape))


def coarse_truth(ground: np.ndarray) -> np.ndarray:
    return np.tensordot(MIXTURES, ground, 1)


def observe_coarse(ground: np.ndarray) -> np.ndarray:
    """The six 20 m bands."""
    side, bands = 2 * SCALE, []
    for band, name in zip(coarse_truth(ground), COARSE, strict=True):
        blurred = ndimage.gaussian_filter(band, side * BANDS[name].blur)
        bands.append(
            (blurred[SCALE - 1 :: side, SCALE - 1 :: side] + blurred[SCALE::side, SCALE::side]) / 2
        )
    return np.array(bands, np.float32)


def clouded(
    frame: np.ndarray, cover: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The frame under about that share of cloud and its shadow, and the cloud's opacity."""
    height = mottle(rng, frame.shape[1:], 9) + 0.2 * mottle(rng, frame.shape[1:], 2)
    opacity = (
        (1.2 * (height - np.quantile(height, 1 - cover))).clip(0, 1)
        if cover < 1
        else height * 0 + 1
    )
    light = 1 - 0.65 * ndimage.shift(opacity, (-8, 7), order=0, mode="nearest")
    return frame * light * (1 - opacity) + opacity * (0.55 + 0.05 * height), opacity
