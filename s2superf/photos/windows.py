"""One window of a burst, as the solver takes it."""

from typing import NamedTuple

import cv2
import numpy as np

from s2superf.core.grid import Box
from s2superf.photos.files import Photo, to_linear
from s2superf.photos.registration import Pose

MOVED = 0.02  # a difference from the median, in the root of linear light, that is never noise


class Window(NamedTuple):
    values: np.ndarray  # (frame, band, row, column) linear light
    weights: np.ndarray  # (frame, 1, row, column): 0 beyond a frame, and where something moved
    offsets: np.ndarray  # (frame, 2, row, column): how far down and right each value really lay


def window_of(photos: list[Photo], poses: list[Pose], box: Box, keep_pixels: bool) -> Window:
    """Without `keep_pixels`, frames are interpolated so that each has one offset throughout."""
    places = np.dstack(
        np.meshgrid(np.arange(box.left, box.right), np.arange(box.top, box.bottom))
    ).astype(float)
    values, aligned, inside, offsets = [], [], [], []
    for photo, (homography, gain) in zip(photos, poses, strict=True):
        exact = cv2.perspectiveTransform(places, homography)
        taken = np.rint(exact)
        inside.append(((taken >= 0) & (taken < photo.pixels.shape[1::-1])).all(-1))
        if not keep_pixels:
            taken = exact + (taken - exact)[box.shape[0] // 2, box.shape[1] // 2]
        offsets.append(
            (cv2.perspectiveTransform(taken, np.linalg.inv(homography)) - places)[..., ::-1]
        )
        values.append(
            _sampled(photo, taken, cv2.INTER_NEAREST if keep_pixels else cv2.INTER_CUBIC) * gain
        )
        aligned.append(_sampled(photo, exact, cv2.INTER_CUBIC) * gain)
    weights = _unmoved(np.array(aligned), np.array(inside))
    return Window(
        *(
            np.array(one, np.float32).transpose(0, 3, 1, 2).copy()
            for one in (values, weights[..., None], offsets)
        )
    )


def _sampled(photo: Photo, places: np.ndarray, method: int) -> np.ndarray:
    x, y = np.moveaxis(places.astype(np.float32), -1, 0)
    return to_linear(
        cv2.remap(photo.pixels, x.copy(), y.copy(), method, borderMode=cv2.BORDER_REPLICATE)
    )


def _unmoved(aligned: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """(frame, row, column). The likelihood would discount a moving thing's detail, not its bulk."""
    roots = np.array([cv2.GaussianBlur(np.sqrt(frame), (0, 0), 1) for frame in aligned])
    roots = np.where(inside[..., None], roots, roots[0])
    # The first frame counts twice where that makes an odd number, so that ties go to it.
    usual = np.median(roots if len(roots) % 2 else [roots[0], *roots], 0)
    misfit = np.abs(roots - usual).max(-1)
    # Slight misalignment shows at edges, and is for the solver to mend.
    edges = cv2.morphologyEx(usual, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(-1)
    moved = misfit > MOVED + 4 * np.median(misfit) + 0.25 * edges
    kept = inside & ~np.array(
        [cv2.dilate(one.astype(np.uint8), np.ones((5, 5), np.uint8)) for one in moved], bool
    )
    nearest = np.array([cv2.blur(one, (5, 5)) for one in misfit + ~inside * np.float32(9)]).argmin(
        0
    )
    return np.asarray(kept | (~kept.any(0) & (np.arange(len(kept))[:, None, None] == nearest)))
