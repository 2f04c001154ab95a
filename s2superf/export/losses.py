"""The loss curves of some tiles' fits, as a table."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from s2superf.core.grid import Box

LOSSES = "fit-loss.csv"


class Curve(NamedTuple):
    epsg: int
    window: Box
    losses: np.ndarray  # (step,)


def loss_table(curves: Iterable[Curve]) -> bytes:
    lines = ["epsg,west,south,east,north,step,loss"]
    for epsg, window, losses in curves:
        place = ",".join(f"{number:.0f}" for number in (epsg, *window.outline.bounds))
        lines += (f"{place},{step},{loss:.6g}" for step, loss in enumerate(losses.tolist()))
    return "\n".join([*lines, ""]).encode()
