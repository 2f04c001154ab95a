"""Is a patch that differs from the other dates weather, or something new on the ground?

Things on the ground end as sharply as the sensor can show. Clouds and their shadows fade out.
"""

from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage

from s2superf.masking.cells import NEXT_TO_NONE, cores, doubled, grown, inside, pooled, square

SOFT, SHARP = 1.6, 1.8  # sharpness of a rim: weather below, ground above, in doubt between
BLUR = 2.0  # pixels
STEP_PER_SLOPE = 5.4  # a sharp step's height, over its steepest slope after that blur
ENCLOSED = 0.25  # the share of a patch's height that its rim must account for, all round
KERNEL = (13, 13)  # pixels, of that blur
FAR_OFF = 20  # squared pixels from an edge's middle, where it counts for nothing


class Patches:
    """The connected parts of a mask of cells. Figures per patch are spread over its cells."""

    def __init__(self, mask: np.ndarray) -> None:
        self.mask = mask
        touched = grown(mask, 1)
        self._count, labels = cv2.connectedComponents(touched.view(np.uint8))
        self._labels = labels.astype(np.intp)  # which indexing would do each time
        self._touched, self._own = np.flatnonzero(touched), np.flatnonzero(mask)

    def total(self, cells: np.ndarray) -> np.ndarray:
        """Over the patch and the cells that touch it."""
        return self._sums(cells, self._touched).take(self._labels)

    def mean(self, cells: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
        places = self._own if among is None else np.flatnonzero(among)
        means = self._sums(cells, places) / np.maximum(self._sums(None, places), 1)
        return means.take(self._labels)

    def _sums(self, cells: np.ndarray | None, places: np.ndarray) -> np.ndarray:
        """Without `cells`, the number of places."""
        values = None if cells is None else cells.take(places)
        return np.bincount(self._labels.take(places), values, self._count).astype(np.float32)

    @cached_property
    def wide(self) -> np.ndarray:
        """The patches of 100 m across, or more. Narrower ones look soft whatever they are."""
        return self.holding(cores(cores(self.mask)))

    def count_within(self, reach: int) -> np.ndarray:
        """How many patches lie within so many cells of each; parts count as fractions."""
        shares = self.mask / self.total(self.mask).clip(1)
        side = 2 * reach + 1
        return self.mean(ndimage.uniform_filter(shares, side, mode="constant") * side**2)

    def holding(self, seeds: np.ndarray) -> np.ndarray:
        """The patches in which a seed lies."""
        seeded = np.zeros(self._count, bool)
        seeded[self._labels[seeds & self.mask]] = True
        return self.mask & seeded.take(self._labels)

    def stand_out(self, image: np.ndarray, change: np.ndarray) -> np.ndarray:
        """Whether the date's own `image` shows enough of the step that `change` has at the rim."""
        inner, around = self.mask & ~cores(self.mask), ~self.mask
        own, step = (self.mean(one, inner) - self.mean(one, around) for one in (image, change))
        return own > ENCLOSED * step

    def sharpness(self, change: np.ndarray, seen: np.ndarray, flagged: np.ndarray) -> np.ndarray:
        """How much steeper the rim is than its blurred self: from 1 (soft) to about 2.5.

        `change` is at 10 m, and positive in the patches. The answer is 0 where the rim is too low
        to explain the patch, or runs off the data. A flagged patch needs twice the rim.
        """
        present = doubled(seen).astype(np.float32)
        blurred = _blurred(change * present)
        if not seen.all():
            blurred /= _blurred(present).clip(NEXT_TO_NONE)
        (down, right), (fine_down, fine_right) = np.gradient(blurred), np.gradient(change)
        steepness = down**2 + right**2
        # An edge's middle is where its curvature changes sign. This is the squared way there.
        off_middle = (BLUR**2 * cv2.Laplacian(blurred, -1)) ** 2 / (steepness + 1e-12)
        weight = np.exp(-2 * off_middle.clip(0, FAR_OFF))
        inner, visible = inside(self.mask), inside(seen)
        outer = visible & ~cores(cores(inner))
        fine = self.total(outer * pooled(weight * (down * fine_down + right * fine_right)))
        coarse = self.total(outer * pooled(weight * steepness))

        steps = STEP_PER_SLOPE * np.sqrt(cv2.dilate(pooled(steepness) / 4, square(1)))
        step = self.mean(steps * visible, self.mask & ~inner)
        needed = ENCLOSED * self.mean(pooled(change) / 4) * (1 + self.mean(flagged))
        return np.where(step > needed, (fine / (coarse + 1e-12)).clip(1), 0)


def _blurred(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image, KERNEL, BLUR, borderType=cv2.BORDER_REFLECT)
