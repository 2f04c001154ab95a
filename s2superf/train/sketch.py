"""A drawing of the ground at 1 m: what lies where, and how high. Points are (x, y) in metres."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from s2superf.train.chance import between, billows
from s2superf.train.colours import varied

SUBPIXEL_BITS = 4
TREE_KINDS = 24  # shades of one stand's colour


@dataclass(frozen=True)
class Material:
    colour: np.ndarray
    grain: float = 0.06  # relative contrast of its fine texture
    mottle: float = 0.04  # and of its blotches
    flicker: float = 0.03  # relative change from date to date
    growth: float = 0.0  # how far plants may cover it within a season
    waves: float = 0.0  # 1 on open water, and more in surf
    sealed: bool = False  # no tree stands on it


def heading(angle: float) -> np.ndarray:
    return np.array([np.cos(angle), np.sin(angle)])


def rectangle(centre: np.ndarray, length: float, width: float, angle: float) -> np.ndarray:
    """Its corners (4, 2)."""
    x, y = centre.tolist()
    return cv2.boxPoints(((x, y), (float(length), float(width)), float(np.degrees(angle))))


def fixed_point(points: np.ndarray) -> np.ndarray:
    return np.rint(points * 2**SUBPIXEL_BITS).astype(np.int32)


class Sketch:
    def __init__(self, rng: Generator, side: int) -> None:
        self.rng, self.side = rng, side
        self.materials: list[Material] = []
        self.labels: np.ndarray = np.zeros((side, side), np.int32)  # positions in `materials`
        self.heights: np.ndarray = np.zeros((side, side), np.float32)  # metres
        self._trees: list[np.ndarray] = []  # rows of x, y, radius and label

    def label(self, material: Material) -> int:
        self.materials.append(material)
        return len(self.materials) - 1

    def fill(self, corners: np.ndarray, label: int, height: float = 0) -> None:
        """A convex polygon."""
        points = fixed_point(corners)
        cv2.fillConvexPoly(self.labels, points, label, shift=SUBPIXEL_BITS)
        cv2.fillConvexPoly(self.heights, points, float(height), shift=SUBPIXEL_BITS)

    def oval(self, centre: np.ndarray, radii: np.ndarray, label: int, arc: float = 360) -> None:
        """Turned at random. `arc` is the degrees of it that are drawn."""
        place, axes = fixed_point(centre).tolist(), fixed_point(radii).tolist()
        turn = self.rng.uniform(0, 360)
        cv2.ellipse(self.labels, place, axes, turn, 0, arc, label, -1, shift=SUBPIXEL_BITS)

    def path(self, points: np.ndarray, width: float, label: int) -> None:
        line, thickness = [fixed_point(points)], max(1, round(width) - 1)
        cv2.polylines(self.labels, line, False, label, thickness, shift=SUBPIXEL_BITS)
        cv2.polylines(self.heights, line, False, 0, thickness, shift=SUBPIXEL_BITS)

    def cover(self, where: np.ndarray, label: int) -> None:
        self.labels[where], self.heights[where] = label, 0

    def litter(self, points: np.ndarray, labels: list[int]) -> None:
        """Specks of 2 m: the bins, bushes, vents and paths that no drawing has room for."""
        x, y = points[((points >= 0) & (points < self.side - 1)).all(1)].T.astype(int)
        chosen = self.rng.choice(labels, len(x))
        for down, across in np.ndindex(2, 2):
            self.labels[y + down, x + across] = chosen

    def plant(self, points: np.ndarray, radius: float, colour: np.ndarray) -> None:
        """Note trees of about that radius. They are drawn last, since they overhang the rest."""
        rng = self.rng
        shades = np.tile(colour, (min(TREE_KINDS, len(points)), 1))
        shades = varied(rng, shades, between(rng, 0.04, 0.25), between(rng, 0.02, 0.08))
        grain, first = between(rng, 0.05, 0.3), len(self.materials)
        self.materials += [Material(shade, grain, 0.06, 0.05, 0.1) for shade in shades]
        if len(points):
            radii = radius * np.exp(rng.normal(0, rng.uniform(0.05, 0.3), len(points)))
            labels = first + rng.integers(len(shades), size=len(points))
            self._trees.append(np.column_stack([points, radii, labels]))

    def grow_trees(self) -> None:
        """Each pixel goes to the nearest trunk, if that one's crown reaches it."""
        trees = np.concatenate([np.zeros((0, 4)), *self._trees]).astype(np.float32)
        trees = trees[((trees[:, :2] >= 0) & (trees[:, :2] < self.side)).all(1)]
        sealed = np.array([material.sealed for material in self.materials])
        trees = trees[~sealed[self.labels[trees[:, 1].astype(int), trees[:, 0].astype(int)]]]
        if not len(trees):
            return
        x, y = trees[:, :2].T.astype(int)
        open_ground = np.ones_like(self.labels, np.uint8)
        open_ground[y, x] = 0
        distance, nearest = cv2.distanceTransformWithLabels(
            open_ground, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        radii, labels = np.ones((2, nearest.max() + 1), np.float32)
        radii[nearest[y, x]], labels[nearest[y, x]] = trees[:, 2:].T
        radius = radii[nearest]
        out = distance / radius + 0.15 * billows(self.rng, self.side, 2.5)
        crown, tallness = out < 1, self.rng.uniform(1, 3)
        self.labels[crown] = labels[nearest[crown]]
        self.heights[crown] = (radius * (tallness - 0.7 * out * out))[crown]

    def bend(self, metres: float) -> None:
        """Curve all that is straight."""
        y, x = (
            place + metres * billows(self.rng, self.side, 25 * metres + 60)
            for place in np.indices(self.labels.shape, np.float32)
        )
        self.labels, self.heights = (
            cv2.remap(layer, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)
            for layer in (self.labels, self.heights)
        )
