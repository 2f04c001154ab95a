"""How each photo lies on the first. The solver refines that, jointly and tile by tile."""

from typing import NamedTuple

import cv2
import numpy as np

from s2superf.photos.files import Photo, to_linear

COARSEST, FINEST = 48, 1200  # pixels of the shorter side, between which it is searched
ALIKE = 0.6  # the correlation below which a photo shows something else
PERSPECTIVE = 200  # pixels a side, from which a tilt can be measured
CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-4)


class Pose(NamedTuple):
    homography: np.ndarray  # from the first photo's (column, row, 1) to this one's
    gain: np.ndarray  # (band,) that gives it the first photo's exposure


STILL = Pose(np.eye(3), np.ones(3, np.float32))


def pyramid(photo: Photo) -> list[np.ndarray]:
    """Grey, from fine to coarse."""
    levels: list[np.ndarray] = [cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)]
    while min(levels[-1].shape) >= 2 * COARSEST:
        levels.append(cv2.pyrDown(levels[-1]))
    return levels


def pose_of(photo: Photo, first: Photo, reference: list[np.ndarray]) -> Pose | None:
    """None if it cannot be laid on the first, whose `pyramid` is `reference`."""
    levels = pyramid(photo)
    (right, down), _ = cv2.phaseCorrelate(
        reference[-1].copy(),
        levels[-1].copy(),
        cv2.createHanningWindow(levels[-1].shape[::-1], cv2.CV_32F),
    )
    # A turned photo or a large moving thing can mislead that, so standing still is tried too.
    starts = (
        np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float32) for x, y in ((right, down), (0, 0))
    )
    fit, warp = max(
        (_refined(reference[-1], levels[-1], start) for start in starts), key=lambda one: one[0]
    )
    for ours, theirs in list(zip(levels, reference, strict=True))[-2::-1]:
        warp = warp * np.array([[1, 1, 2], [1, 1, 2], [0.5, 0.5, 1]], np.float32)
        if min(ours.shape) <= FINEST and fit > 0:
            fit, warp = _refined(theirs, ours, warp)
    if fit < ALIKE:
        return None
    return Pose(warp.astype(float), _gain(photo, first, warp))


def _refined(
    reference: np.ndarray, image: np.ndarray, warp: np.ndarray
) -> tuple[float, np.ndarray]:
    """Twice: the second time without what does not fit, since that has moved."""
    side, size = min(image.shape), image.shape[::-1]
    motion = cv2.MOTION_HOMOGRAPHY if side >= PERSPECTIVE else cv2.MOTION_EUCLIDEAN
    rows, warp = 3 if side >= PERSPECTIVE else 2, warp.copy()
    fit = 0.0
    steady: np.ndarray = np.ones(image.shape, np.uint8)
    for _ in range(2):
        expected = cv2.warpPerspective(reference, warp, size, borderMode=cv2.BORDER_REPLICATE)
        misfit = cv2.blur(
            np.abs(image - expected * image.mean() / max(expected.mean(), 1e-6)), (5, 5)
        )
        if fit:
            steady = cv2.erode(
                (misfit <= 4 * np.median(misfit) + 1e-3).astype(np.uint8), np.ones((5, 5), np.uint8)
            )
        try:
            fit, warp[:rows] = cv2.findTransformECC(
                reference, image, warp[:rows].copy(), motion, CRITERIA, steady, 5
            )
        except cv2.error:  # it did not converge
            break
    return fit, warp


def _gain(photo: Photo, first: Photo, warp: np.ndarray) -> np.ndarray:
    size = photo.pixels.shape[1::-1]
    laid = cv2.warpPerspective(
        photo.pixels, warp, size, flags=cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE
    )
    theirs, ours = (
        cv2.resize(to_linear(one), (32, 32), interpolation=cv2.INTER_AREA)
        for one in (first.pixels, laid)
    )
    return np.asarray(np.median((theirs + 1e-3) / (ours + 1e-3), (0, 1)))
