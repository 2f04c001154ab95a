"""What the tasks that need torch are told. The client builds these without importing it."""

import datetime as dt
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from s2superf.core.grid import Box
from s2superf.solve.calibration import Calibration

PAPER_STEPS = 2000


@dataclass(frozen=True)
class Making:
    """The settings, of the same names, that decide what is made of a burst."""

    scale: int
    method: Literal["fast", "paper"]
    steps: int | None
    bands: tuple[str, ...]
    products: tuple[str, ...]
    cloudy_parts: str
    write_masks: bool
    write_fit: bool = False

    @property
    def uncertainty(self) -> bool:
        return "uncertainty" in self.products


class Shown(NamedTuple):
    time: dt.datetime
    orbit: int
    name: str  # of its layers in the work folder


class TileOrder(NamedTuple):
    burst: str
    kept: Box
    shown: list[Shown]


@dataclass(frozen=True)
class SolveOrder:
    tiles: list[TileOrder]
    making: Making
    calibration: Calibration
    device: str


@dataclass(frozen=True)
class TrialOrder:
    burst: str
    shown: dt.datetime
    views: dict[int, tuple[Box, np.ndarray | None]]  # by field, with the reference there
    scale: int
    calibration: Calibration
    device: str
