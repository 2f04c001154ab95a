"""The solving task, as the client names it and a worker runs it. No disk is shared."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from s2superf.burst.stack import Burst
from s2superf.errors import S2SuperFError
from s2superf.grid import Box
from s2superf.settings import Settings


@dataclass(frozen=True)
class Order:
    """The settings that decide what is made of a burst."""

    scale: int
    method: Literal["fast", "paper"]
    steps: int
    bands: tuple[str, ...]
    uncertainty: bool
    fill: bool
    masks: bool

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(
            settings.scale,
            settings.method,
            settings.steps or 2000,
            settings.bands,
            "uncertainty" in settings.products,
            settings.cloudy_parts == "fill",
            settings.write_masks,
        )


def solve_tiles(
    bursts: Sequence[Burst],
    kept: Sequence[Box],
    shown: Sequence[Sequence[int]],
    order: Order,
    device: str,
) -> list[list[bytes]]:
    """Per tile and shown overpass, the layers as the bytes of a checkpoint file."""
    import torch

    from s2superf.mosaic.layers import solve_layers

    torch.set_num_threads(1)
    results: list[list[bytes]] = [[] for _ in bursts]
    try:
        for position, _, layers in solve_layers(bursts, kept, shown, order, None, device):
            buffer = io.BytesIO()
            np.savez(buffer, allow_pickle=False, **layers)
            results[position].append(buffer.getvalue())
    except (torch.OutOfMemoryError, MemoryError):
        raise S2SuperFError(
            f"one tile does not fit the {device}'s memory; lower --tile-size"
        ) from None
    return results
