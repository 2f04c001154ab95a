"""Scales and offsets that nobody states, from what the pixels prove. The rest is refused.

ESA's 1000 lifts everything to 0.1, so darker ground proves that it is absent. Leaves absorb nearly
all red and blue, so leaves that are not dark prove that it is there. Bright ground proves nothing.
"""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from odc.geo.geobox import GeoBox

from s2superf.core.bands import FINE, OFFSET, SCALE
from s2superf.core.errors import UsageError, some
from s2superf.core.grid import Box
from s2superf.core.settings import SceneSettings
from s2superf.sources.pixels import Reader, open_reader
from s2superf.sources.scenes import Scene
from s2superf.sources.values import BRIGHTEST, is_reflectance, reflectance_of
from s2superf.store.cache import Cache

log = logging.getLogger(__name__)

BROWSER_SCALE = 1 / 65535  # Copernicus Browser spreads reflectance over all 16 bits
MIDDLE, OVERVIEW = 768, 340  # pixels a side of a sample
DARKEST_SHARE = 0.01
# Levels of red or blue, before any offset is taken off.
WITHOUT_OFFSET = 0.08  # atmospheric correction overshoots, but not by 0.02 on so much ground
LIFTED_LEAVES = 0.095, 0.16  # others are under haze or cloud
LEAFY = 0.15  # by which NIR exceeds red on leaves, with or without an offset
LEAST_LEAVES = 20  # pixels
LEAST_DISTINCT = 50  # numbers, which all lie on the Browser's steps only if they are its own
BRIGHTEST_LEAVES = 1.2  # NIR, with room for an offset
IMPOSSIBLE_SHARE = 0.05
TOLERANCE = 0.04  # by which the darkest ground may differ between dates
REFERENCES = 6  # scenes


class Evidence(NamedTuple):
    """What a sample of one scene shows. Levels are before any offset, and inf if there is none."""

    scale: float | None
    darkest: float
    darkest_leaves: float
    impossible: bool  # too much of it is brighter than anything on Earth


def as_given(scenes: list[Scene], settings: SceneSettings) -> list[Scene]:
    """The user's word comes before all others."""
    if settings.offset is not None:
        scenes = [scene.with_offset(settings.offset, from_pixels=False) for scene in scenes]
    if settings.full_scale is not None:
        scenes = [_with_scale(scene, 1 / settings.full_scale) for scene in scenes]
    return scenes


def with_export_encoding(scenes: list[Scene]) -> list[Scene]:
    """The files of one export share their offset. The survey corrects single dates later."""
    unsure = [s for s in scenes if s.offset_in_doubt or s.assets["red"].scale is None]
    if not unsure:
        return scenes
    with open_reader(unsure, Cache()) as reader:
        found = dict(zip(map(id, unsure), _evidence(reader, unsure), strict=True))
    seen = [own for own in found.values() if own.scale]
    if sum(own.impossible for own in seen) > len(seen) / 2:
        raise UsageError(
            f"at a scale of {seen[0].scale:g}, these files hold reflectance far above 1; give the "
            "number that stands for 1 with --full-scale, such as 65535 for Copernicus Browser"
        )
    offset = _proven_offset([found[id(scene)] for scene in unsure if scene.offset_in_doubt])

    def encoded(scene: Scene) -> Scene:
        if scene.assets["red"].scale is None:
            scene = _with_scale(scene, found[id(scene)].scale)
        return scene.with_offset(offset) if scene.offset_in_doubt else scene

    return [encoded(scene) if id(scene) in found else scene for scene in scenes]


def with_item_offsets(scenes: list[Scene], cache: Cache) -> list[Scene]:
    """A catalog's items each have their own. Those that stay undecidable are left out."""
    by_ground: dict[GeoBox, list[Scene]] = {}
    for scene in scenes:
        by_ground.setdefault(scene.grid, []).append(scene)
    with open_reader(scenes, cache) as reader:
        return [scene for alike in by_ground.values() for scene in _compared(alike, reader)]


