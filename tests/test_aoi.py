"""The AOI files that people bring."""

import json
import zipfile

import geopandas
import numpy as np
import pytest
import shapely
from support import write_geojson

from s2superf.aoi.fields import load_fields
from s2superf.aoi.naming import distinct_names
from s2superf.core.errors import UsageError
from s2superf.core.geometry import LONLAT, area_km2, projected
from s2superf.core.settings import Settings

SQUARE = shapely.box(15.0, 48.0, 15.01, 48.01)
NEXT = shapely.box(15.012, 48.0, 15.02, 48.01)
GEOMETRY = shapely.geometry.mapping(SQUARE)
FEATURE = {"type": "Feature", "properties": None, "geometry": GEOMETRY}
IN_METRES = shapely.geometry.mapping(projected(SQUARE, LONLAT, 32633))
RING = "15,48,0 15.01,48,0 15.01,48.01,0 15,48.01,0 15,48,0"
POLYGON = (
    "<Polygon><outerBoundaryIs><LinearRing><coordinates>{}"
    "</coordinates></LinearRing></outerBoundaryIs></Polygon>"
)


def fields(aoi, **settings):
    return load_fields(Settings.of(aoi=aoi, **settings))[0]


def assert_is(found, shape=SQUARE):
    (field,) = found
    assert field.shape.is_valid and field.shape.symmetric_difference(shape).area < 1e-3 * shape.area


def saved(folder, document, encoding="utf-8"):
    (folder / "field.geojson").write_text(json.dumps(document, ensure_ascii=False), encoding)
    return folder / "field.geojson"


def named(crs):
    return {"crs": {"type": "name", "properties": {"name": crs}}}


def ring(*points):
    return {"type": "Polygon", "coordinates": [list(points)]}


@pytest.mark.parametrize(
    "document",
    [
        GEOMETRY,
        FEATURE,
        {"type": "FeatureCollection", "features": [FEATURE | {"geometry": None}, FEATURE, FEATURE]},
        {
            "type": "GeometryCollection",
            "geometries": [GEOMETRY, {"type": "Point", "coordinates": [15, 48]}],
        },
        FEATURE | named("urn:ogc:def:crs:OGC:1.3:CRS84"),
        FEATURE | named("urn:ogc:def:crs:EPSG::4326"),
        {"type": "FeatureCollection", "features": [FEATURE | {"geometry": IN_METRES}]}
        | named("urn:ogc:def:crs:EPSG::32633"),
        ring(*([x, y, 312.5] for x, y in SQUARE.exterior.coords)),
        ring(*np.repeat(SQUARE.exterior.coords, 2, 0).tolist()),
        ring(*SQUARE.exterior.coords[:-1]),
        shapely.geometry.mapping(SQUARE.segmentize(1e-6)),
        {"type": "MultiPolygon", "coordinates": [GEOMETRY["coordinates"]] * 2},
    ],
    ids=range(12),
)
def test_geojson_in_all_its_spellings(tmp_path, document):
    assert_is(fields(saved(tmp_path, document)))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_marks(tmp_path, encoding):
    found = fields(saved(tmp_path, FEATURE | {"properties": {"n": "Prés"}}, encoding), id_field="N")
    assert_is(found)
    assert (found[0].label, found[0].name) == ("Prés", "Pres")


def test_a_self_crossing_ring_keeps_both_halves(tmp_path):
    (field,) = fields(
        saved(tmp_path, ring([15, 48], [15.01, 48.01], [15.01, 48], [15, 48.01], [15, 48]))
    )
    assert field.shape.area == pytest.approx(SQUARE.area / 2)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (IN_METRES, "--aoi-crs"),
        (shapely.geometry.mapping(shapely.box(-33.8, 151.2, -33.7, 151.3)), "longitude first"),
        (ring([179.9, -17], [-179.9, -17], [-179.9, -16.9], [179.9, -17]), "antimeridian"),
        ({"type": "Point", "coordinates": [15, 48]}, "--buffer"),
        ({"type": "FeatureCollection", "features": []}, "no shapes"),
        (FEATURE | {"crs": {"type": "link", "properties": {"href": "crs.wkt"}}}, "not a map CRS"),
        ([1, 2], "not a GeoJSON object"),
        ({"hello": "world"}, "cannot read"),
        (shapely.geometry.mapping(shapely.box(10, 45, 15, 50)), "over the limit"),
    ],
)
def test_refusals_name_the_cause(tmp_path, document, message):
    with pytest.raises(UsageError, match=message):
        fields(saved(tmp_path, document))


@pytest.mark.parametrize(
    "name",
    [
        "a.geojson",
        "a.gpkg",
        "a.shp",
        "a.kml",
        "a.kmz",
        "a.zip",
        "a.docx",
        "a.gml",
        "a.xml",
        "a.gpx",
        "a.fgb",
        "a.parquet",
    ],
)
@pytest.mark.parametrize("content", [b"", b"not a map"])
def test_broken_files_get_one_line(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=name):
        fields(tmp_path / name)


def test_too_many_vertices_are_refused():
    with pytest.raises(UsageError, match="vertices"):
        fields(SQUARE.segmentize(1.9e-8))


