"""Decide from the pixels whether a scene still holds the offset that its item declares."""

import logging
from functools import partial

import numpy as np
from odc.geo.geobox import GeoBox

from s2superf.core.bands import OFFSET
from s2superf.sources.pixels import Reader, open_reader
from s2superf.sources.scenes import Scene
from s2superf.store.cache import Cache

log = logging.getLogger(__name__)

IMPOSSIBLY_DARK = -0.025  # atmospheric correction overshoots, but not this far
TOLERANCE = 0.04  # how much the darkest ground may differ between dates
REFERENCES = 6


def settle_offsets(scenes: list[Scene], cache: Cache) -> list[Scene]:
    """The scenes with their true offsets, less those that stay undecidable."""
    by_ground: dict[GeoBox, list[Scene]] = {}
    for scene in scenes:
        by_ground.setdefault(scene.grid, []).append(scene)
    with open_reader(scenes, cache) as reader:
        return [scene for alike in by_ground.values() for scene in _settled(alike, reader)]


def _settled(scenes: list[Scene], reader: Reader) -> list[Scene]:
    doubtful = [scene for scene in scenes if scene.offset_in_doubt]
    if not doubtful:
        return scenes
    certain = [scene for scene in scenes if not scene.offset_in_doubt]
    references = certain[:: len(certain) // REFERENCES + 1]
    levels, known = (
        reader.each(partial(_dark_level, reader), some) for some in (doubtful, references)
    )
    known += [level - OFFSET for level in levels if level < IMPOSSIBLY_DARK]
    # Clouds only raise the dark level, so the lowest is the ground's.
    ground = min((level for level in known + levels if level >= IMPOSSIBLY_DARK), default=0.0)

    settled = []
    for scene, level in zip(doubtful, levels, strict=True):
        if level < IMPOSSIBLY_DARK or _lower_than_all(level, known):
            settled.append(scene.with_offset(0.0))
        elif level < min(known, default=ground) + TOLERANCE:
            settled.append(scene.with_offset(scene.assets["red"].offset))
        else:
            log.warning("Dropped %s: too bright to tell whether its offset was removed", scene.id)
    return certain + settled


def _lower_than_all(level: float, known: list[float]) -> bool:
    """Darker than the other dates by just the offset, which is all that bright ground shows."""
    return bool(known) and abs(level - OFFSET - min(known)) < TOLERANCE


def _dark_level(reader: Reader, scene: Scene) -> float:
    """The darkest ground in the whole scene under its declared offset, from an overview."""
    grid = scene.grid.zoom_out(max(1, max(scene.grid.shape) // 340))
    blue, red = (reader.reflectance(scene, band, grid) for band in ("blue", "red"))
    darker = np.minimum(blue, red)
    return float(np.nanpercentile(darker, 1)) if np.isfinite(darker).any() else np.inf
