"""Read one block of a granule on all dates, and cut each tile's piece from it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from s2superf.core.grid import Box
from s2superf.masking.stack import Piece, cut_piece
from s2superf.sources.pixels import Pixels, open_reader
from s2superf.sources.scenes import Scene
from s2superf.store.cache import Cache
from s2superf.store.work import Work


class Cut(NamedTuple):
    name: str
    context: Box
    rows: int  # what to add to the granule's, in the tile's CRS
    places: dict[int, int]  # the overpasses to take, each with its position in the burst


@dataclass(frozen=True)
class ReadOrder:
    epsg: int
    box: Box
    granule: Box
    overpasses: dict[int, tuple[Scene, ...]]
    bands: tuple[str, ...]
    skip_unreadable: bool
    despite_cloud: frozenset[int]
    cache: Cache
    cuts: list[Cut]


def read_block(order: ReadOrder, work: Work) -> None:
    scenes = (scene for own in order.overpasses.values() for scene in own)
    with open_reader(scenes, order.cache) as reader:
        block = reader.window(
            order.box.geobox(order.epsg),
            order.overpasses,
            order.bands,
            order.skip_unreadable,
            order.despite_cloud,
        )
    for cut in order.cuts:
        box, granule = (one.moved(cut.rows, 0) for one in (order.box, order.granule))
        _save_piece(work, cut.name, cut_piece(block, box, granule, cut.context, cut.places))


def _save_piece(work: Work, name: str, piece: Piece) -> None:
    own = piece.overpasses
    unreadable = [(str(place), scene) for place in own for scene in own[place].unreadable]
    arrays = {
        "boxes": [piece.box, piece.granule],
        "places": list(own),
        "hints": [pixels.hints for pixels in own.values()],
        "read": [place for place in own if own[place].bands],
        "counts": [pixels.bands for pixels in own.values() if pixels.bands],
        "unreadable": unreadable,
    }
    work.save(name, {key: np.array(value) for key, value in arrays.items()})


def load_piece(work: Work, name: str) -> Piece:
    arrays = work.load(name)
    bands = dict(zip(arrays["read"].tolist(), arrays["counts"], strict=True))
    box, granule = (Box(*corners) for corners in arrays["boxes"].tolist())
    overpasses = {
        place: Pixels(
            hints,
            tuple(bands.get(place, ())),
            tuple(scene for own, scene in arrays["unreadable"].tolist() if int(own) == place),
        )
        for place, hints in zip(arrays["places"].tolist(), arrays["hints"], strict=True)
    }
    return Piece(box, granule, overpasses)