def _proven_offset(evidence: list[Evidence]) -> float:
    """Of scenes that share it. Weather only brightens, so the darkest of them tells."""
    darkest = min((own.darkest for own in evidence), default=np.inf)
    if darkest < WITHOUT_OFFSET:
        return 0.0
    leaves = min((own.darkest_leaves for own in evidence), default=np.inf)
    if darkest == np.inf or LIFTED_LEAVES[0] < leaves < LIFTED_LEAVES[1]:
        return OFFSET
    raise UsageError(
        "these scenes show no dark or green ground to tell whether they include ESA's 1000; "
        "give --offset -0.1 if they do, and else --offset 0, as for Earth Engine's and openEO's"
    )


def _compared(scenes: list[Scene], reader: Reader) -> list[Scene]:
    """Dates of one ground: each offset is the one that makes its darkest ground the others'."""
    doubtful = [scene for scene in scenes if scene.offset_in_doubt]
    if not doubtful:
        return scenes
    certain = [scene for scene in scenes if not scene.offset_in_doubt]
    references = certain[:: len(certain) // REFERENCES + 1]
    evidence = _evidence(reader, doubtful)
    known = [
        own.darkest + scene.assets["red"].offset
        for scene, own in zip(references, _evidence(reader, references), strict=True)
    ]
    known += [own.darkest for own in evidence if own.darkest < WITHOUT_OFFSET]
    ground = min(known or [min(own.darkest for own in evidence) + _proven_offset(evidence)])

    settled, dropped = [], []
    for scene, own in zip(doubtful, evidence, strict=True):
        declared = scene.assets["red"].offset
        if own.darkest < WITHOUT_OFFSET or abs(own.darkest - ground) < TOLERANCE:
            settled.append(scene.with_offset(0.0))
        elif own.darkest + declared < ground + TOLERANCE:
            settled.append(scene.with_offset(declared))
        else:
            dropped.append(scene.id)
    if dropped:
        log.warning(f"Dropped {some(dropped)}: too bright to tell whether the offset was removed")
    return certain + settled


def _with_scale(scene: Scene, scale: float | None) -> Scene:
    return replace(scene, assets={k: replace(v, scale=scale) for k, v in scene.assets.items()})


def _evidence(reader: Reader, scenes: list[Scene]) -> list[Evidence]:
    def of(scene: Scene) -> Evidence:
        whole = Box.around(tuple(scene.grid.boundingbox))
        middle = whole.middle(MIDDLE).geobox(scene.epsg)
        overview = scene.grid.zoom_out(max(1, max(whole.shape) // OVERVIEW))
        # A catalog's files have overviews. The user's may have none, and be slow to read whole.
        for grid in (overview,) if scene.address else (middle, overview):
            numbers = np.array(
                [scene.assets[name].band.read(grid, "nearest", reader.downloads) for name in FINE]
            )
            # A fill is the same in all bands.
            numbers = numbers[:, np.ptp(numbers, 0) > 0]
            if numbers.size:
                return _judged(numbers, scene.assets["red"].scale or _scale_of(numbers))
        return Evidence(None, np.inf, np.inf, False)

    return reader.each(of, scenes)


def _scale_of(numbers: np.ndarray) -> float:
    if is_reflectance(numbers):
        return 1.0
    distinct, step = np.unique(numbers), SCALE / BROWSER_SCALE
    on_steps = np.abs(distinct - step * np.rint(distinct / step)) <= 1
    return BROWSER_SCALE if len(distinct) >= LEAST_DISTINCT and on_steps.all() else SCALE


def _judged(numbers: np.ndarray, scale: float) -> Evidence:
    """From (10 m band, pixel)."""
    values = reflectance_of(numbers, scale, 0.0)
    red, green, blue, nir = values[:, np.isfinite(values).all(0)]
    darker = np.minimum(red, blue)
    leaves = darker[(nir - red > LEAFY) & (green >= red)]
    # Cloud and snow may pass 1 too, but they are white.
    impossible = ((nir > BRIGHTEST_LEAVES) & (nir > 1.5 * blue)) | (nir > 2 * BRIGHTEST)
    return Evidence(
        scale,
        float(np.quantile(darker, DARKEST_SHARE)) if darker.size else np.inf,
        float(np.quantile(leaves, DARKEST_SHARE)) if leaves.size >= LEAST_LEAVES else np.inf,
        bool(impossible.sum() > IMPOSSIBLE_SHARE * impossible.size),
    )
