"""`s2superf burst`: a hand-held camera's burst to one sharp image."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import torch

from s2superf.commands.estimate import descent_seconds, warn_of
from s2superf.core.errors import UsageError
from s2superf.core.grid import Box
from s2superf.core.settings import BurstSettings
from s2superf.engine.base import Stage
from s2superf.engine.machine import visible_gpus
from s2superf.engine.start import in_this_process
from s2superf.export.stitch import blended
from s2superf.photos.files import FORMATS, Photo, encoded, from_linear, read_photos, to_linear
from s2superf.photos.registration import STILL, Pose, laid_on, pyramid
from s2superf.photos.softness import lens_blur
from s2superf.photos.windows import window_of
from s2superf.pipeline.progress import finish
from s2superf.solve.fast import FastOptions
from s2superf.solve.fit import Frames
from s2superf.solve.photo import calibrate_camera, sharp_photo
from s2superf.solve.recipe import Recipe
from s2superf.store.local import LocalStore
from s2superf.store.work import Work
from s2superf.tiling.tiles import Extent, TileGrid

log = logging.getLogger(__name__)

TILE = {"fast": 184, "field": 184, "paper": 64}  # pixels
SAMPLE = 1024  # pixels a side, from which the prior learns the scene's colours


@dataclass(frozen=True)
class BurstResult:
    output: str
    width: int
    height: int
    used: list[str]  # the photos' names
    left_out: list[str]


def superresolve_photos(
    photos: Any, *, progress: TextIO | None = None, **options: Any
) -> BurstResult:
    """Write one sharp image from a hand-held camera's burst: paths of photos, or of a folder."""
    given = [photos] if isinstance(photos, str | os.PathLike) else photos
    settings = BurstSettings.of(photos=given, **options)
    output = Path(settings.output).expanduser().resolve()
    if output.suffix.lower() not in FORMATS:
        raise UsageError(f"--output must end in {', '.join(FORMATS)}")
    if output.exists() and not settings.overwrite:
        raise UsageError(f"{output} exists; add --overwrite to replace it, or change --output")
    paths = [Path(path).expanduser() for path in settings.photos]
    if (
        any(output in (path.resolve(), path.resolve() / output.name) for path in paths)
        and output.exists()
    ):
        raise UsageError(f"{output.name} is among the photos; choose another --output")
    photos = read_photos(paths, settings.scale)
    reference = pyramid(photos[0])
    with ThreadPoolExecutor(4) as pool:
        found = [(photos[0], STILL), *pool.map(partial(laid_on, photos[0], reference), photos[1:])]
    left_out = [photo.name for photo, laid in zip(photos, found, strict=True) if laid is None]
    if len(left_out) == len(photos) - 1:
        raise UsageError(f"no other photo could be aligned with {photos[0].name}; use one burst")
    if left_out:
        log.warning(
            f"Left out, since they could not be aligned with the first: {', '.join(left_out)}"
        )
    photos, poses = map(list, zip(*filter(None, found), strict=True))
    rows, columns = photos[0].pixels.shape[:2]
    log.info(f"Photos: {len(photos)} of {columns} x {rows} pixels, aligned on {photos[0].name}")

    store = LocalStore(str(output.parent))
    pixels = _solved(photos, poses, settings, Work(store, ""), progress)
    store.write(output.name, encoded(replace(photos[0], pixels=pixels), output.suffix))
    names = [photo.name for photo in photos]
    return BurstResult(
        str(output), settings.scale * columns, settings.scale * rows, names, left_out
    )


def _solved(
    photos: list[Photo],
    poses: list[Pose],
    settings: BurstSettings,
    work: Work,
    progress: TextIO | None,
) -> np.ndarray:
    first, scale, method = photos[0].pixels, settings.scale, settings.method
    whole, gpus = Box(0, 0, *first.shape[:2]), visible_gpus(settings.device)
    grid, device = TileGrid(whole, TILE[method]), "cuda" if gpus else "cpu"
    extents = list(map(grid.extent, grid.under(whole.outline)))
    sample = to_linear(first[whole.middle(SAMPLE).within(whole)])
    recipe = Recipe(
        scale,
        method,
        settings.step_count,
        settings.seed,
        options=FastOptions(loss=settings.loss),
        calibration=calibrate_camera(torch.from_numpy(sample).permute(2, 0, 1)),
    )
    blur = lens_blur(sample) if settings.blur is None else settings.blur
    if method != "paper":
        log.info(f"Undoing a lens blur of {blur:.2f} pixels")

    def solve(extent: Extent, work: Work) -> np.ndarray:
        """Counts from 1, since blending takes 0 for no data."""
        torch.set_num_threads(1)
        window = window_of(photos, poses, extent.window, keep_pixels=method != "paper")
        values, weights, offsets = (torch.from_numpy(one).to(device) for one in window)
        frames = Frames(values, weights, (0,) * len(values), offsets=offsets)
        light = sharp_photo(frames, replace(recipe, advance=work.advance), blur)
        kept = light[:, *extent.kept.within(extent.window, scale)].cpu().numpy()
        return (from_linear(kept) * 65534 + 1.5).astype(np.uint16)

    stage, solved = Stage("Solving", "solving"), dict[Extent, np.ndarray]()
    with in_this_process(work, gpus, len(extents)) as engine:
        if method != "fast" and not gpus:
            seconds = descent_seconds(sum(one.window.area for one in extents), scale, settings)
            warn_of(seconds / min(engine.solvers, len(extents)), method)
        for extent in extents:
            engine.add(stage, solve, extent, partial(solved.__setitem__, extent))
        finish(engine, stage, progress)
    tiles = [(extent, solved[extent]) for extent in sorted(extents)]
    result = np.empty((scale * whole.shape[0], scale * whole.shape[1], 3), first.dtype)
    for strip in (box & whole for box in whole.split(64, whole.shape[1])):
        counts = blended(tiles, strip, scale, 3, feather=True).transpose(1, 2, 0)
        result[strip.within(whole, scale)] = (counts - np.float32(1)) * (
            np.iinfo(first.dtype).max / 65534
        ) + 0.5
    return result
