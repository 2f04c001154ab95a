"""A result beside its rivals: as a picture, and against a sharp reference."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from s2superf.core.counts import to_counts
from s2superf.core.tone import Tone
from s2superf.evaluation.scores import ssim_map
from s2superf.report.pictures import side_by_side

TITLES = {
    "bicubic": "Bicubic",
    "deblurred": "One date, deblurred",
    "result": "Result",
    "rival": "Your rival",
}
BICUBIC, RESULT = 0, 2  # their places among those
# All in 10 m pixels:
SMOOTH = 3.0  # over which a reference's colours and light may differ for free
SHAPES = 0.7  # the blur under which all images of one ground look alike
WIDE_SHAPES = 1.5  # and under which they also have the same contrast
FARTHEST = 2.0  # by which a reference may lie off
ALIKE = 0.5  # the correlation of coarse shapes below which it shows other ground


class Sums(NamedTuple):
    """Over the pixels of a view, for each image in the order of `TITLES`."""

    pixels: int
    brightness: np.ndarray  # (image,) squared errors
    bands: np.ndarray  # (image, band) squared errors
    ssim: np.ndarray  # (image,)
    shift: np.ndarray  # (2,) 10 m pixels by which the reference lies south and east of the result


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
    panels = [Tone().colours(to_counts(image)) for image in images]
    if reference is not None:
        grey, ours = _brightness(reference), panels[RESULT].mean(0)
        grey = (grey - np.nanmean(grey)) * ours.std() / np.nanstd(grey) + ours.mean()
        panels.append(np.nan_to_num(grey.clip(1, 255)).astype(np.uint8)[None].repeat(3, 0))
    return side_by_side(
        [np.pad(panel, ((0, 0), (0, 0), (1, 1)), constant_values=255) for panel in panels]
    )


def as_reflectance(rival: np.ndarray, plain: np.ndarray, scale: int) -> np.ndarray | None:
    """Another program's image with the levels of the `plain` one; None if it shows other ground."""
    plain = plain[: len(rival)]
    known = np.isfinite(rival + plain).all(0)
    if known.sum() < known.size / 2:
        return None
    theirs, ours = (_blurred(one, known, WIDE_SHAPES * scale)[:, known] for one in (rival, plain))
    if not np.corrcoef(_brightness(theirs), _brightness(ours))[0, 1] > ALIKE:
        return None
    gains = ours.std(1) / theirs.std(1)
    offsets = ours.mean(1) - gains * theirs.mean(1)
    return np.asarray(rival * gains[:, None, None] + offsets[:, None, None], np.float32)


def reference_sums(images: Sequence[np.ndarray], reference: np.ndarray, scale: int) -> Sums | None:
    """None if it does not show the same ground. A `reference` of one band is taken as brightness.

    Each image gets its own best position, and all get the same units and smooth light.
    """
    if len(reference) == 1:
        images = [_brightness(image)[None] for image in images]
    bands = min(map(len, (reference, *images)))
    every = np.array([one[:bands] for one in (reference, *images)])
    known = np.isfinite(every).all((0, 1))
    judged = ndimage.binary_erosion(known, iterations=round(FARTHEST * scale))
    if judged.sum() < (4 * scale) ** 2:
        return None
    levels = _blurred(every, known, SMOOTH * scale)
    theirs, *ours = np.where(known, every - levels, 0).astype(np.float32)

    def shapes(image: np.ndarray) -> np.ndarray:
        return np.asarray(ndimage.gaussian_filter(image, SHAPES * scale, axes=(-2, -1)))

    shifts = [_shift(*(shapes(_brightness(one)) for one in (own, theirs))) for own in ours]
    if not all(np.abs(shift).max() <= FARTHEST * scale for shift in shifts):
        return None
    moved = np.array([[ndimage.shift(band, shift) for band in theirs] for shift in shifts])
    one, other = (shapes(own[RESULT])[:, judged] for own in (ours, moved))
    if not np.corrcoef(_brightness(one), _brightness(other))[0, 1] > ALIKE:
        return None
    moved *= (one.std(1) / other.std(1).clip(1e-12))[:, None, None]
    errors, level = (ours - moved)[..., judged].astype(float), levels[1 + RESULT]
    similar = [ssim_map(level + a, level + b)[:, judged] for a, b in zip(ours, moved, strict=True)]
    return Sums(
        int(judged.sum()),
        np.square(errors[:, :3].mean(1)).sum(1),
        np.square(errors).sum(2),
        np.mean(similar, 1).sum(1),
        -shifts[RESULT] / scale * judged.sum(),
    )


def _brightness(image: np.ndarray) -> np.ndarray:
    return np.asarray(image[:3].mean(0))


def _blurred(images: np.ndarray, known: np.ndarray, sigma: float) -> np.ndarray:
    total, weight = (
        ndimage.gaussian_filter(np.where(known, one, 0), sigma, axes=(-2, -1))
        for one in (images, np.float32(1))
    )
    return np.asarray(total / weight.clip(1e-6))


def _shift(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Rows and columns to move `theirs` by; NaN if nothing fits."""
    try:
        _, warp = cv2.findTransformECC(
            ours, theirs, np.eye(2, 3, dtype=np.float32), cv2.MOTION_TRANSLATION
        )
    except cv2.error:
        return np.full(2, np.nan)
    return -warp[::-1, 2]
