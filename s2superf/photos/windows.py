"""One window of a burst, as the solver takes it."""

from typing import NamedTuple

import cv2
import numpy as np

from s2superf.core.grid import Box
from s2superf.photos.files import Photo, clipped, to_linear
from s2superf.photos.registration import LONGER, Pose

MOVED = 0.02  # a difference from the median, in the root of linear light, that is never noise
# The weight of an interpolated value in place of a clipped one. With none, a sky that only one
# frame sees would ripple, since the solver counts on several.
STAND_IN = 0.5


class Window(NamedTuple):
    values: np.ndarray  # (frame, band, row, column) linear light
    weights: np.ndarray  # (frame, 1, row, column): 0 beyond a frame, and where something moved
    offsets: np.ndarray  # (frame, 2, row, column): how far down and right each value really lay


def window_of(photos: list[Photo], poses: list[Pose], box: Box, keep_pixels: bool) -> Window:
    """Without `keep_pixels`, frames are interpolated so that each has one offset throughout."""
    places = np.dstack(
        np.meshgrid(np.arange(box.left, box.right), np.arange(box.top, box.bottom))
    ).astype(float)
    values, aligned, inside, burnt, offsets = [], [], [], [], []
    method = cv2.INTER_NEAREST if keep_pixels else cv2.INTER_CUBIC
    gains = np.array([pose.gain.mean() for pose in poses])
    for photo, (homography, gain) in zip(photos, poses, strict=True):
        exact = cv2.perspectiveTransform(places, homography)
        taken = np.rint(exact)
        inside.append(((taken >= 0) & (taken < photo.pixels.shape[1::-1])).all(-1))
        is_longer = LONGER * gain.mean() < gains.max()
        burnt.append(_near_clipping(photo, taken) if is_longer else np.zeros(box.shape, bool))
        if not keep_pixels:
            taken = exact + (taken - exact)[box.shape[0] // 2, box.shape[1] // 2]
        offsets.append(
            (cv2.perspectiveTransform(taken, np.linalg.inv(homography)) - places)[..., ::-1]
        )
        values.append(to_linear(_sampled(photo.pixels, taken, method)) * gain)
        aligned.append(to_linear(_sampled(photo.pixels, exact, cv2.INTER_CUBIC)) * gain)
    seen = np.array(inside) & ~np.array(burnt)
    seen[0] |= ~seen.any(0)
    # Where a frame sees nothing, it says what the first one says that does.
    stand_in = np.take_along_axis(np.array(aligned), seen.argmax(0)[None, ..., None], 0)[0]
    kept = _unmoved(np.where(seen[..., None], aligned, stand_in), seen)
    weights = np.where(np.array(burnt) & ~seen & inside, STAND_IN, kept)
    for own, gone, offset in zip(values, burnt, offsets, strict=True):
        if gone.any():
            own[gone] = _sampled(
                stand_in, places - places[0, 0] + offset[..., ::-1], cv2.INTER_CUBIC
            )[gone]
        own.clip(None, 1, out=own)  # the result ends at the first frame's white
    return Window(
        *(
            np.array(one, np.float32).transpose(0, 3, 1, 2).copy()
            for one in (values, weights[..., None], offsets)
        )
    )


def _near_clipping(photo: Photo, places: np.ndarray) -> np.ndarray:
    burnt = clipped(_sampled(photo.pixels, places, cv2.INTER_NEAREST)).astype(np.uint8)
    return cv2.dilate(burnt, np.ones((3, 3), np.uint8)).astype(bool)


def _sampled(image: np.ndarray, places: np.ndarray, method: int) -> np.ndarray:
    x, y = np.moveaxis(places.astype(np.float32), -1, 0)
    return cv2.remap(image, x.copy(), y.copy(), method, borderMode=cv2.BORDER_REPLICATE)


def _unmoved(aligned: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """(frame, row, column). The likelihood would discount a moving thing's detail, not its bulk."""
    roots = np.array([cv2.GaussianBlur(np.sqrt(frame), (0, 0), 1) for frame in aligned])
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
