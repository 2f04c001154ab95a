"""Read one window of one granule, for all dates."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pystac
from odc.geo.geobox import GeoBox
from pystac.extensions.projection import ProjectionExtension
from pystac.extensions.raster import RasterExtension

from s2superf.bands import BANDS, FINE
from s2superf.catalog.access import UnreadableError, with_asset
from s2superf.catalog.scenes import Scene
from s2superf.counts import to_counts
from s2superf.sky import Hint, scl_hints

# The model's input, in its order.
S2CLOUDLESS_BANDS = (
    "coastal",
    "blue",
    "red",
    "rededge1",
    "nir",
    "nir08",
    "nir09",
    "cirrus",
    "swir16",
    "swir22",
)
MASK_CELL = 8  # s2cloudless runs on cells of this many pixels, so windows come in such steps


class Pixels(NamedTuple):
    """One overpass in one window."""

    hints: np.ndarray  # (row, column) the single-date mask's `Hint`s
    bands: tuple[np.ndarray, ...]  # counts, each on its own grid; none if all is cloud
    unreadable: tuple[str, ...] = ()  # the scenes left out


def read_window(
    window: GeoBox,
    overpasses: dict[int, tuple[Scene, ...]],
    bands: tuple[str, ...],
    skip_unreadable: bool,
    despite_cloud: frozenset[int] = frozenset(),
) -> dict[int, Pixels]:
    """`window` lies on the scenes' own 10 m grid. Each overpass lists its newest scene first.

    An overpass whose mask shows only cloud is not read, unless it is in `despite_cloud`.
    """
    with ThreadPoolExecutor(8) as pool:
        reads = pool.map(
            lambda n: _merged(window, overpasses[n], bands, skip_unreadable, n in despite_cloud),
            overpasses,
        )
        return dict(zip(overpasses, reads, strict=True))


def read_reflectance(
    scene: Scene, band: str, grid: GeoBox, resampling: str = "nearest"
) -> np.ndarray:
    """NaN where there is no data, which is masked before the offset can turn it into a value."""
    numbers, asset = _read(scene, band, grid, resampling), scene.assets[band]
    values = numbers * np.float32(asset.scale) + np.float32(asset.offset)
    return np.where(numbers > 0, values, np.float32("nan"))


def _merged(
    window: GeoBox, scenes: tuple[Scene, ...], bands: tuple[str, ...], skip: bool, always: bool
) -> Pixels:
    """Older processings and the other parts of a split datastrip only fill holes."""
    merged = Pixels(np.zeros(window.shape.yx, np.uint8), ())
    for scene in scenes:
        if merged.hints.all():
            break
        if not scene.footprint.buffer(500).intersects(window.extent.geom):
            continue
        try:
            new = _scene_pixels(scene, window, bands, always)
        except UnreadableError:
            if not skip:
                raise
            merged = merged._replace(unreadable=(*merged.unreadable, scene.id))
            continue
        holes = merged.hints == Hint.ABSENT
        old = merged.bands or [np.zeros_like(band) for band in new.bands]
        filled = [
            np.where(holes[:: len(holes) // len(ours), :: len(holes) // len(ours)], theirs, ours)
            for ours, theirs in zip(old, new.bands or old, strict=True)
        ]
        merged = Pixels(np.where(holes, new.hints, merged.hints), tuple(filled), merged.unreadable)
    return merged


def _scene_pixels(scene: Scene, window: GeoBox, bands: tuple[str, ...], always: bool) -> Pixels:
    hints = _single_date_mask(scene, window)
    if not (always or ((hints > Hint.ABSENT) & (hints < Hint.CLOUD)).any()):
        return Pixels(hints, ())
    grids = (window.zoom_out(BANDS[band].metres // 10) for band in bands)
    counts = [
        to_counts(read_reflectance(scene, band, grid))
        for band, grid in zip(bands, grids, strict=True)
    ]
    present = np.all(counts[: len(FINE)], axis=0)
    # The mask's own nodata must not hide pixels that every band has.
    return Pixels(hints.clip(Hint.NONE.value) * present, tuple(counts))


def _single_date_mask(scene: Scene, window: GeoBox) -> np.ndarray:
    if scene.mask == "scl":
        cell, hints = 2, scl_hints(_read(scene, "scl", window.zoom_out(2), "nearest"))
    elif scene.l1c is not None:
        known, cloudy = _s2cloudless(scene.l1c, window.zoom_out(MASK_CELL))
        cell, hints = MASK_CELL, (np.where(cloudy, Hint.CLOUD, Hint.NONE) * known).astype(np.uint8)
    else:
        return np.full(window.shape.yx, Hint.NONE, np.uint8)
    return hints.repeat(cell, 0).repeat(cell, 1)


def _s2cloudless(l1c: Scene, grid: GeoBox) -> tuple[np.ndarray, np.ndarray]:
    from s2cloudless import S2PixelCloudDetector  # slow to import, and often not needed

    bands = np.stack(
        [read_reflectance(l1c, band, grid, "average") for band in S2CLOUDLESS_BANDS], -1
    )
    known = np.isfinite(bands).all(-1)
    detector = S2PixelCloudDetector(threshold=0.4, average_over=1, dilation_size=1)
    probability = np.zeros(known.shape, np.float32)
    if known.any():
        pixels = bands[known][None, None]
        probability[known] = detector.get_cloud_probability_maps(pixels, num_threads=1)[0, 0]
    return known, detector.get_mask_from_prob(probability[None])[0] > 0


def _read(scene: Scene, band: str, grid: GeoBox, resampling: str) -> np.ndarray:
    import odc.stac  # slow to import, and only needed where pixels are read

    # One asset at a time, signed only when it is read, so that a fault has a name and a retry.
    fields = {
        "proj:shape": list(scene.grid.shape.yx),
        "proj:transform": list(scene.grid.transform)[:6],
        "raster:bands": [{"data_type": "uint16", "nodata": 0}],
    }
    properties = {"proj:code": f"EPSG:{scene.epsg}"}
    item = pystac.Item(scene.id, None, None, scene.time, properties)
    ProjectionExtension.add_to(item)
    RasterExtension.add_to(item)
    item.add_asset(
        band, pystac.Asset("/unsigned.tif", None, None, pystac.MediaType.COG, ["data"], fields)
    )

    def load(path: str) -> np.ndarray:
        loaded = odc.stac.load(
            [item], [band], geobox=grid, resampling=resampling, patch_url=lambda _: path
        )
        return np.asarray(loaded[band].values[0])

    return with_asset(scene, band, load)
