"""A result beside its rivals: as a picture, and against a sharp reference."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import ndimage

from s2superf.core.counts import to_counts, true_colour
from s2superf.report.pictures import side_by_side

RIVALS = ("Bicubic", "One date, deblurred", "Result")
SMOOTH = 3.0  # 10 m pixels, over which a reference's colours and light may differ for free
ALIKE = 0.5  # the correlation of coarse shapes below which it shows other ground
FARTHEST = 2.0  # 10 m pixels by which it may lie off


def bicubic(frame: np.ndarray, scale: int) -> np.ndarray:
    """From and to (band, row, column)."""
    return np.array(
        [
            cv2.resize(band, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
            for band in frame
        ]
    )


def comparison(images: Sequence[np.ndarray], reference: np.ndarray | None) -> bytes:
    """A JPEG of reflectance (band, row, column) images, and last the reference in grey."""
    panels = [true_colour(to_counts(image)) for image in images]
    if reference is not None:
        known, ours = np.isfinite(reference), panels[-1].mean(0)
        grey = (reference - reference[known].mean()) * ours.std() / reference[
            known
        ].std() + ours.mean()
        panels.append(np.nan_to_num(grey.clip(1, 255)).astype(np.uint8)[None].repeat(3, 0))
    return side_by_side(
        [np.pad(panel, ((0, 0), (0, 0), (1, 1)), constant_values=255) for panel in panels]
    )


def reference_errors(
    images: Sequence[np.ndarray], reference: np.ndarray, scale: int
) -> np.ndarray | None:
    """(image,) sums of squares in brightness, or None if it does not show the same ground.

    Each image gets its own best position, and all get the same units and smooth light.
    """
    known = np.isfinite(reference) & np.isfinite(images).all((0, 1))
    judged = ndimage.binary_erosion(known, iterations=round(FARTHEST * scale))
    if judged.sum() < (4 * scale) ** 2:
        return None

    def detail(image: np.ndarray) -> np.ndarray:
        total, weight = (
            ndimage.gaussian_filter(np.where(known, one, 0), SMOOTH * scale)
            for one in (image, np.float32(1))
        )
        return np.where(known, image - total / weight.clip(1e-6), 0).astype(np.float32)

    def shapes(image: np.ndarray) -> np.ndarray:
        return np.asarray(ndimage.gaussian_filter(image, 0.7 * scale))

    theirs, ours = detail(reference), [detail(image[:3].mean(0)) for image in images]
    shifts = [_shift(shapes(one), shapes(theirs)) for one in ours]
    if not all(np.abs(shift).max() <= FARTHEST * scale for shift in shifts):
        return None
    moved = [ndimage.shift(theirs, shift) for shift in shifts]
    one, other = shapes(ours[-1])[judged], shapes(moved[-1])[judged]
    if np.corrcoef(one, other)[0, 1] < ALIKE:
        return None
    gain = one.std() / other.std()
    return np.array(
        [np.square(a - gain * b)[judged].sum(dtype=float) for a, b in zip(ours, moved, strict=True)]
    )


def _shift(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Rows and columns to move `theirs` by; NaN if nothing fits."""
    try:
        _, warp = cv2.findTransformECC(
            ours, theirs, np.eye(2, 3, dtype=np.float32), cv2.MOTION_TRANSLATION
        )
    except cv2.error:
        return np.full(2, np.nan)
    return -warp[::-1, 2]
