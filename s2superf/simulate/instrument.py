"""Sentinel-2's sampling, done the long way: blur, detectors on a lattice, interpolation."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from s2superf.core.bands import BANDS, COARSE
from s2superf.simulate.ground import mottle

SCALE = 5  # ground pixels per 10 m pixel
FOCAL_SCALE = 3  # points per 10 m pixel, which hold all that the optics pass
SPLINE_REACH = 8  # samples beyond the image that still bear on its interpolation
MID_GREY = 0.15  # the reflectance at which `Instrument.noise` is stated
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
    density: tuple[float, float] = (0.95, 0.97)  # samples per pixel, along and across the track
    sway: float = 0.4  # of the line of sight, in detector samples
    relief: float = 0.0  # how far hills displace the detectors, in samples
    join: bool = False  # whether two detector modules meet in the middle
    noise: tuple[float, ...] = (0.001,) * 4
    shot_share: float = 0.0  # of the noise's variance, that grows with the light
    blur: tuple[float, ...] = BLUR  # the sigma of a Gaussian with the same contrast at Nyquist
    falloff: float = 2.0  # contrast is exp(-frequency ** falloff); under 2, the blur has a skirt
    smear: float = 1.0  # how much wider the blur is down the image, and narrower across it
    spline: int = 5  # the order of the interpolator
    band_shift: float = 0.0  # pixels by which each band is misplaced on its own, as a deviation

    @property
    def lattice(self) -> np.ndarray:
        """(along or across track, 2) in cycles per pixel."""
        cos, sin = np.cos(np.radians(self.turn)), np.sin(np.radians(self.turn))
        return np.array([[-cos, sin], [sin, cos]]) * np.array(self.density)[:, None]

    def observe(
        self, ground: np.ndarray, rng: np.random.Generator, affine: np.ndarray | None = None
    ) -> np.ndarray:
        """The 10 m bands. `affine` (2, 3) misplaces them, as defined in `solve.align`."""
        shape = (ground.shape[1] // SCALE, ground.shape[2] // SCALE)
        bands = []
        for band, sigma, noise in zip(ground, self.blur, self.noise, strict=True):
            focal = self._through_optics(band, shape, sigma)
            placed = np.zeros((2, 3)) if affine is None else affine.copy()
            if self.band_shift:
                placed[:, 0] -= rng.normal(0, self.band_shift, 2)
            image = self._through_module(focal, shape, placed, noise, rng)
            if self.join:
                row, column = np.indices(shape)
                beyond = (
                    column + np.tan(np.radians(self.turn)) * (row - shape[0] / 2) > shape[1] / 2
                )
                image = np.where(
                    beyond, self._through_module(focal, shape, placed, noise, rng), image
                )
            bands.append(image)
        return np.array(bands, np.float32)

    def _through_optics(self, band: np.ndarray, shape: tuple[int, int], sigma: float) -> np.ndarray:
        """The blurred band, as the coefficients of a cubic spline at `FOCAL_SCALE`."""
        whole = band[: SCALE * shape[0], : SCALE * shape[1]].astype(np.float32)
        down, across = np.ix_(*(np.arange(FOCAL_SCALE * n, dtype="f4") / (2 * n) for n in shape))
        of_nyquist = 2 * np.hypot(down * self.smear, across / self.smear)
        contrast = np.exp(-0.5 * (np.pi * float(sigma)) ** 2 * of_nyquist**self.falloff)
        spline = np.sinc(down / FOCAL_SCALE) ** 4 * np.sinc(across / FOCAL_SCALE) ** 4
        spectrum = fft.dctn(whole, norm="forward")[: down.size, : across.size]
        return np.asarray(fft.idctn(spectrum * contrast / spline, norm="forward"))

    def _through_module(
        self,
        focal: np.ndarray,
        shape: tuple[int, int],
        affine: np.ndarray,
        noise: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        lattice, inverse = self.lattice, np.linalg.inv(self.lattice)
        start, swing = rng.uniform(size=(2, 1)), rng.uniform(0, 2 * np.pi)

        def wander(points: np.ndarray) -> np.ndarray:
            row, column, along = np.array([*points, lattice[0] @ points], np.float32)
            hills = np.sin(row / 23) * np.cos(column / 31)
            sideways = self.sway * np.sin(along / 40 + swing) + self.relief * hills
            return start + np.outer([0, 1], sideways)

        middle = (np.array(shape)[:, None] - 1) / 2
        pixels = np.indices(shape).reshape(2, -1) - middle
        reach = int(np.hypot(*shape) / 2) + SPLINE_REACH
        samples = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
        points = inverse @ (samples - start)
        needed = (np.abs(points) < middle + SPLINE_REACH).all(0)
        samples, points = samples.compress(needed, 1), points.compress(needed, 1)
        for _ in range(3):
            points = inverse @ (samples - wander(points))
        points = points + affine[:, :1] + affine[:, 1:] @ points + middle
        light = ndimage.map_coordinates(
            focal, FOCAL_SCALE * points + FOCAL_SCALE // 2, mode="reflect", prefilter=False
        )
        detected = np.full(len(needed), light.mean(), float)
        detected[needed] = light
        louder = np.sqrt(1 + self.shot_share * (detected.clip(0) / MID_GREY - 1))
        detected = (detected + louder * rng.normal(0, noise, len(needed))).reshape(
            2 * reach + 1, -1
        )
        on_lattice = lattice @ pixels + wander(pixels) + reach
        image = ndimage.map_coordinates(detected, on_lattice, order=self.spline)
        return np.asarray(image.reshape(shape))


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
