"""Examples on disk, a file for each site, and the batches that are cut from them."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import pixel_shuffle, pixel_unshuffle
from tqdm import tqdm

from s2superf.simulate.instrument import SCALE
from s2superf.solve.decoder.clues import FACTOR
from s2superf.train.examples import Example

Draw = Callable[[Generator], list[Example]]
CROP = 36  # pixels a side


def stored_examples(folder: Path, draw: Draw, sites: int, seed: tuple[int, ...]) -> list[Example]:
    """Each site follows from the seed and its number, so those already on disk are kept."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number}.pt" for number in range(sites)]
    if missing := [path for path in paths if not path.exists()]:
        with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
            drawn = pool.map(partial(_store, draw, seed), missing)
            list(tqdm(drawn, "Drawing sites", len(missing), disable=None))
    return [Example(*parts) for path in paths for parts in torch.load(path, mmap=True)]


class Library:
    def __init__(self, examples: list[Example]) -> None:
        self.examples = examples
        areas = np.array([example.seen.numel() for example in self.examples])
        self.chances = areas / areas.sum()

    def batch(self, rng: Generator, crops: int, fine_channels: int) -> Example:
        """Random crops, all turned or mirrored alike.

        The last `fine_channels` of the clues are images on the canvas's grid.
        """
        chosen = rng.choice(len(self.examples), crops, p=self.chances)
        parts = zip(*(_crop(self.examples[n], rng) for n in chosen), strict=True)
        clues, wanted, seen = map(torch.stack, parts)
        coarse, fine = clues[:, :-fine_channels], pixel_shuffle(clues[:, -fine_channels:], FACTOR)
        moves = rng.random(3) < 0.5
        coarse, fine, wanted, seen = (_moved(one, *moves) for one in (coarse, fine, wanted, seen))
        return Example(
            torch.cat([coarse, pixel_unshuffle(fine, FACTOR)], 1), wanted.float(), seen.float()
        )


def _store(draw: Draw, seed: tuple[int, ...], path: Path) -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    examples = draw(np.random.default_rng([*seed, int(path.stem)]))
    unfinished = path.with_suffix(".part")
    torch.save([[part.bfloat16().contiguous() for part in one] for one in examples], unfinished)
    unfinished.replace(path)


def _crop(example: Example, rng: Generator) -> Example:
    # Drawn from beyond the edges and moved back, since a site's edges need learning too.
    room = example.seen.shape[-1] - CROP
    top, left = rng.integers(-CROP // 4, room + CROP // 4, 2, endpoint=True).clip(0, room).tolist()
    return Example(
        *(
            part[:, n * top : n * (top + CROP), n * left : n * (left + CROP)]
            for part, n in zip(example, (1, SCALE, 1), strict=True)
        )
    )


def _moved(images: Tensor, flip: bool, mirror: bool, transpose: bool) -> Tensor:
    images = images.flip([axis for axis, wanted in ((-2, flip), (-1, mirror)) if wanted])
    return images.mT.contiguous() if transpose else images
