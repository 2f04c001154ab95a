"""The distribution of an index over a field, gathered slab by slab."""

from typing import Self

import numpy as np

STEP, REACH = 0.001, 8  # of asinh: even near 0, where most indices lie, and relative beyond


class Spread:
    def __init__(self) -> None:
        self.histogram, self.total = np.zeros(round(2 * REACH / STEP) + 1, np.int32), 0.0

    def __iadd__(self, other: Self) -> Self:
        self.histogram, self.total = (
            self.histogram.astype(np.int64) + other.histogram,
            self.total + other.total,
        )
        return self

    def add(self, values: np.ndarray) -> None:
        values = values[np.isfinite(values)]
        steps = np.rint((np.arcsinh(values).clip(-REACH, REACH) + REACH) / STEP).astype(np.intp)
        self.histogram = self.histogram + np.bincount(steps, minlength=len(self.histogram))
        self.total += float(values.sum(dtype=float))

    def figures(self) -> dict[str, float | None]:
        names, count = ("p02", "p10", "median", "p90", "p98"), self.histogram.sum()
        if not count:
            return dict.fromkeys(("mean", *names))
        steps = np.searchsorted(self.histogram.cumsum() / count, [0.02, 0.1, 0.5, 0.9, 0.98])
        values = (self.total / count, *np.sinh(steps * STEP - REACH))
        return {name: round(float(v), 4) for name, v in zip(("mean", *names), values, strict=True)}
