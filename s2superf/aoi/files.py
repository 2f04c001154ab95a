"""Find the layer that a vector file, an archive or a folder holds, and read it."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

import shapely

from s2superf.aoi import drivers
from s2superf.aoi.farms import farm_of
from s2superf.aoi.features import Features
from s2superf.aoi.geojson import read_json
from s2superf.aoi.isoxml import read_task_data
from s2superf.core.errors import UsageError
from s2superf.core.geometry import simple_parts
from s2superf.store.archives import is_visible, members
from s2superf.store.local import temporary_folder

MAX_BYTES = 500_000_000
MAX_MEMBERS = 10_000  # of an archive or a folder
MAX_LAYERS = 1000
MAX_DEPTH = 3  # of archives within archives
FORMATS = (
    *(".geojson", ".json", ".gpkg", ".shp", ".kml", ".gml", ".xml", ".gpx"),
    *(".fgb", ".parquet", ".geoparquet", ".gdb"),
)
ARCHIVES = (".zip", ".kmz")
# GDAL's are among the RuntimeErrors.
FAILURES = (OSError, ValueError, RuntimeError, EOFError, ParseError, zipfile.BadZipFile, zlib.error)


class Layer(NamedTuple):
    name: str
    file: Path  # from what the user gave, and through its archives
    read: Callable[[], Features]


def read_features(
    path: Path, layer: str | None, encoding: str | None = None, role: str = "AOI"
) -> Features:
    """`encoding` is that of a shapefile's text. `role` names the file in messages."""
    suffix = path.suffix.lower()
    if not path.exists():
        raise UsageError(f"the AOI file {path} does not exist; check --aoi")
    if not path.is_dir():
        if suffix not in FORMATS + ARCHIVES:
            raise UsageError(f"{path.name} is not an AOI file; use {', '.join(FORMATS + ARCHIVES)}")
        if not path.stat().st_size:
            raise UsageError(f"{path.name} is empty; export the area again")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            temporary_folder() as scratch,
        ):
            found = _Unpacking(path.name, scratch).files_of(path)
            layers = [
                Layer(name, shown, read)
                for shown, file in found.items()
                for name, read in _layers(file, file != path, scratch, encoding)
            ]
            return _chosen(_distinct(layers), layer, path.name)
    except FAILURES as error:
        reason = str(error).replace(f"{path.parent}/", "").partition("; It might help")[0]
        raise UsageError(
            f"cannot read the {role} file {path.name}; export it again ({reason})"
        ) from None


@dataclass
class _Unpacking:
    """The limits hold for all archives together."""

    name: str
    scratch: Path
    archives: int = 0
    size: int = 0
    members: int = 0

    def files_of(self, path: Path, shown: Path = Path(), depth: int = 0) -> dict[Path, Path]:
        """Where each vector file lies, by its path as the user knows it."""
        if path.suffix.lower() in ARCHIVES and path.is_file():
            if depth >= MAX_DEPTH:
                raise UsageError(f"{self.name} has zips over {MAX_DEPTH} deep; unpack it")
            path, depth = self._unpacked(path), depth + 1
        elif not path.is_dir() or path.suffix.lower() == ".gdb":
            return {Path(path.name): path}
        files = {shown / file.relative_to(path): file for file in _files_in(path)}
        archives = {name: file for name, file in files.items() if name.suffix.lower() in ARCHIVES}
        found = {name: file for name, file in files.items() if name not in archives}
        # An archive that lies beside what was unpacked from it is no second farm.
        unpacked = {part.casefold() for name in found for part in (name.stem, *name.parts)}
        for name, file in archives.items():
            if name.stem.casefold() not in unpacked and _holds_shapes(file):
                found |= self.files_of(file, name.with_suffix(""), depth)
        return found

    def _unpacked(self, archive: Path) -> Path:
        self.archives += 1
        folder = self.scratch / str(self.archives) / "unpacked"
        with zipfile.ZipFile(archive) as packed:
            found = members(packed, MAX_MEMBERS)
            self.size += sum(member.file_size for member in found.values())
            self.members += len(found)
            if self.size > MAX_BYTES or self.members > MAX_MEMBERS:
                raise UsageError(
                    f"{self.name} unpacks to over the limit of {MAX_BYTES // 10**6} MB or "
                    f"{MAX_MEMBERS:,} files; simplify it, or name the area's file"
                )
            folder.mkdir(parents=True)
            for path, member in found.items():
                member.filename = str(path)
                packed.extract(member, folder)
        return folder


