"""The formats that libraries read, with what each needs to come out as it was meant."""

import re
import shutil
import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from s2superf.aoi.features import Features, Undecodable, spelled

Readers = list[tuple[str, Callable[[], Features]]]
BYTES_AS_TEXT = "ISO-8859-1"
OWN_COLUMN = "data_"  # keeps a KML's data apart from the columns that GDAL gives every placemark
GPX_LINES = ("tracks", "routes")


def layers_of(file: Path, scratch: Path, encoding: str | None) -> Readers:
    """Each layer's name, and what reads it."""
    import pyogrio  # here and below, since it takes a second that GeoJSON need not wait

    suffix = file.suffix.lower()
    if suffix == ".shp":
        return [(file.stem, partial(_read_shapefile, file, encoding))]
    if suffix in (".kml", ".gml", ".xml"):
        # From a copy, beside which GDAL finds no schema to follow and may leave its notes.
        copy = scratch / f"{uuid.uuid4().hex}{'.kml' if suffix == '.kml' else '.gml'}"
        if suffix == ".kml":
            copy.write_bytes(_mended_kml(file.read_bytes()))
        else:
            shutil.copyfile(file, copy)
        file, name = copy, file.stem
        layers = _with_text_fields(pyogrio.list_layers, file).tolist()
        return [
            (
                name if own == file.stem else own,
                partial(
                    _with_text_fields, _read_kml if suffix == ".kml" else read_layer, file, number
                ),
            )
            for number, (own, kind) in enumerate(layers)
            if kind
        ]
    names = [name for name, kind in pyogrio.list_layers(file) if kind]
    if suffix == ".gpx":  # its other layers repeat the lines' points
        lines = [name for name in GPX_LINES if read_layer(file, name).geometries]
        names = lines or ["waypoints"]
    return [(name, partial(read_layer, file, name)) for name in names]


def read_layer(source: Path | str, layer: str | int | None = None, **options: str) -> Features:
    import pyogrio

    read = partial(pyogrio.raw.read, source, layer=layer, return_fids=True, **options)
    meta, numbers, shapes, arrays = read(force_2d=True, datetime_as_string=True)
    columns = dict(zip(meta["fields"], arrays, strict=True))
    for name, kind in zip(meta["fields"], meta["dtypes"], strict=True):
        # Beside a gap, whole numbers come as floats, which would merge long ids.
        if (
            kind == "int64"
            and (np.abs(columns[name]) >= 2**53).any()
            and columns[name].dtype != kind
        ):
            quoted = name.replace('"', '""')
            _, own, _, (exact,) = read(columns=[name], where=f'"{quoted}" IS NOT NULL')
            columns[name] = list(map(dict(zip(own, exact, strict=True)).get, numbers))
    if Path(source).suffix.lower() in (".gpkg", ".gdb"):
        columns.setdefault(pyogrio.read_info(source, layer=layer)["fid_column"] or "fid", numbers)
    geometries = [] if shapes is None else list(shapely.from_wkb(shapes, on_invalid="fix"))
    attributes = [
        {name: own[row] for name, own in columns.items()} for row in range(len(geometries))
    ]
    undefined = meta["crs"] is None or "Undefined" in meta["crs"]
    return Features(geometries, attributes, None if undefined else meta["crs"])


def read_parquet(file: Path, most_bytes: int) -> Features:
    import geopandas  # slow to import, and GDAL's wheel has no driver for it
    import pyarrow.parquet

    stated = pyarrow.parquet.read_metadata(file)
    if sum(stated.row_group(n).total_byte_size for n in range(stated.num_row_groups)) > most_bytes:
        raise ValueError(f"it unpacks to over {most_bytes // 10**6} MB")
    table = geopandas.read_parquet(file, to_pandas_kwargs={"integer_object_nulls": True})
    return features_of_table(table)


def features_of_table(table: Any) -> Features:
    """From a GeoDataFrame or a GeoSeries. A named index counts as a column."""
    shapes, crs = list(table.geometry), table.crs and table.crs.to_wkt()
    frame = table.to_frame() if table.ndim == 1 else table
    frame = frame.drop(columns=frame.geometry.name)
    if frame.index.name is not None and frame.index.name not in frame:
        frame = frame.reset_index()
    return Features(shapes, frame.to_dict("records") or [{} for _ in shapes], crs)


