"""The whole training: the 10 m bands first, and then the 20 m bands that they guide."""

import json
import math
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from s2superf.core.errors import UsageError
from s2superf.solve.decoder.decode import Decoder
from s2superf.train.descent import descend
from s2superf.train.examples import Example, coarse_examples, fine_examples
from s2superf.train.library import Draw, Library, stored_examples
from s2superf.train.probe import alike, probe
from s2superf.train.sites import draw_plain_site, draw_site

PLAIN_SHARE = 0.2  # of the sites, that join them for the second half of the steps
COARSE_SHARE = 0.1  # of the sites and the steps, that the 20 m bands get besides


@dataclass(frozen=True)
class Course:
    """The defaults made the weights that the package ships."""

    seed: int = 0
    sites: int = 1300
    steps: int = 28_000


def train(course: Course, folder: Path, weights: Path) -> None:
    """Goes on from whatever an interrupted call has left in `folder`."""
    torch.set_num_threads(1)
    clues = probe()
    _claim(folder, course, clues)
    torch.manual_seed(course.seed)
    decoder = Decoder()

    def examples(name: str, draw: Draw, share: float, stream: int) -> list[Example]:
        sites = math.ceil(share * course.sites)
        return stored_examples(folder / name, draw, sites, (course.seed, stream))

    varied = examples("fine", partial(fine_examples, draw_site), 1, 0)
    plain = examples("plain", partial(fine_examples, draw_plain_site), PLAIN_SHARE, 4)
    halves = [Library(varied), Library(varied + plain)]
    descend(decoder.fine, halves, course.steps, (course.seed, 1), folder / "fine.pt")

    coarse = Library(examples("coarse", partial(coarse_examples, decoder), COARSE_SHARE, 2))
    steps = math.ceil(COARSE_SHARE * course.steps)
    descend(decoder.coarse, [coarse], steps, (course.seed, 3), folder / "coarse.pt")

    arrays = {name: values.half().numpy() for name, values in decoder.state_dict().items()}
    unfinished = weights.with_suffix(".part.npz")
    np.savez(unfinished, allow_pickle=False, probe=clues, **arrays)
    unfinished.replace(weights)


def _claim(folder: Path, course: Course, clues: np.ndarray) -> None:
    record = folder / "course.json"
    if not record.exists():
        folder.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps({"course": asdict(course), "probe": clues.tolist()}))
    begun = json.loads(record.read_text())
    if begun["course"] != asdict(course) or not alike(np.array(begun["probe"]), clues):
        raise UsageError(
            f"{folder} holds a training with other options or clues; name a new folder"
        )