def _holds_shapes(archive: Path) -> bool:
    """Rather than photos or scenes, whose metadata is JSON, XML or GML too."""
    if not archive.is_file():
        return False
    with zipfile.ZipFile(archive) as packed:
        names = members(packed, MAX_MEMBERS)
    telling = {*FORMATS, *ARCHIVES} - {".json", ".xml", ".gml"}
    return any(
        name.name.upper() == "TASKDATA.XML"
        or not telling.isdisjoint(part.suffix.lower() for part in (name, name.parent))
        for name in names
    )


def _files_in(folder: Path) -> list[Path]:
    found = []
    for count, file in enumerate(folder.rglob("*")):
        if count > MAX_MEMBERS:
            raise UsageError(
                f"{folder.name} holds over {MAX_MEMBERS:,} files; name the area's file"
            )
        if file.suffix.lower() in FORMATS + ARCHIVES and is_visible(file.relative_to(folder)):
            found.append(file)
    return sorted(found)


def _layers(file: Path, among_others: bool, scratch: Path, encoding: str | None) -> drivers.Readers:
    """JSON and XML files that lie `among_others` are often only metadata, and then have none."""
    suffix = file.suffix.lower()
    parts = file.iterdir() if file.is_dir() else [file, file.with_suffix(".dbf")]
    if sum(part.stat().st_size for part in parts if part.is_file()) > MAX_BYTES:
        raise UsageError(f"{file.name} is over the limit of {MAX_BYTES // 10**6} MB; simplify it")
    if suffix in (".geojson", ".json"):
        if (
            among_others
            and suffix == ".json"
            and not re.search(rb'"(coordinates|rings)"', file.read_bytes())
        ):
            return []
        return [(file.stem, partial(read_json, file, scratch))]
    if suffix in (".parquet", ".geoparquet"):
        return [(file.stem, partial(drivers.read_parquet, file, MAX_BYTES))]
    if suffix in (".xml", ".gml"):
        with file.open("rb") as content:
            start = content.read(1 << 16).replace(b"\0", b"")
        if b"<ISO11783_TaskData" in start:
            return [(file.parent.name, partial(read_task_data, file))]
        if b"opengis.net/gml" not in start or re.search(rb"<(\w+:)?MD_Metadata", start[:500]):
            if among_others:
                return []
            raise ValueError("it is neither GML nor ISOXML task data")
    return drivers.layers_of(file, scratch, encoding)


def _distinct(layers: list[Layer]) -> list[Layer]:
    """Layers of one name in several folders go by their paths."""
    if len(layers) > MAX_LAYERS:
        raise ValueError(f"it has over {MAX_LAYERS:,} layers")
    files = {layer.name: {one.file for one in layers if one.name == layer.name} for layer in layers}

    def full_name(layer: Layer) -> str:
        path = layer.file.as_posix()
        return path if layer.name == layer.file.stem else f"{path}/{layer.name}"

    return [
        one._replace(name=full_name(one)) if len(files[one.name]) > 1 else one for one in layers
    ]


def _chosen(layers: list[Layer], wanted: str | None, name: str) -> Features:
    if wanted is not None:
        choices = ", ".join(layer.name for layer in layers)
        layers = [layer for layer in layers if layer.name == wanted]
        if not layers:
            raise UsageError(f"{name} has no layer {wanted!r}; --layer can be: {choices}")
    elif len(layers) > 1:  # INSPIRE adds one whose only shape is the extent of the whole country
        layers = [layer for layer in layers if not layer.name.endswith("DataSet")] or layers
    if not layers:
        raise UsageError(f"{name} holds no shapes; export the area again")
    parts = [(layer, layer.read()) for layer in layers]
    if len(parts) == 1:
        return parts[0][1]
    # A KML's folders and a GPX's tracks and routes come as layers, but are one drawing.
    drawn = {layer.file.suffix.lower() for layer in layers} in ({".kml"}, {".gpx"})
    if not drawn:
        most = max(_dimensions(features) for _, features in parts)
        parts = [part for part in parts if _dimensions(part[1]) == most]
    if drawn or len(parts) == 1:
        return Features(
            [geometry for _, part in parts for geometry in part.geometries],
            [row for _, part in parts for row in part.attributes],
            parts[0][1].crs,
            parts[0][1].degrees_by_default,
        )
    by_file = {layer.file: features for layer, features in parts}
    if len(by_file) == len(parts) and (farm := farm_of(by_file)):
        return farm
    choices = ", ".join(layer.name for layer, _ in parts)
    raise UsageError(f"{name} has several layers; choose one with --layer: {choices}")


def _dimensions(features: Features) -> int:
    """2 for polygons, 1 for lines, 0 for points and -1 for nothing."""
    parts = [part for shape in features.geometries if shape for part in simple_parts(shape)]
    return int(shapely.get_dimensions(parts).max(initial=-1)) if parts else -1
