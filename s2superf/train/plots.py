"""Convex plots of land, as their corners (corner, 2) in metres."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.random import Generator

from s2superf.train.sketch import heading


def area(plot: np.ndarray) -> float:
    return cv2.contourArea(plot.astype(np.float32))


def sides(plot: np.ndarray) -> Iterator[np.ndarray]:
    """The two ends (2, 2) of each."""
    yield from np.stack([plot, np.roll(plot, -1, 0)], 1)


def bearing(plot: np.ndarray) -> float:
    """The angle of its longest side."""
    x, y = max((end - start for start, end in sides(plot)), key=np.linalg.norm)
    return float(np.arctan2(y, x))


def divided(
    rng: Generator, plot: np.ndarray, size: float, skew: float, strips: float = 1
) -> list[np.ndarray]:
    """Cut into plots of about `size` m², and about `strips` times as long as they are wide.

    Cuts meet at right angles to within `skew` radians.
    """
    angle = bearing(plot) if rng.random() < 0.6 else rng.uniform(0, np.pi)
    waiting, done = [plot], []
    while waiting:
        plot = waiting.pop()
        if area(plot) < size * rng.uniform(0.6, 3):
            done.append(plot)
            continue
        axes = [heading(angle + turn + rng.normal(0, skew)) for turn in (0, np.pi / 2)]
        lengths = [np.ptp(plot @ axis) * rng.uniform(0.6, 1) for axis in axes]
        along = plot @ axes[int(lengths[1] * strips > lengths[0])]
        beyond = along - along.min() - np.ptp(along) * rng.uniform(0.3, 0.7)
        waiting += [_part(plot, beyond), _part(plot, -beyond)]
    return done


def _part(plot: np.ndarray, beyond: np.ndarray) -> np.ndarray:
    """Where `beyond`, a linear function that is given at the corners, is positive."""
    corners = []
    for (start, end), here, there in zip(sides(plot), beyond, np.roll(beyond, -1), strict=True):
        corners += [start] * int(here >= 0)
        if here * there < 0:
            corners.append(start + (end - start) * here / (here - there))
    return np.array(corners)


def within(plot: np.ndarray, points: np.ndarray, margin: float = 0) -> np.ndarray:
    """Those of `points` (point, 2) that lie at least `margin` inside."""
    for start, end in sides(plot):
        inward = (end - start)[::-1] * [1, -1]
        inward *= np.sign(inward @ (plot.mean(0) - start)) / (np.linalg.norm(inward) + 1e-9)
        points = points[(points - start) @ inward >= margin]
    return points


def scattered(rng: Generator, plot: np.ndarray, each: float) -> np.ndarray:
    """One random point for `each` so many m²."""
    low, high = plot.min(0), plot.max(0)
    return within(plot, rng.uniform(low, high, (rng.poisson(np.prod(high - low) / each), 2)))


def in_rows(plot: np.ndarray, along: float, across: float, margin: float = 0) -> np.ndarray:
    """Points so many metres apart, in rows that follow its longest side."""
    axes = np.array([heading(bearing(plot) + turn) for turn in (0, np.pi / 2)])
    ranges = (
        np.arange(own.min() + max(margin, step / 2), own.max(), step)
        for own, step in zip(axes @ plot.T, (along, across), strict=True)
    )
    return within(plot, np.stack(np.meshgrid(*ranges), -1).reshape(-1, 2) @ axes, 0.9 * margin)


def stripes(plot: np.ndarray, apart: float) -> Iterator[np.ndarray]:
    """The ends (2, 2) of lines across the whole plot, along its longest side."""
    across = plot @ heading(bearing(plot) + np.pi / 2)
    for place in np.arange(across.min() + apart / 2, across.max() - 1, apart):
        half = _part(plot, across - place)
        yield half[np.argsort(half @ heading(bearing(plot) + np.pi / 2))[:2]]
