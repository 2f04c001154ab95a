"""A folder, a zip or a cube as a source of scenes."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

import shapely

from s2superf.core.bands import BANDS, FINE, OFFSET
from s2superf.core.errors import NoImageryError, S2SuperFError, UsageError, some
from s2superf.core.geometry import LONLAT, projected
from s2superf.core.grid import Box
from s2superf.core.settings import SourceSettings
from s2superf.core.times import Period
from s2superf.sources.choice import all_but_odd, usable, with_masks
from s2superf.sources.download import UnreadableError
from s2superf.sources.encodings import as_given, with_export_encoding
from s2superf.sources.files.cubes import planes_of_cube
from s2superf.sources.files.eopf import is_eopf, planes_of_eopf
from s2superf.sources.files.grouping import scenes_among
from s2superf.sources.files.listing import CUBES, File, files_under, members_of
from s2superf.sources.files.names import bands_of_files
from s2superf.sources.files.planes import Plane
from s2superf.sources.files.rasters import (
    PICTURES,
    RASTERS,
    NoReflectanceError,
    UndatedError,
    planes_of,
)
from s2superf.sources.files.safe import METADATA, planes_of_product
from s2superf.sources.regrid import scene_grid
from s2superf.sources.scenes import FIRST_BASELINE_WITH_OFFSET, Asset, Scene, touches

log = logging.getLogger(__name__)

MAX_RASTERS = 20_000


@dataclass(frozen=True)
class FileSource:
    settings: SourceSettings
    more_dates: str = "add files of more dates, or widen the period"

    @property
    def name(self) -> str:
        return self._root.name

    @property
    def _root(self) -> Path:
        assert self.settings.catalog_path
        return self.settings.catalog_path.resolve()

    def contents(self) -> list[Scene]:
        """Where there are both levels, L1C serves only s2cloudless."""
        return [scene for scene in self._scenes if scene.level == "L2A"] or self._scenes

    def scenes(self, shapes: list[shapely.Geometry], period: Period) -> list[Scene]:
        if self.settings.l1c_catalog:
            raise UsageError(
                "with scenes from files, put L1C products beside them instead of --l1c-catalog"
            )
        index = shapely.STRtree(shapes)

        def wanted(scene: Scene) -> bool:
            return period[0] <= scene.time.date() <= period[1] and touches(scene, index)

        scenes = list(filter(wanted, self.contents()))
        if not scenes:
            raise NoImageryError(
                f"no scene in {self.name} covers the area from {period[0]} to {period[1]}; "
                f"{_extent(self.contents())}"
            )
        scenes = with_export_encoding(usable(scenes, self.settings.bands, False))
        l1c = [scene for scene in scenes if scene.level == "L1C"]
        l1c = l1c or with_export_encoding(
            [s for s in self._scenes if s.level == "L1C" and wanted(s)]
        )
        log.info(f"Read {self.name} as: {_understood(scenes)}")
        return with_masks(scenes, l1c, self.settings.cloud_mask, False)

    @cached_property
    def _scenes(self) -> list[Scene]:
        planes: list[Plane] = []
        undated: list[UsageError] = []
        passed_over: list[UsageError] = []
        skipped: list[str] = []
        for read in self._readers(skipped):
            try:
                planes += read()
            except UndatedError as error:
                undated.append(error)
            except NoReflectanceError as error:
                passed_over.append(error)
            except UnreadableError as error:
                skipped.append(self._skipped(error))
        if skipped:
            log.warning(f"Left out {len(skipped)} file(s): {some(skipped)}")
        if not planes and (undated or passed_over):
            raise (undated or passed_over)[0]
        if not planes:
            raise UsageError(
                f"{self.name} holds no catalog.json, SAFE product, GeoTIFF or cube; check --catalog"
            )
        if undated:
            log.warning(f"Left out {len(undated)} file(s): {undated[0]}")
        scenes = as_given(all_but_odd(_scene, scenes_among(planes)), self.settings)
        if passed_over:
            log.info(f"Passed over {len(passed_over)} file(s) that hold no reflectance")
        return scenes

    def _readers(self, skipped: list[str]) -> Iterator[Callable[[], list[Plane]]]:
        files: list[File] = []
        for file in files_under(self._root):
            try:
                files += members_of(file) if file.suffix == ".zip" else [file]
            except UnreadableError as error:
                skipped.append(self._skipped(error))
        products = {
            f.name.parent: (f, list[File]()) for f in files if METADATA.fullmatch(f.name.name)
        }
        loose = []
        for file in files:
            if folder := next((one for one in file.name.parents if one in products), None):
                products[folder][1].append(file)
            elif "QI_DATA" not in file.name.parts:
                loose.append(file)
        if sum(file.suffix in RASTERS for file in loose) > MAX_RASTERS:
            raise UsageError(
                f"{self.name} holds over {MAX_RASTERS:,} rasters; give a folder with fewer"
            )
        yield from (partial(planes_of_product, *product) for product in products.values())
        named = bands_of_files(file.name for file in loose if file.suffix in RASTERS)
        for file in loose:
            if file.suffix in RASTERS + PICTURES:
                yield partial(planes_of, file, named.get(file.name), self.settings.band_order)
            elif file.member and (file.suffix in CUBES or ".zarr" in str(file.name.parent)):
                raise UsageError(f"{file.path.name} holds a cube or a Zarr store; unpack it")
            elif is_eopf(file.path):
                yield partial(planes_of_eopf, file.path, str(file.name))
            elif not file.member and (file.suffix in CUBES or file.path.is_dir()):
                yield partial(planes_of_cube, file.path, str(file.name), self.settings.band_order)

    def _skipped(self, error: S2SuperFError) -> str:
        """Why, if that is allowed."""
        if not self.settings.skip_unreadable:
            raise error
        return str(error).partition("; check it")[0]


def _scene(planes: dict[str, Plane]) -> Scene:
    first = planes.get("red") or next(iter(planes.values()))
    product, file = first.product, PurePosixPath(first.file)
    if missing := [BANDS[name].code for name in FINE if name not in planes]:
        raise UsageError(
            f"{file.name} comes without {', '.join(sorted(missing))} for {product.time:%Y-%m-%d}; "
            "download the raw bands B02, B03, B04 and B08 of each date"
        )
    grid, footprint, resampled = scene_grid(first.grid, file.name)
    assert grid.crs and grid.crs.epsg
    if all(plane.grid == first.grid for plane in planes.values()) and not product.id:
        # Its 20 m bands were doubled, and their own pixels start on even ones.
        grid = Box.around(tuple(grid.boundingbox)).snapped(2).geobox(grid.crs.epsg)
    assert grid.crs and grid.crs.epsg
    baseline = product.processing[0]
    by_baseline = OFFSET if baseline >= FIRST_BASELINE_WITH_OFFSET else 0.0
    name = product.id or "_".join(
        [f"{product.time:%Y%m%dT%H%M%S}", *(file.parts[1:] or [file.name])]
    )
    return Scene(
        id=name,
        time=product.time,
        epsg=grid.crs.epsg,
        grid=grid,
        footprint=footprint,
        assets={
            band: Asset(
                plane.band,
                plane.scale,
                by_baseline if plane.offset is None else plane.offset,
            )
            for band, plane in planes.items()
        },
        datatake=product.datatake,
        orbit=product.orbit,
        level="L1C" if product.l1c or "cirrus" in planes else "L2A",
        processing=product.processing,
        offset_in_doubt=first.offset is None,
        resampled=resampled,
    )


def _extent(scenes: list[Scene]) -> str:
    centre = projected(scenes[0].footprint.centroid.buffer(1), scenes[0].epsg, LONLAT).centroid
    place = f"around longitude {centre.x:.4f}, latitude {centre.y:.4f}"
    days = sorted(scene.time.date() for scene in scenes)
    return f"they are of {days[0]} to {days[-1]}, {place}"


def _understood(scenes: list[Scene]) -> str:
    def each(values: Iterator[str]) -> str:
        return " or ".join(sorted(set(values)))

    reds = [scene.assets["red"] for scene in scenes]
    bands = [name for name in BANDS if all(name in scene.assets for scene in scenes)]
    judged = ", judged from the pixels" * any(scene.offset_from_pixels for scene in scenes)
    return (
        f"{len(scenes)} {each(scene.level for scene in scenes)} scene(s) "
        f"with {', '.join(BANDS[name].code for name in bands)}, "
        f"in {each(f'EPSG:{scene.epsg}' for scene in scenes)}; "
        f"scale {each(f'{red.scale:.3g}' for red in reds if red.scale)}, "
        f"offset {each(f'{red.offset:g}' for red in reds)}{judged}"
    )
