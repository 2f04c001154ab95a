"""The user's own masks: where a date shows cloud, and where it shows ground."""

import hashlib
import logging
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
import shapely
from odc.geo.geobox import GeoBox
from rasterio.errors import RasterioError
from rasterio.features import rasterize
from rasterio.vrt import WarpedVRT

from s2superf.aoi.fields import MAX_VERTICES
from s2superf.aoi.files import ARCHIVES, FORMATS, MAX_BYTES, read_features
from s2superf.core.errors import UsageError
from s2superf.core.geometry import LONLAT, parse_crs, polygons_of, projected
from s2superf.core.sky import Sky
from s2superf.core.times import Moment, times_in

log = logging.getLogger(__name__)

MAX_FILES = 5000
RASTERS = (".tif", ".tiff")
DATE_COLUMNS = ("date", "datetime")


@dataclass(frozen=True)
class Mark:
    moment: Moment
    sky: Sky  # MARKED_CLOUD or MARKED_GROUND
    where: shapely.Geometry | tuple[Path, int]  # in degrees, or a raster's band
    digest: str  # changes when the user edits it

    def on(self, grid: GeoBox) -> np.ndarray:
        """(row, column): True where it is marked."""
        if isinstance(self.where, tuple):
            return _raster_on(self.where[0], self.where[1], grid)
        around = grid.footprint(LONLAT, buffer=4).boundingbox
        shape = projected(
            polygons_of(shapely.clip_by_rect(self.where, *around)), LONLAT, str(grid.crs)
        )
        if shape.is_empty:
            return np.zeros(grid.shape.yx, bool)
        return np.asarray(rasterize([shape], grid.shape.yx, transform=grid.transform) > 0)


def load_marks(cloud: str | None, ground: str | None) -> list[Mark]:
    """Each is a file, or a folder of files."""
    marks: list[Mark] = []
    for location, sky, option in (
        (ground, Sky.MARKED_GROUND, "--mark-ground"),
        (cloud, Sky.MARKED_CLOUD, "--mark-cloud"),
    ):
        for path in _files(Path(location).expanduser(), option) if location else []:
            try:
                read = _raster_marks if path.suffix.lower() in RASTERS else _polygon_marks
                marks += read(path, sky)
            except (UsageError, ValueError, RasterioError) as error:
                raise UsageError(f"{option}: {path.name}: {error}") from None
    return marks


def painted(marks: Sequence[Mark], grid: GeoBox) -> np.ndarray:
    """(row, column) `Sky` classes, and 0 where nothing is marked. Cloud wins over ground."""
    return np.max([mark.on(grid) * np.uint8(mark.sky) for mark in marks], axis=0)


def _files(path: Path, option: str) -> list[Path]:
    known = RASTERS + tuple(kind for kind in FORMATS if kind != ".xml") + ARCHIVES
    if not path.exists():
        raise UsageError(f"{option}: there is no file or folder {path}")
    found = sorted(path.iterdir()) if path.is_dir() else [path]
    # macOS adds a hidden twin of every file, and GDAL its .aux.xml or .aux.json.
    found = [
        file for file in found if not file.name.startswith(".") and ".aux" not in file.suffixes
    ]
    files = [file for file in found if file.suffix.lower() in known]
    if found and not files:
        raise UsageError(f"{option}: {path.name} is no mask and holds none; use {', '.join(known)}")
    if len(files) > MAX_FILES:
        raise UsageError(f"{option}: {path.name} holds over {MAX_FILES:,} files; remove old ones")
    return files


def _named_moment(name: str, remedy: str) -> Moment:
    if not (time := next(iter(times_in(name, before_clock="T")), None)):
        raise ValueError(f"it names no date; {remedy}")
    return Moment.parse(time)


def _polygon_marks(path: Path, sky: Sky) -> Iterator[Mark]:
    features = read_features(path, None, role="mask")
    if shapely.get_num_coordinates(features.geometries).sum() > MAX_VERTICES:
        raise ValueError(f"it has over {MAX_VERTICES:,} vertices; simplify it")
    if not (features.crs or features.degrees_by_default):
        raise ValueError("it states no CRS (a missing .prj file?); save it with one")
    crs = parse_crs(features.crs, "its CRS").to_2d().to_wkt() if features.crs else LONLAT
    if not features.geometries:  # as it may, on a date without cloud
        log.warning(f"{path.name} holds no features, so it marks nothing")
    shapes = defaultdict(list)
    for shape, row in zip(features.geometries, features.attributes, strict=True):
        if shape is None:
            raise ValueError("a feature has no shape of a known type with numeric coordinates")
        stated = [value for key, value in row.items() if key.strip().lower() in DATE_COLUMNS]
        moment = next((Moment.parse(value) for value in stated if value), None)
        remedy = "give each polygon a date attribute, or put 2025-08-31 in the file's name"
        shapes[moment or _named_moment(path.stem, remedy)].append(shape)
    for moment, parts in shapes.items():
        area = projected(polygons_of(shapely.GeometryCollection(parts)), crs, LONLAT)
        if area.is_empty or max(map(abs, area.bounds)) > 180:
            raise ValueError(f"its shapes of {moment} are no polygons, or do not fit its CRS")
        yield Mark(moment, sky, area, hashlib.sha256(shapely.normalize(area).wkb).hexdigest())


def _raster_marks(path: Path, sky: Sky) -> Iterator[Mark]:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is over the limit of {MAX_BYTES // 10**6} MB; compress it")
    with warnings.catch_warnings(action="ignore"), rasterio.open(path, driver="GTiff") as file:
        if not file.crs:
            raise ValueError("it has no CRS; save it as a GeoTIFF")
        names = [name or "" for name in file.descriptions] if file.count > 1 else [path.stem]
    with path.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    for band, name in enumerate(names, 1):
        remedy = "put 2025-08-31 in a one-band file's name, or in each band's description"
        yield Mark(_named_moment(name, remedy), sky, (path, band), digest)


def _raster_on(path: Path, band: int, grid: GeoBox) -> np.ndarray:
    target = {"crs": str(grid.crs), "transform": grid.transform}
    try:
        with (
            rasterio.open(path, driver="GTiff") as file,
            WarpedVRT(file, width=grid.width, height=grid.height, **target) as warped,
        ):
            values = np.nan_to_num(warped.read(band, masked=True).filled(0))
    except RasterioError as error:
        raise UsageError(f"cannot read the mask {path.name} ({error.__cause__ or error})") from None
    if not np.isin(values, (0, 1, 255)).all():
        raise UsageError(
            f"the mask {path.name} holds classes or probabilities; "
            "write 1 where it marks, and 0 elsewhere"
        )
    return np.asarray(values > 0)
