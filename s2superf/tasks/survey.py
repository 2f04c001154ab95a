"""Screen some tiles' dates for clouds, and count what each field shows."""

import datetime as dt
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from s2superf.masking.dates import Coverage
from s2superf.masking.levels import levels_of
from s2superf.masking.spectra import LAND, NIR
from s2superf.masking.stack import Burst, stack_pieces
from s2superf.masking.survey import look_at
from s2superf.store.work import Work
from s2superf.tasks.bursts import load_burst, save_burst, stamps
from s2superf.tasks.read import load_piece
from s2superf.tiling.tiles import Extent

SAMPLES = 200  # pixels per tile


class TileOrder(NamedTuple):
    burst: str
    pieces: list[str]
    thumbnails: str
    extent: Extent
    times: tuple[dt.datetime, ...]
    orbits: tuple[int, ...]
    marks: dict[int, np.ndarray]  # the user's classes over the context, by position in `times`
    fields: tuple[int, ...]


@dataclass(frozen=True)
class SurveyOrder:
    epsg: int
    tiles: list[TileOrder]
    shapes: dict[int, shapely.Geometry]  # by field, in metres
    band_count: int
    find_clouds: bool


class TileSurvey(NamedTuple):
    coverages: dict[int, Coverage]  # by field
    land: np.ndarray  # (date,) clear pixels of land, which is what calibration needs
    unreadable: tuple[str, ...]
    levels: np.ndarray
    samples: np.ndarray  # (band, pixel) of clear ground, from all dates


def survey_tiles(order: SurveyOrder, work: Work) -> list[TileSurvey]:
    surveys = []
    for tile in order.tiles:
        burst, core = _burst(tile, order, work), tile.extent.core
        shapes = {
            n: shapely.clip_by_rect(order.shapes[n], *core.outline.bounds) for n in tile.fields
        }
        looks = look_at(
            burst, order.epsg, core, {n: s for n, s in shapes.items() if not s.is_empty}
        )
        pictures = {str(index): look.thumbnails for index, look in looks.items()}
        work.save(tile.thumbnails, pictures | {"times": stamps(burst.dates)})
        land = (burst.ground & (burst.frames[:, NIR] > LAND)).sum((1, 2))
        coverages = {index: look.coverage for index, look in looks.items()}
        surveys.append(
            TileSurvey(coverages, land, burst.unreadable, levels_of(burst.frames), _samples(burst))
        )
    return surveys


def _samples(burst: Burst) -> np.ndarray:
    clear = np.argwhere(burst.ground[:, ::5, ::5])
    date, row, column = clear[:: len(clear) // SAMPLES + 1].T
    return burst.frames[date, :, 5 * row, 5 * column].T.astype(np.float16)


def _burst(tile: TileOrder, order: SurveyOrder, work: Work) -> Burst:
    if work.has(tile.burst):
        return load_burst(work, tile.burst)
    burst = stack_pieces(
        [load_piece(work, name) for name in tile.pieces],
        tile.extent.context,
        tile.extent.window,
        tile.times,
        tile.orbits,
        order.band_count,
        order.find_clouds,
        tile.marks,
    )
    save_burst(work, tile.burst, burst)
    for name in tile.pieces:
        work.remove(name)
    return burst
