"""A sketch through a season: its reflectance at 2 m, under each day's sun, wind and air."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from scipy import sparse

from s2superf.train import colours
from s2superf.train.chance import between, billows, fractal, sometimes
from s2superf.train.colours import varied
from s2superf.train.sketch import (
    SUBPIXEL_BITS,
    Sketch,
    fixed_point,
    heading,
    rectangle,
)

PIXEL = 2  # metres
SHADOW_STEPS = (1, 2, 4, 8)  # pixels; each step doubles the longest shadow


class Novelty(NamedTuple):
    """Something that lies on the ground for a while, and follows none of its borders."""

    corners: np.ndarray  # (4, 2) in pixels
    colour: np.ndarray
    opacity: float
    start: float
    end: float


class Season:
    """Times run from 0 to 1. Images are (band, row, column), in the first `bands` of `colours`."""

    def __init__(self, rng: Generator, sketch: Sketch, bands: int) -> None:
        self.rng, self.bands, self.side = rng, bands, sketch.side // PIXEL
        side, materials = self.side, sketch.materials
        labels = sketch.labels.reshape(side, PIXEL, side, PIXEL).swapaxes(1, 2).ravel()
        starts = np.arange(0, len(labels) + 1, PIXEL**2)
        shares = np.full(len(labels), 1 / PIXEL**2, np.float32)
        self.coverage = sparse.csr_array((shares, labels, starts), (side**2, len(materials)))
        self.coverage.sum_duplicates()
        self.heights = cv2.resize(sketch.heights, (side, side), interpolation=cv2.INTER_AREA)
        self.slopes = np.gradient(cv2.GaussianBlur(self.heights, (0, 0), 0.6), PIXEL)[::-1]

        self.pace = rng.choice([0.03, 0.3, 1], p=[0.25, 0.2, 0.55])  # of a whole season's change
        self.colours = np.array([material.colour for material in materials])
        self.leaves = varied(rng, np.tile(colours.LEAF, (len(materials), 1)), 0.12, 0.07)
        traits = [(m.grain, m.mottle, m.waves, m.flicker, m.growth) for m in materials]
        self.flicker, self.growth = np.array(traits).T[3:]
        self.flicker = self.flicker * between(rng, 0.3, 1.5) * (0.3 + 0.7 * self.pace)
        self.covers = rng.uniform(-0.2, 1.1, (2, len(materials)))
        self.harvests = rng.uniform(0, 3 / self.pace, len(materials))
        grain, mottle, self.waves, _, growth = self._mapped(np.array(traits))
        self.textures = [self._texture(grain * between(rng, 0.6, 1.7), mottle)]
        self.textures.append(self.textures[0] * self._texture(grain * 0.4, mottle) ** 0.7)
        self.novelties = [self._novelty() for _ in range(rng.poisson(self.pace * side**2 / 6e4))]

        self.sun = rng.uniform(0, 2 * np.pi)  # the direction of the shadows
        self.shadow_length = between(rng, 0.25, 1.8)  # as a share of the height
        self.sun_drift = rng.uniform(-0.9, 0.9) * self.pace
        self.shade = rng.uniform(0.35, 0.85)  # the share of the light that a shadow takes
        self.modelling = rng.uniform(0, 0.3)  # and that a steep slope gains or loses
        self.softness = between(rng, 0.2, 0.65)  # pixels, of the sharpest edge
        # Texture's contrast changes with the light, except in fields, which have none in relief.
        self.restless = sometimes(rng, rng.uniform(0, 0.25), 0.6) * (1 - growth)
        # Wind, water and machines mark a field anew for every overpass.
        self.fleeting = sometimes(rng, between(rng, 0.004, 0.05), 0.5) * (0.4 + 0.6 * growth)
        self.marks = fractal(rng, side, rng.uniform(0.6, 1.6), 20)
        self.misplacing = sometimes(rng, between(rng, 0.1, 0.7), 0.3)  # pixels of error in the map
        self.swell = between(rng, 0.0005, 0.012)  # reflectance
        # Other soils, seasons and airs than the table of colours knows.
        self.paleness = sometimes(rng, rng.uniform(0, 0.8), 0.35)
        self.tint = varied(rng, np.ones(colours.BANDS), 0.2, rng.choice([0.04, 0.15]))
        self.gamma = rng.uniform(0.55, 1) if rng.random() < 0.25 else 1.0
        above_the_air = rng.random() < 0.35  # as L1C is
        self.haze = rng.uniform(0.03, 0.1) if above_the_air else rng.uniform(-0.004, 0.012)

    def at(self, time: float, lean: np.ndarray) -> np.ndarray:
        """`lean` (x, y) is how far the view displaces a point, as a share of its height."""
        image = self._surface(time)
        image *= self._light(time)
        if self.gamma < 1:
            image = colours.SOIL[0].item() ** (1 - self.gamma) * image.clip(0) ** self.gamma
        return self._from_above(image, lean)

    def _surface(self, time: float) -> np.ndarray:
        rng, (early, late) = self.rng, self.textures
        image = self._mapped(self._colours_at(time)[:, : self.bands])
        image *= early + np.float32(time * self.pace) * (late - early)
        marks = self.fleeting * np.roll(self.marks, rng.integers(self.side, size=2), (0, 1))
        hue = rng.normal(0, 0.7) + rng.normal() * colours.GREENING[: self.bands, None, None]
        image *= 1 + marks * hue.astype(np.float32)
        for novelty in self.novelties:
            if novelty.start <= time <= novelty.end:
                _lay(image, novelty)
        if self.waves.any():
            image += self._sea()
        return image

    def _from_above(self, image: np.ndarray, lean: np.ndarray) -> np.ndarray:
        """With the day's parallax, errors of place, sun and haze. It works in place."""
        rng = self.rng
        rows, columns = np.indices(self.heights.shape, np.float32)
        tops = cv2.GaussianBlur(self.heights, (0, 0), 1.5) / PIXEL
        x, y = columns - float(lean[0]) * tops, rows - float(lean[1]) * tops
        x, y = (place + self.misplacing * billows(rng, self.side, 120) for place in (x, y))
        unrest = self.restless * billows(rng, self.side, between(rng, 4, 12))
        air = self.haze * rng.uniform(0.9, 1.15) + 0.004 * rng.normal() + sometimes(rng, 0.02, 0.07)
        sunlight = varied(rng, self.tint, 0.04, 0.02)
        for band, sun, haze in zip(image, sunlight, colours.HAZE, strict=False):
            seen = cv2.GaussianBlur(band, (5, 5), self.softness)
            if lean.any() or self.misplacing:
                seen = cv2.remap(seen, x, y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
            seen = np.maximum(seen + unrest * (seen - cv2.blur(seen, (21, 21))), 0.6 * seen)
            band[:] = seen * float(sun * (1 - 2 * air * haze)) + float(air * haze)
        return image

    def _mapped(self, per_material: np.ndarray) -> np.ndarray:
        """From (material, value) to (value, row, column)."""
        columns = per_material.T.astype(np.float32)
        return np.stack([self.coverage @ one for one in columns]).reshape(-1, self.side, self.side)

    def _texture(self, grain: np.ndarray, mottle: np.ndarray) -> np.ndarray:
        rng, side = self.rng, self.side
        fine, fine_green = (fractal(rng, side, rng.uniform(0.3, 1.3), 40) for _ in range(2))
        broad, broad_green = (fractal(rng, side, rng.uniform(1.5, 2.5), 100) for _ in range(2))
        fine *= np.exp(0.35 * billows(rng, side, 10))
        light = grain * fine + 0.7 * mottle * broad
        green = rng.uniform(0.1, 0.6) * grain * fine_green + mottle * broad_green
        texture = light + green * colours.GREENING[: self.bands, None, None].astype(np.float32)
        texture[-1] += 0.5 * mottle * billows(rng, side, 8)  # what one band alone shows
        return np.asarray(np.exp(texture.clip(-1.2, 1)))

    def _colours_at(self, time: float) -> np.ndarray:
        first, last = self.covers
        cover = (first + (last - first) * time * self.pace).clip(0, 1) * (time < self.harvests)
        now = self.colours + (cover * self.growth)[:, None] * (self.leaves - self.colours)
        change = self.rng.normal(size=(len(now), 1)) + 0.25 * self.rng.normal(size=now.shape)
        now = (now * np.exp(self.flicker[:, None] * change)).clip(max=1.2)
        greyed = now[:, :3].mean(1, keepdims=True) * [1.1, 1, 0.88, 1.8, 1.6]
        return np.asarray(now + self.paleness * (greyed - now))

    def _novelty(self) -> Novelty:
        rng = self.rng
        length, start = between(rng, 3, 120), rng.uniform(-0.3, 1)
        place, width = rng.uniform(0, self.side, 2), between(rng, 1.5, length)
        corners = rectangle(place, length, width, rng.uniform(0, np.pi))
        opacity = min(1, rng.uniform(0.2, 1.5))
        colour, end = colours.anything(rng), start + between(rng, 0.05, 2)
        return Novelty(corners, colour, opacity, start, end)

    def _sea(self) -> np.ndarray:
        """Swell, ripples and foam, new on every day."""
        rng = self.rng
        wavelength = between(rng, 15, 120)
        y, x = np.indices(self.heights.shape, np.float32) * (2 * np.pi * PIXEL / wavelength)
        across, down = heading(self.sun + rng.normal(0, 0.5)).tolist()
        crests = np.sin(x * across + y * down + 2.5 * billows(rng, self.side, 25))
        chop = fractal(rng, self.side, rng.uniform(0.7, 1.6), 30)
        glitter = self.swell * between(rng, 0.4, 2) * (0.6 * crests + chop + 2).clip(0)
        foam = 0.3 * (0.6 * crests + 0.6 * chop + billows(rng, self.side, 12) - 0.5).clip(0, 1.5)
        return np.asarray(self.waves.clip(0, 1) * glitter + (self.waves - 1).clip(0) / 5 * foam)

    def _light(self, time: float) -> np.ndarray:
        """The share of full light that shadows and slopes leave in each band."""
        across, down = heading(self.sun + 0.4 * self.sun_drift * time).tolist()
        fall = PIXEL / (self.shadow_length * np.exp(self.sun_drift * (time - 0.5))).item()
        horizon = self.heights
        for step in SHADOW_STEPS:
            move = np.array([[1, 0, step * across], [0, 1, step * down]])
            sunward = cv2.warpAffine(horizon, move, horizon.shape)
            horizon = np.maximum(horizon, sunward - step * fall)
        shadow = ((horizon - self.heights - 0.3) / (fall + 0.5)).clip(0, 1)
        facing = (self.slopes[0] * across + self.slopes[1] * down).clip(-1, 1)
        taken = self.shade * shadow - self.modelling * facing * (1 - shadow) * (self.heights != 0)
        return np.asarray(1 - taken * colours.SHADE[: self.bands, None, None].astype(np.float32))


def _lay(image: np.ndarray, novelty: Novelty) -> None:
    alpha = np.zeros(image.shape[1:], np.uint8)
    cv2.fillConvexPoly(alpha, fixed_point(novelty.corners), 255, cv2.LINE_AA, SUBPIXEL_BITS)
    x, y, width, height = cv2.boundingRect(alpha)
    part = np.s_[..., y : y + height, x : x + width]
    colour = novelty.colour[: len(image), None, None]
    image[part] += alpha[part] * (novelty.opacity / 255) * (colour - image[part])
