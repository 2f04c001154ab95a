"""The order in which a solver takes a tile's dates: by orbit, with the clearest first."""

import math
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import torch
from torch import Tensor


class Lineup(NamedTuple):
    order: Tensor  # (date,) positions among the frames
    runs: list[tuple[int, slice]]  # an orbit's label, and some of its places in that order
    leaders: int  # how many dates come first


def lined_up(orbits: tuple[int, ...], weights: Tensor, leaders: int, longest_run: int) -> Lineup:
    """The orbits share the `leaders` evenly, so only `order` depends on a tensor's values."""
    dates = {label: [n for n, own in enumerate(orbits) if own == label] for label in set(orbits)}
    in_turn = chain(*zip_longest(*([label] * len(own) for label, own in sorted(dates.items()))))
    leading = list(islice((label for label in in_turn if label is not None), leaders))
    clear, first, rest = weights.sum((1, 2, 3)), [], []
    for label, own in sorted(dates.items()):
        positions = torch.tensor(own).to(weights.device, non_blocking=True)
        ranked = positions[clear[positions].argsort(descending=True, stable=True)]
        first.append((label, ranked[: leading.count(label)]))
        rest.append((label, ranked[leading.count(label) :]))
    runs, start = [], 0
    for label, part in first + rest:
        if len(part):
            for run in part.tensor_split(math.ceil(len(part) / longest_run)):
                runs.append((label, slice(start, start := start + len(run))))
    return Lineup(torch.cat([part for _, part in first + rest]), runs, len(leading))