def test_aoi_crs_serves_files_that_state_none_and_never_overrides(tmp_path):
    assert_is(fields(saved(tmp_path, IN_METRES), aoi_crs="EPSG:32633"))
    with pytest.raises(UsageError, match="states its CRS"):
        fields(saved(tmp_path, FEATURE | named("EPSG:4326")), aoi_crs="EPSG:32633")


def test_points_and_lines_are_buffered_in_metres():
    (point,) = fields(shapely.Point(15, 70), buffer=100)
    assert area_km2(point.shape) == pytest.approx(np.pi * 0.01, rel=0.01)
    (line,) = fields(shapely.LineString([(15, 48), (15, 48.009)]), buffer=10)
    assert area_km2(line.shape) == pytest.approx(0.0203, rel=0.02)


def test_shapefiles_zipped_or_not(tmp_path):
    geopandas.GeoSeries([SQUARE], crs=4326).to_crs(31287).to_file(tmp_path / "farm.shp")
    assert_is(fields(tmp_path / "farm.shp"))
    with zipfile.ZipFile(tmp_path / "my farm.ZIP", "w") as archive:
        for part in tmp_path.glob("farm.*"):
            archive.write(part, f"export/{part.name}")
            archive.writestr(f"__MACOSX/export/._{part.name}", b"\0\5")
    assert_is(fields(tmp_path / "my farm.ZIP"))
    (tmp_path / "farm.prj").unlink()
    with pytest.raises(UsageError, match="states no CRS"):
        fields(tmp_path / "farm.shp")
    assert_is(fields(tmp_path / "farm.shp", aoi_crs="31287"))


def test_geopackage_layers_are_listed_and_chosen(tmp_path):
    for layer, shape in (("north", SQUARE), ("south", NEXT)):
        geopandas.GeoSeries([shape], crs=4326).to_crs(3035).to_file(
            tmp_path / "a.gpkg", layer=layer
        )
    with pytest.raises(UsageError, match="--layer: north, south"):
        fields(tmp_path / "a.gpkg")
    assert_is(fields(tmp_path / "a.gpkg", layer="south"), NEXT)


def test_kml_and_kmz_gather_all_polygons(tmp_path):
    other = " ".join(f"{x},{y}" for x, y in NEXT.exterior.coords)
    text = (
        '<kml xmlns="http://www.opengis.net/kml/2.2"><Document>'
        f"<Folder><Placemark>{POLYGON.format(RING)}</Placemark></Folder>"
        "<Folder><Placemark><MultiGeometry><Point><coordinates>15,48</coordinates></Point>"
        f"{POLYGON.format(other)}</MultiGeometry></Placemark></Folder></Document></kml>"
    )
    (tmp_path / "a.kml").write_text(text)
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.writestr("doc.kml", text)
    for name in ("a.kml", "a.kmz"):
        assert_is(fields(tmp_path / name), SQUARE | NEXT)


def test_distant_parts_become_separate_results(tmp_path):
    far = [shapely.box(179.99, -17, 180, -16.99), shapely.box(-180, -17, -179.99, -16.99)]
    found = fields(write_geojson(tmp_path / "farm.geojson", [SQUARE, NEXT, *far]))
    assert [field.name for field in found] == ["farm-1", "farm-2", "farm-3"]
    assert found[1].shape.equals(SQUARE | NEXT)


def test_a_very_densely_logged_outline_keeps_its_area_with_few_points():
    turn = np.linspace(0, 2 * np.pi, 100_000, endpoint=False)
    ring = np.random.default_rng(0).normal(250 * np.c_[np.cos(turn), np.sin(turn)], 0.3)
    logged = shapely.Polygon(ring + np.array([500_000, 5_600_000]))
    (field,), _ = load_fields(Settings.of(aoi=logged, aoi_crs="EPSG:32632"))
    assert shapely.get_num_coordinates(field.shape) < 2000
    assert area_km2(field.shape) == pytest.approx(np.pi * 0.25**2, rel=0.005)


def test_each_feature_is_a_field_and_a_bad_one_stops_no_other(tmp_path):
    shapes = [SQUARE, NEXT, None, shapely.Point(15, 48)]
    path = write_geojson(tmp_path / "a.geojson", shapes, number=[7, None, 9, 10])
    found, failures = load_fields(Settings.of(aoi=path, id_field="number"))
    assert [field.name for field in found] == ["7", "feature-2"] and [
        one.name for one in failures
    ] == ["9", "10"]
    with pytest.raises(UsageError, match="it has: number"):
        fields(path, id_field="name")
    assert fields(saved(tmp_path, FEATURE | {"id": 12}), id_field="id")[0].label == "12"


def test_names_are_safe_and_distinct():
    labels = ["a/b", "A-B", "a-b-2", "../..", "Prés & d'été", "北田", "x" * 300, "x" * 301]
    expected = ["a-b-3", "A-B", "a-b-2", "field", "Pres-d-ete", "北田", "x" * 40, "x" * 40 + "-2"]
    assert distinct_names(labels) == expected


def test_python_objects_and_boxes():
    table = geopandas.GeoDataFrame({"id": ["a"]}, geometry=[SQUARE], crs=4326).to_crs(32633)
    for found in (
        fields(SQUARE),
        fields(table, id_field="id"),
        fields(table.geometry),
        fields(None, bbox="15, 48, 15.01, 48.01"),
    ):
        assert_is(found)
