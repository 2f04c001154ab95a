"""Find the layer that a vector file, an archive or a folder holds, and read it."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

import shapely

from s2superf.aoi import drivers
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
FORMATS = (
    *(".geojson", ".json", ".gpkg", ".shp", ".kml", ".gml", ".xml", ".gpx"),
    *(".fgb", ".parquet", ".geoparquet", ".gdb"),
)
ARCHIVES = (".zip", ".kmz")
# GDAL's are among the RuntimeErrors.
FAILURES = (OSError, ValueError, RuntimeError, EOFError, ParseError, zipfile.BadZipFile, zlib.error)


class Layer(NamedTuple):
    name: str
    file: Path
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
            root = _unpacked(path, scratch / "unpacked") if suffix in ARCHIVES else path
            files = _files_in(root) if root.is_dir() and suffix != ".gdb" else [root]
            layers = [
                found for file in files for found in _layers(file, file != path, scratch, encoding)
            ]
            return _chosen(_distinct(layers, root), layer, path.name)
    except FAILURES as error:
        reason = str(error).replace(f"{path.parent}/", "").partition("; It might help")[0]
        raise UsageError(
            f"cannot read the {role} file {path.name}; export it again ({reason})"
        ) from None


def _unpacked(archive: Path, folder: Path) -> Path:
    with zipfile.ZipFile(archive) as packed:
        found = members(packed, MAX_MEMBERS)
        if sum(member.file_size for member in found.values()) > MAX_BYTES:
            raise UsageError(
                f"{archive.name} unpacks to over the limit of {MAX_BYTES // 10**6} MB; simplify it"
            )
        folder.mkdir()
        for path, member in found.items():
            member.filename = str(path)
            packed.extract(member, folder)
    return folder


def _files_in(folder: Path) -> list[Path]:
    found = []
    for count, file in enumerate(folder.rglob("*")):
        if count > MAX_MEMBERS:
            raise UsageError(
                f"{folder.name} holds over {MAX_MEMBERS:,} files; name the area's file"
            )
        if file.suffix.lower() in FORMATS and is_visible(file.relative_to(folder)):
            found.append(file)
    return sorted(found)


def _layers(file: Path, among_others: bool, scratch: Path, encoding: str | None) -> list[Layer]:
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
        return [Layer(file.stem, file, partial(read_json, file, scratch))]
    if suffix in (".parquet", ".geoparquet"):
        return [Layer(file.stem, file, partial(drivers.read_parquet, file, MAX_BYTES))]
    if suffix in (".xml", ".gml"):
        with file.open("rb") as content:
            start = content.read(1 << 16).replace(b"\0", b"")
        if b"<ISO11783_TaskData" in start:
            return [Layer(file.parent.name, file, partial(read_task_data, file))]
        if b"opengis.net/gml" not in start or re.search(rb"<(\w+:)?MD_Metadata", start[:500]):
            if among_others:
                return []
            raise ValueError("it is neither GML nor ISOXML task data")
    return [Layer(name, file, read) for name, read in drivers.layers_of(file, scratch, encoding)]


def _distinct(layers: list[Layer], root: Path) -> list[Layer]:
    """Layers of one name in several folders go by their paths."""
    if len(layers) > MAX_LAYERS:
        raise ValueError(f"it has over {MAX_LAYERS:,} layers")
    files = {layer.name: {one.file for one in layers if one.name == layer.name} for layer in layers}

    def full_name(layer: Layer) -> str:
        path = layer.file.relative_to(root).as_posix()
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
    # A KML's folders and a GPX's tracks and routes come as layers, but are one drawing.
    if len(parts) > 1 and {layer.file.suffix.lower() for layer in layers} not in (
        {".kml"},
        {".gpx"},
    ):
        most = max(_dimensions(features) for _, features in parts)
        parts = [part for part in parts if _dimensions(part[1]) == most]
        if len(parts) > 1:
            choices = ", ".join(layer.name for layer, _ in parts)
            raise UsageError(f"{name} has several layers; choose one with --layer: {choices}")
    return Features(
        [geometry for _, part in parts for geometry in part.geometries],
        [row for _, part in parts for row in part.attributes],
        parts[0][1].crs,
        parts[0][1].degrees_by_default,
    )


def _dimensions(features: Features) -> int:
    """2 for polygons, 1 for lines, 0 for points and -1 for nothing."""
    parts = [part for shape in features.geometries if shape for part in simple_parts(shape)]
    return int(shapely.get_dimensions(parts).max(initial=-1)) if parts else -1
