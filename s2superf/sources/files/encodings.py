"""How to read exports that state no scale or offset, from their own pixels."""

from dataclasses import replace

import numpy as np

from s2superf.core.bands import OFFSET, SCALE
from s2superf.core.errors import UsageError
from s2superf.core.grid import Box
from s2superf.sources.pixels import Reader, is_reflectance, open_reader
from s2superf.sources.scenes import Scene
from s2superf.store.cache import Cache

SAMPLE = 768  # pixels a side
WITHOUT_OFFSET = 0.085  # ground this dark cannot hold ESA's 1000
VEGETATION = 0.17  # red that is darker holds it, unless some is darker still


def with_encodings(scenes: list[Scene]) -> list[Scene]:
    """One offset for all whose offset is in doubt. The survey corrects single dates later."""
    unsure = [
        scene for scene in scenes if scene.offset_in_doubt or scene.assets["red"].scale is None
    ]
    if not unsure:
        return scenes
    with open_reader(unsure, Cache()) as reader:
        samples = dict(
            zip(
                (s.id for s in unsure),
                reader.each(lambda s: _sample(reader, s), unsure),
                strict=True,
            )
        )
    doubtful = [samples[scene.id][1] for scene in unsure if scene.offset_in_doubt]
    red, blue = np.min([(np.inf, np.inf), *doubtful], 0)
    if min(red, blue) >= WITHOUT_OFFSET and VEGETATION < red < np.inf:
        raise UsageError(
            "these files hold no dark ground to tell whether they include ESA's 1000; "
            "give --offset -0.1 if they do, and else --offset 0"
        )
    offset = 0.0 if min(red, blue) < WITHOUT_OFFSET else OFFSET

    def encoded(scene: Scene) -> Scene:
        assets = {
            name: replace(
                asset,
                scale=asset.scale or samples[scene.id][0],
                offset=offset if scene.offset_in_doubt else asset.offset,
            )
            for name, asset in scene.assets.items()
        }
        return replace(
            scene, assets=assets, offset_in_doubt=False, offset_from_pixels=scene.offset_in_doubt
        )

    return [encoded(scene) if scene.id in samples else scene for scene in scenes]


def _sample(reader: Reader, scene: Scene) -> tuple[float | None, list[float]]:
    """Its scale, and its darkest red and blue before any offset. None and inf where it is empty."""
    whole = Box.around(tuple(scene.grid.boundingbox))
    grid = whole.padded(*(min(0, (SAMPLE - n) // 2) for n in whole.shape)).geobox(scene.epsg)
    for window in (grid, scene.grid.zoom_out(max(1, max(whole.shape) // SAMPLE))):
        red, blue = (
            scene.assets[n].band.read(window, "nearest", reader.downloads) for n in ("red", "blue")
        )
        if np.isfinite(red + blue).any():
            scale = scene.assets["red"].scale or (1.0 if is_reflectance(red) else SCALE)
            return scale, [scale * float(np.nanpercentile(band, 0.5)) for band in (red, blue)]
    return None, [np.inf, np.inf]
