"""Read one window of one granule, for all dates."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from typing import NamedTuple, TypeVar

import numpy as np
from odc.geo.geobox import GeoBox

from s2superf.core.bands import BANDS, FINE
from s2superf.core.counts import to_counts
from s2superf.core.sky import Hint, scl_hints
from s2superf.sources.download import Downloads, UnreadableError
from s2superf.sources.scenes import Scene, connection_limit
from s2superf.sources.values import classes_of, is_fill, reflectance_of
from s2superf.store.cache import Cache

T = TypeVar("T")
R = TypeVar("R")
IN_FLIGHT = 32  # requests of one reader, at most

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


class Reader:
    """Reads many assets at once. Threads that await a scene's bands never hold up those bands."""

    def __init__(self, downloads: Downloads, threads: int) -> None:
        self.downloads = downloads
        self.scenes, self.assets = ThreadPoolExecutor(threads), ThreadPoolExecutor(threads)

    def each(self, read: Callable[[T], R], things: Iterable[T]) -> list[R]:
        """The first failure ends all, so that no one waits for the rest to fail too."""
        futures = [self.scenes.submit(read, thing) for thing in things]
        for future in wait(futures, return_when=FIRST_EXCEPTION).done:
            future.result()
        return [future.result() for future in futures]

    def window(
        self,
        window: GeoBox,
        overpasses: dict[int, tuple[Scene, ...]],
        bands: tuple[str, ...],
        skip_unreadable: bool = False,
        despite_cloud: frozenset[int] = frozenset(),
    ) -> dict[int, Pixels]:
        """`window` lies on the scenes' own 10 m grid. Each overpass lists its newest scene first.

        An overpass whose mask shows only cloud is not read, unless it is in `despite_cloud`.
        """

        def read(index: int) -> Pixels:
            always = index in despite_cloud
            return self._merged(window, overpasses[index], bands, skip_unreadable, always)

        return dict(zip(overpasses, self.each(read, overpasses), strict=True))

    def reflectance(
        self, scene: Scene, band: str, grid: GeoBox, resampling: str = "nearest"
    ) -> np.ndarray:
        asset = scene.assets[band]
        numbers = asset.band.read(grid, resampling, self.downloads)
        return reflectance_of(numbers, asset.scale, asset.offset)

    def _merged(
        self,
        window: GeoBox,
        scenes: tuple[Scene, ...],
        bands: tuple[str, ...],
        skip: bool,
        always: bool,
    ) -> Pixels:
        """Older processings and the other parts of a split datastrip only fill holes."""
        merged = Pixels(np.zeros(window.shape.yx, np.uint8), ())
        for scene in scenes:
            if merged.hints.all():
                break
            if not scene.footprint.dwithin(window.extent.geom, 500):
                continue
            try:
                new = self._scene_pixels(scene, window, bands, always)
            except UnreadableError:
                if not skip:
                    raise
                merged = merged._replace(unreadable=(*merged.unreadable, scene.id))
                continue
            merged = (
                _filled(merged, new)
                if merged.hints.any()
                else merged._replace(hints=new.hints, bands=new.bands)
            )
        return merged

    def _scene_pixels(
        self, scene: Scene, window: GeoBox, bands: tuple[str, ...], always: bool
    ) -> Pixels:
        hints = self._single_date_mask(scene, window)
        if not (always or ((hints > Hint.ABSENT) & (hints < Hint.CLOUD)).any()):
            return Pixels(hints, ())

        def read(band: str) -> np.ndarray:
            grid = window.zoom_out(BANDS[band].metres // 10)
            return to_counts(
                self.reflectance(scene, band, grid, "cubic" if scene.resampled else "nearest")
            )

        counts = tuple(self.assets.map(read, bands))
        fine = counts[: len(FINE)]
        present = np.all(fine, axis=0) & ~is_fill(fine)
        # The mask's own nodata must not hide pixels that every band has.
        return Pixels(hints.clip(Hint.NONE.value) * present, counts)

    def _single_date_mask(self, scene: Scene, window: GeoBox) -> np.ndarray:
        if scene.mask == "scl":
            classes = scene.assets["scl"].band.read(window.zoom_out(2), "nearest", self.downloads)
            cell, hints = 2, scl_hints(classes_of(classes))
        elif l1c := scene.l1c:
            cell, grid = MASK_CELL, window.zoom_out(MASK_CELL)
            bands = self.assets.map(
                lambda b: self.reflectance(l1c, b, grid, "average"), S2CLOUDLESS_BANDS
            )
            hints = _s2cloudless(np.stack(list(bands), -1))
        else:
            return np.full(window.shape.yx, Hint.NONE, np.uint8)
        return hints.repeat(cell, 0).repeat(cell, 1)


@contextmanager
def open_reader(scenes: Iterable[Scene], cache: Cache) -> Iterator[Reader]:
    """With as many threads as these scenes' provider allows, or a few for local files."""
    scenes = list(scenes)
    remote = any(own and own.address and own.address.remote for s in scenes for own in (s, s.l1c))
    threads = min(IN_FLIGHT if remote else 4, connection_limit(scenes))
    with closing(Downloads(cache, threads)) as downloads:
        reader = Reader(downloads, threads)
        try:
            yield reader
        finally:
            downloads.cancel()
            for pool in (reader.scenes, reader.assets):
                pool.shutdown(wait=False, cancel_futures=True)


def _filled(old: Pixels, new: Pixels) -> Pixels:
    holes = old.hints == Hint.ABSENT
    bands = old.bands or [np.zeros_like(band) for band in new.bands]
    filled = [
        np.where(holes[:: len(holes) // len(ours), :: len(holes) // len(ours)], theirs, ours)
        for ours, theirs in zip(bands, new.bands or bands, strict=True)
    ]
    return Pixels(np.where(holes, new.hints, old.hints), tuple(filled), old.unreadable)


def _s2cloudless(bands: np.ndarray) -> np.ndarray:
    """`Hint`s from (row, column, band) reflectance."""
    from s2cloudless import S2PixelCloudDetector  # slow to import, and often not needed

    known = np.isfinite(bands).all(-1)
    detector = S2PixelCloudDetector(threshold=0.4, average_over=1, dilation_size=1)
    probability = np.zeros(known.shape, np.float32)
    if known.any():
        pixels = bands[known][None, None]
        probability[known] = detector.get_cloud_probability_maps(pixels, num_threads=1)[0, 0]
    cloudy = detector.get_mask_from_prob(probability[None])[0] > 0
    return (np.where(cloudy, Hint.CLOUD, Hint.NONE) * known).astype(np.uint8)
