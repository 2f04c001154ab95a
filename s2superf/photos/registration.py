"""How each photo lies on the first. The solver refines that, jointly and tile by tile."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from s2superf.photos.files import Photo, clipped, from_linear, to_linear

COARSEST, FINEST = 48, 1200  # pixels of the shorter side, between which it is searched
ALIKE = 0.6  # the correlation below which a photo shows something else
SURELY_ALIKE = 0.95  # from which no other way up is tried
CELLS = (32, 32)  # over which exposures are compared
LONGER = 1.15  # an exposure, from which the shorter one sees more of the highlights
LEVELS = np.linspace(0.02, 0.98, 49)  # quantiles, which compare exposures before any alignment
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


def laid_on(first: Photo, reference: list[np.ndarray], photo: Photo) -> tuple[Photo, Pose] | None:
    """The photo the way up that fits the first, whose `pyramid` is `reference`. None if none does.

    A camera that points down guesses its way up anew for each frame, so tags are not trusted.
    """
    # The darker of the two is brightened, so that both are clipped in the same places.
    ratio = _exposure_over(first, photo)
    alike = _brightened(photo, 1 / ratio) if ratio * LONGER < 1 else photo
    reference = pyramid(_brightened(first, ratio)) if ratio > LONGER else reference
    levels, fits = pyramid(alike), {}
    for turns in range(4):
        if np.rot90(photo.pixels, turns).shape == first.pixels.shape:
            fits[turns] = _coarse_fit(reference[-1], np.rot90(levels[-1], turns).copy())[0]
            if fits[turns] >= SURELY_ALIKE:
                break
    if turns := max(fits, key=fits.__getitem__):
        photo, alike = (replace(p, pixels=np.rot90(p.pixels, turns).copy()) for p in (photo, alike))
        levels = pyramid(alike)
    warp = _warp(reference, levels)
    return None if warp is None else (photo, Pose(warp.astype(float), _gain(photo, first, warp)))


def _exposure_over(first: Photo, photo: Photo) -> float:
    """How many times as long the photo's is, roughly. 1 where no clipping makes that matter."""
    samples = [one.pixels[::4, ::4] for one in (photo, first)]
    share = max(clipped(sample).mean() for sample in samples)
    sound = LEVELS[LEVELS + share < 1]
    if not (share and sound.size):
        return 1.0
    ours, theirs = (np.quantile(to_linear(sample).max(-1), sound) + 1e-3 for sample in samples)
    return float(np.median(ours / theirs))


def _brightened(photo: Photo, factor: float) -> Photo:
    numbers = np.arange(np.iinfo(photo.pixels.dtype).max + 1).astype(photo.pixels.dtype)
    table = np.rint(from_linear(to_linear(numbers) * factor) * numbers[-1]).astype(numbers.dtype)
    return replace(photo, pixels=table[photo.pixels])


def _coarse_fit(reference: np.ndarray, image: np.ndarray) -> tuple[float, np.ndarray]:
    window = cv2.createHanningWindow(image.shape[::-1], cv2.CV_32F)
    (right, down), _ = cv2.phaseCorrelate(reference.copy(), image.copy(), window)
    # A turned photo or a large moving thing can mislead that, so standing still is tried too.
    starts = (
        np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float32) for x, y in ((right, down), (0, 0))
    )
    return max((_refined(reference, image, start) for start in starts), key=lambda one: one[0])


def _warp(reference: list[np.ndarray], levels: list[np.ndarray]) -> np.ndarray | None:
    fit, warp = _coarse_fit(reference[-1], levels[-1])
    for ours, theirs in list(zip(levels, reference, strict=True))[-2::-1]:
        warp = warp * np.array([[1, 1, 2], [1, 1, 2], [0.5, 0.5, 1]], np.float32)
        if min(ours.shape) <= FINEST and fit > 0:
            fit, warp = _refined(theirs, ours, warp)
    return warp if fit >= ALIKE else None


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
    sound = ~(clipped(first.pixels) | clipped(laid))
    sound = sound if sound.any() else ~sound
    theirs, ours, share = (
        cv2.resize(one * sound[..., None], CELLS, interpolation=cv2.INTER_AREA)
        for one in (to_linear(first.pixels), to_linear(laid), np.float32(1))
    )
    whole = share >= 0.9 * share.max()
    return np.asarray(np.median((theirs[whole] + 1e-3) / (ours[whole] + 1e-3), 0))
