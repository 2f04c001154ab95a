"""Read the features of a vector file, as they are."""

import json
import tempfile
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from s2superf.errors import UsageError

MAX_BYTES = 500_000_000
GEOJSON = (".geojson", ".json")
FORMATS = (*GEOJSON, ".gpkg", ".shp", ".kml")
ARCHIVES = (".zip", ".kmz")


@dataclass(frozen=True)
class Features:
    geometries: list[shapely.Geometry | None]
    attributes: list[dict[str, Any]]
    crs: str | None  # None where the source states none
    degrees_by_default: bool = False  # whether no CRS means longitude and latitude


def read_features(path: Path, layer: str | None, role: str = "AOI") -> Features:
    """`role` names the file in messages."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise UsageError(f"the AOI file {path} does not exist; check --aoi")
    if suffix not in FORMATS + ARCHIVES:
        raise UsageError(f"{path.name} is not an AOI file; use {', '.join(FORMATS + ARCHIVES)}")
    if not path.stat().st_size:
        raise UsageError(f"{path.name} is empty; export the area again")
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path.name} is over the limit of {MAX_BYTES // 10**6} MB; simplify it")
    try:
        with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
            files = _unpacked(path, Path(folder)) if suffix in ARCHIVES else [path]
            return _read_layers(files, layer, path.name)
    except (
        OSError,
        ValueError,
        RuntimeError,
        zipfile.BadZipFile,
        DataSourceError,
        DataLayerError,
    ) as error:
        raise UsageError(
            f"cannot read the {role} file {path.name}; export it again ({error})"
        ) from None


def _unpacked(archive: Path, folder: Path) -> list[Path]:
    with zipfile.ZipFile(archive) as packed:
        if sum(member.file_size for member in packed.infolist()) > MAX_BYTES:
            raise ValueError(f"it unpacks to over {MAX_BYTES // 10**6} MB")
        packed.extractall(folder)
    # macOS adds a hidden twin of every file.
    return sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in FORMATS and not file.name.startswith(".")
    )


def _read_layers(files: list[Path], wanted: str | None, name: str) -> Features:
    layers = [(file, layer) for file in files for layer in _layer_names(file)]
    choices = ", ".join(layer for _, layer in layers)
    if wanted is not None:
        layers = [(file, layer) for file, layer in layers if layer == wanted]
        if not layers:
            raise UsageError(f"{name} has no layer {wanted!r}; --layer can be: {choices}")
    if not layers:
        raise UsageError(f"{name} holds no shapes; export the area again")
    # A KML's folders come as layers, but only organise one drawing.
    if len(layers) > 1 and any(file.suffix.lower() != ".kml" for file, _ in layers):
        raise UsageError(f"{name} has several layers; choose one with --layer: {choices}")
    parts = [_read_layer(file, layer) for file, layer in layers]
    return Features(
        [geometry for part in parts for geometry in part.geometries],
        [row for part in parts for row in part.attributes],
        parts[0].crs,
        parts[0].degrees_by_default,
    )


def _layer_names(file: Path) -> list[str]:
    if file.suffix.lower() in GEOJSON:
        return [file.stem]
    return [name for name, geometry_type in pyogrio.list_layers(file) if geometry_type]


def _read_layer(file: Path, layer: str) -> Features:
    if file.suffix.lower() not in GEOJSON:
        return _through_gdal(file, layer)
    document = json.loads(file.read_bytes())
    if not isinstance(document, dict):
        raise ValueError("it is not a GeoJSON object")
    # GDAL would follow a linked CRS over the network, and assume degrees where none is named.
    stated = document.pop("crs", None)
    for feature in document.get("features") or [document]:
        if isinstance(feature, dict) and "id" in feature:
            feature["properties"] = {"id": feature.pop("id")} | (feature.get("properties") or {})
    features = _through_gdal(json.dumps(document).encode(), None)
    return Features(features.geometries, features.attributes, _named_crs(stated), True)


def _named_crs(member: Any) -> str | None:
    """The `crs` member of GeoJSON from before 2016."""
    if isinstance(member, dict):
        properties = member.get("properties") or {}
        member = properties.get("name") or properties.get("code") or "a link"
    return None if member is None else str(member)


def _through_gdal(source: Path | bytes, layer: str | None) -> Features:
    meta, _, shapes, columns = pyogrio.raw.read(
        source, layer=layer, force_2d=True, datetime_as_string=True
    )
    geometries = [] if shapes is None else list(shapely.from_wkb(shapes, on_invalid="fix"))
    attributes = [
        {name: column[row] for name, column in zip(meta["fields"], columns, strict=True)}
        for row in range(len(geometries))
    ]
    undefined = meta["crs"] is None or "Undefined" in meta["crs"]
    return Features(geometries, attributes, None if undefined else meta["crs"])