def _with_text_fields(call: Callable[..., Any], *arguments: Any) -> Any:
    """GDAL would guess a GML field's type from its values, and so make 7 of 007."""
    import pyogrio

    options = {
        "GML_FIELDTYPES": "ALWAYS_STRING",
        "GML_DOWNLOAD_SCHEMA": "NO",
        "GML_DOWNLOAD_WFS_SCHEMA": "NO",
    }
    before = {name: pyogrio.get_gdal_config_option(name) for name in options}
    pyogrio.set_gdal_config_options(options)
    try:
        return call(*arguments)
    finally:
        pyogrio.set_gdal_config_options(before)


def _read_kml(file: Path, layer: int) -> Features:
    """A data column comes before its namesake among those of GDAL, such as ID or Name."""
    features = read_layer(file, layer)
    own = {c: c.removeprefix(OWN_COLUMN) for c in features.columns if c.startswith(OWN_COLUMN)}
    namesakes = {name.casefold(): name for name in own.values()}

    def merged(row: dict[str, Any]) -> dict[str, Any]:
        values = dict.fromkeys(own.values())
        values |= {namesakes.get(c.casefold(), c): v for c, v in row.items() if c not in own}
        return values | {name: row[c] for c, name in own.items() if spelled(row[c])}

    return replace(features, attributes=list(map(merged, features.attributes)))


def _mended_kml(text: bytes) -> bytes:
    """Without pictures and links, with each hole in a boundary of its own, and ids as text."""
    others = rb"<((?:\w+:)?(?:GroundOverlay|PhotoOverlay|ScreenOverlay|NetworkLink))\b[^<>]*"
    text = re.sub(others + rb"(?:/>|>.*?(?:</\1\s*>|\Z))", b"", text, flags=re.DOTALL)

    def separated(holes: re.Match[bytes]) -> bytes:
        between = rb"\1</%s><%s>" % (holes[1], holes[1])
        return re.sub(rb"(</(?:\w+:)?LinearRing\s*>)(?=\s*<(?:\w+:)?LinearRing)", between, holes[0])

    boundary = rb"<((?:\w+:)?innerBoundaryIs)\b.*?(?:</\1\s*>|\Z)"
    text = re.sub(boundary, separated, text, flags=re.DOTALL)
    column = rb"(<(?:\w+:)?(?:Data|SimpleData|SimpleField)\b[^<>]*\bname\s*=\s*['\"])"
    text = re.sub(column, rb"\1" + OWN_COLUMN.encode(), text)
    return re.sub(rb"(<(?:\w+:)?SimpleField\b[^<>]*\btype=)(['\"])\w+\2", rb'\1"string"', text)


def _read_shapefile(file: Path, encoding: str | None) -> Features:
    siblings = {
        path.suffix.lower(): path for path in file.parent.iterdir() if path.stem == file.stem
    }
    stated = ".cpg" in siblings and siblings[".cpg"].read_bytes().strip()
    if ".dbf" in siblings and not stated:
        with siblings[".dbf"].open("rb") as table:
            stated = table.read(30)[29:].strip(b"\0")  # the number of its code page
    if stated and not encoding:
        try:
            return read_layer(file, ADJUST_TYPE="YES")
        except UnicodeDecodeError:
            pass  # it is not what it states, which the rest will report if it matters

    def decoded(value: Any) -> Any:
        try:
            return (
                value.encode(BYTES_AS_TEXT).decode(encoding or "utf-8")
                if isinstance(value, str)
                else value
            )
        except UnicodeError:
            return Undecodable(file.name)

    raw = read_layer(file, encoding=BYTES_AS_TEXT, ADJUST_TYPE="YES")
    names = {n: n.encode(BYTES_AS_TEXT).decode(encoding or "utf-8", "replace") for n in raw.columns}
    rows = [{names[name]: decoded(value) for name, value in row.items()} for row in raw.attributes]
    return Features(raw.geometries, rows, raw.crs)
