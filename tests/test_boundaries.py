"""Boundaries as ministries, tractors and phones save them, and the ids that they carry."""

import json
import zipfile
from xml.etree import ElementTree

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from support import lonlat, write_geojson
from test_aoi import FEATURE, GEOMETRY, NEXT, SQUARE, assert_is, fields, saved

from s2superf.aoi import files
from s2superf.aoi.naming import distinct_names, natural_order
from s2superf.core.errors import UsageError
from s2superf.core.geometry import LONLAT, area_km2, projected

HOLES = [shapely.box(15.001, 48.001, 15.003, 48.003), shapely.box(15.006, 48.006, 15.009, 48.009)]
HOLED = SQUARE - shapely.union_all(HOLES)


def table(ids, **columns):
    shapes = [shapely.affinity.translate(SQUARE, 0.011 * n) for n in range(len(ids))]
    return geopandas.GeoDataFrame({"parcel": ids, **columns}, geometry=shapes, crs=4326)


def labels(aoi, **settings):
    return [field.label for field in fields(aoi, id_field="parcel", **settings)]


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("suffix", ["gml", "fgb", "parquet", "gpkg", "gdb", "kml", "shp"])
def test_each_format_gives_its_place_and_its_ids_as_written(tmp_path, suffix):
    ids, path = ["007", "12:30", "1.10", "2025-01-02"], tmp_path / f"a.{suffix}"
    written = table(ids).to_crs(4326 if suffix == "kml" else 3035)
    written.to_parquet(path) if suffix == "parquet" else written.to_file(path)
    before = set(tmp_path.iterdir())
    found = {field.label: field for field in fields(path, id_field="parcel")}
    assert set(found) == set(ids) and set(tmp_path.iterdir()) == before
    assert_is([found["007"]])


def test_gml_without_a_schema_keeps_leading_zeros_and_drops_inspires_extent(tmp_path):
    table(["007", "08"]).to_file(tmp_path / "a.gml", layer="Parcel")
    country = table(["all"]).set_geometry([shapely.box(10, 46, 17, 49)], crs=4326)
    country.to_file(tmp_path / "b.gml", layer="LandUseDataSet")
    text, other = ((tmp_path / name).read_text() for name in ("a.gml", "b.gml"))
    member = other[other.index("<ogr:featureMember") : other.index("</ogr:FeatureCollection")]
    both = text.replace("</ogr:FeatureCollection", f"{member}</ogr:FeatureCollection")
    assert labels(zipped(tmp_path / "a.gml.zip", {"a.gml": both})) == ["007", "08"]


@pytest.mark.parametrize("suffix", ["gpkg", "parquet", "geojson", None])
def test_long_whole_numbers_beside_a_gap_stay_apart(tmp_path, suffix):
    written, path = table(pd.array([2**60 + 1, None, 2**60 + 2], "Int64")), tmp_path / f"a.{suffix}"
    if suffix:
        written.to_parquet(path) if suffix == "parquet" else written.to_file(path)
    assert labels(path if suffix else written) == [str(2**60 + 1), "feature-2", str(2**60 + 2)]


def test_json_ids_keep_their_spelling_whatever_their_type(tmp_path):
    path = write_geojson(
        tmp_path / "a.geojson", [SQUARE] * 6, parcel=[1.1, 1.25, 7.0, 8, "12:30", "x"]
    )
    path.write_text(path.read_text().replace("1.25", "1.10"))
    assert labels(path) == ["1.1", "1.10", "7", "8", "12:30", "x"]


def test_a_geopackages_own_numbers_can_be_the_ids(tmp_path):
    table(["a", "b"]).to_file(tmp_path / "a.gpkg")
    assert [field.label for field in fields(tmp_path / "a.gpkg", id_field="fid")] == ["1", "2"]


def test_types_in_lower_case(tmp_path):
    features = [FEATURE | {"type": "feature", "geometry": GEOMETRY | {"type": "polygon"}}]
    features.append({"type": "Feature", "geometry": shapely.geometry.mapping(NEXT)})
    assert_is(
        fields(saved(tmp_path, {"type": "featurecollection", "features": features})), SQUARE | NEXT
    )


@pytest.mark.parametrize("stated", [{"wkid": 102100}, {"wkid": 102100, "latestWkid": 3857}])
def test_esri_json_with_holes(tmp_path, stated):
    shape = shapely.orient_polygons(projected(HOLED, LONLAT, 3857), exterior_cw=True)
    geometry = {"rings": shapely.geometry.mapping(shape)["coordinates"]}
    features = [{"attributes": {"parcel": "07"}, "geometry": geometry}]
    path = saved(tmp_path, {"spatialReference": stated, "features": features})
    assert_is(fields(path), HOLED)
    assert labels(path) == ["07"]
    assert_is(fields(saved(tmp_path, geometry | {"spatialReference": stated})), HOLED)


def test_kml_with_an_overlay_and_two_holes_in_one_boundary(tmp_path):
    outer, *inner = (
        f"<LinearRing><coordinates>{' '.join(f'{x},{y}' for x, y in shape.exterior.coords)}"
        "</coordinates></LinearRing>"
        for shape in (SQUARE, *HOLES)
    )
    (tmp_path / "a.kml").write_text(
        '<kml xmlns="http://www.opengis.net/kml/2.2"><Document><GroundOverlay id="p"><Icon>'
        "<href>p.png</href></Icon><LatLonBox><north>48.1</north><south>47.9</south><east>15.1</east>"
        f"<west>14.9</west></LatLonBox></GroundOverlay><Placemark><Polygon><outerBoundaryIs>{outer}"
        f"</outerBoundaryIs><innerBoundaryIs>{' '.join(inner)}</innerBoundaryIs></Polygon>"
        "</Placemark></Document></kml>"
    )
    assert_is(fields(tmp_path / "a.kml"), HOLED)


def test_task_data_with_holes_zones_and_a_second_file(tmp_path):
    def line(kind, shape):
        points = "".join(f'<PNT A="2" C="{y}" D="{x}"/>' for x, y in shape.exterior.coords[:-1])
        return f'<LSG A="{kind}">{points}</LSG>'

    rings = f'{line(1, SQUARE)}{line(2, HOLES[0])}</PLN><PLN A="6">{line(1, HOLES[1])}'
    field = (
        f'<PFD A="PFD1" C="Wiese"><PLN A="1">{rings}</PLN><PLN A="2">{line(1, NEXT)}</PLN></PFD>'
    )
    members = {
        "TASKDATA/TASKDATA.XML": '<ISO11783_TaskData><XFR A="PFD00001" B="1"/></ISO11783_TaskData>',
        "TASKDATA/PFD00001.xml": f"<XFC>{field}</XFC>",
    }
    path = zipped(tmp_path / "a.zip", members)
    zipfile.ZipFile(path).extractall(tmp_path)
    for aoi in (path, tmp_path / "TASKDATA", tmp_path / "TASKDATA/TASKDATA.XML"):
        found = fields(aoi, id_field="name")
        assert_is(found, HOLED)
        assert found[0].label == "Wiese"


def test_a_walk_that_ends_near_its_start_is_the_field_inside(tmp_path):
    corners = SQUARE.exterior.segmentize(1e-4).coords[:-2]
    stretches = (corners[:150], corners[151:])
    track = "".join(
        "<trkseg>" + "".join(f'<trkpt lat="{y}" lon="{x}"/>' for x, y in one) + "</trkseg>"
        for one in stretches
    )
    (tmp_path / "a.gpx").write_text(
        f'<gpx version="1.1" creator="a"><wpt lat="47" lon="14"/><trk>{track}</trk></gpx>'
    )
    assert_is(fields(tmp_path / "a.gpx"))
    assert_is(fields(SQUARE.exterior))
    with pytest.raises(UsageError, match="open lines"):
        fields(shapely.LineString(corners[:300]))


def test_a_zip_with_folders_notes_and_several_layers(tmp_path):
    def text(shape):
        return json.dumps(shapely.geometry.mapping(shape))

    members = {"a/gates.geojson": text(SQUARE.centroid), "a/info.json": "{}", "b.shp.xml": "<a/>"}
    members["a/2024/fields.geojson"] = text(SQUARE)
    assert_is(fields(zipped(tmp_path / "one.zip", members)))
    path = zipped(tmp_path / "two.zip", members | {"a\\2025\\fields.geojson": text(HOLED)})
    with pytest.raises(UsageError, match=r"a/2024/fields\.geojson, a/2025/fields\.geojson"):
        fields(path)
    assert_is(fields(path, layer="a/2025/fields.geojson"), HOLED)


@pytest.mark.parametrize("packing", ["flat", "folders", "zips"])
def test_a_file_per_field_is_the_farm(tmp_path, packing):
    members, farm = {}, table(["007", None, "x"])
    for number, (name, crs) in enumerate({"North": 4326, "Mill": 32633, "Süd": 3035}.items()):
        stem = "boundary" if packing != "flat" else name
        (tmp_path / name).mkdir()
        farm[number : number + 1].to_crs(crs).to_file(tmp_path / name / f"{stem}.shp")
        own = {file.name: file.read_bytes() for file in (tmp_path / name).iterdir()}
        if packing == "zips":
            own = {f"{name}.zip": zipped(tmp_path / "own.zip", own).read_bytes()}
        members |= {f"{name}/" * (packing == "folders") + key: own[key] for key in own}
    path = zipped(tmp_path / "farm.zip", members)
    found = {field.label: field for field in fields(path)}
    assert set(found) == {"North", "Mill", "Süd"}
    assert_is([found["North"]])
    assert_is([found["Mill"]], farm.geometry[1])
    assert set(labels(path)) == {"007", "Mill", "x"}
    assert labels(path, where="file = 'North'") == ["007"]


def test_unlike_layers_are_no_farm_and_a_zip_beside_its_content_is_no_second_one(tmp_path):
    table(["a", "b"]).to_file(tmp_path / "fields.geojson")
    zipped(tmp_path / "fields.zip", {"fields.geojson": (tmp_path / "fields.geojson").read_bytes()})
    zipped(tmp_path / "scene.zip", {"MTD.xml": "<a/>", "clouds.gml": "opengis.net/gml"})
    assert labels(tmp_path) == ["a", "b"]
    table(list("abcd"), depth=1)[2:].to_file(tmp_path / "lakes.geojson")
    with pytest.raises(UsageError, match="--layer"):
        labels(tmp_path)


@pytest.mark.parametrize("column", ["ID", "id", "Name", "visibility"])
@pytest.mark.parametrize("typed", [False, True])
def test_a_kmls_data_column_keeps_its_values_whatever_its_name(tmp_path, column, typed):
    ring = " ".join(f"{x},{y}" for x, y in SQUARE.exterior.coords)
    data = f'<Data name="{column}"><value>007</value></Data>'
    schema = f'<Schema name="s" id="s"><SimpleField name="{column}" type="int"/></Schema>'
    if typed:
        data = (
            f'<SchemaData schemaUrl="#s"><SimpleData name="{column}">007</SimpleData></SchemaData>'
        )
    (tmp_path / "a.kml").write_text(
        f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{schema * typed}<Placemark>'
        f"<name>Wiese</name><ExtendedData>{data}</ExtendedData><Polygon><outerBoundaryIs>"
        f"<LinearRing><coordinates>{ring}</coordinates></LinearRing></outerBoundaryIs></Polygon>"
        "</Placemark></Document></kml>"
    )
    assert [field.label for field in fields(tmp_path / "a.kml", id_field=column)] == ["007"]


def test_archives_past_the_limits_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1_000_000)
    monkeypatch.setattr(files, "MAX_MEMBERS", 3)
    with pytest.raises(UsageError, match="unpacks to over"):
        fields(zipped(tmp_path / "a.zip", {"a.geojson": " " * 2_000_000}))
    with pytest.raises(UsageError, match="over 3 files"):
        fields(zipped(tmp_path / "b.zip", dict.fromkeys("abcd", "")))
    inner = zipped(tmp_path / "c.zip", {"a.geojson": " " * 600_000}).read_bytes()
    monkeypatch.setattr(files, "MAX_MEMBERS", 30)
    monkeypatch.setattr(files, "MAX_DEPTH", 2)
    twice = zipped(tmp_path / "d.zip", {"a.zip": inner, "b.zip": inner})
    with pytest.raises(UsageError, match="unpacks to over"):
        fields(twice)
    with pytest.raises(UsageError, match="over 2 deep"):
        fields(zipped(tmp_path / "e.zip", {"d.zip": twice.read_bytes()}))
    table(["x" * 2_000_000]).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(UsageError, match="unpacks to over"):
        fields(tmp_path / "a.parquet")


def test_a_shapefile_that_states_no_encoding(tmp_path):
    ids, path = ["Pré", "Łąka"], tmp_path / "a.shp"
    for encoding in ("UTF-8", "cp1250"):
        table(ids).to_file(path, encoding=encoding)
        assert labels(path) == ids
        path.with_suffix(".cpg").unlink()
        assert labels(path, aoi_encoding=encoding) == ids and fields(path)
        if encoding == "UTF-8":
            assert labels(path) == ids
    with pytest.raises(UsageError, match="--aoi-encoding"):
        labels(path)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("crop = 'maize' AND ha > 9", ["7"]),
        ("parcel = '7'", ["7"]),
        ("\"CROP\" IS NULL or parcel LIKE '00%'", ["007", "x"]),
        ("crop = 'rye'", "matches no feature"),
        ("kind = 1", "no such column.*parcel, crop, ha"),
        ("1); DROP TABLE features; --", "--where"),
    ],
)
def test_where(where, expected):
    parcels = table(["007", "7", "x"], crop=["maize", "maize", None], ha=[2.5, 10, 11])
    if isinstance(expected, list):
        assert labels(parcels, where=where) == expected
    else:
        with pytest.raises(UsageError, match=expected):
            labels(parcels, where=where)


def test_polygons_grow_and_shrink_each_by_itself():
    plots = geopandas.GeoSeries(
        [shapely.box(500_000 + x, 5e6, 500_100 + x, 5_000_100) for x in (0, 100)], crs=32633
    )
    hectares = [100 * area_km2(fields(plots, buffer=metres)[0].shape) for metres in (10, -10)]
    assert hectares == pytest.approx([2.6 + np.pi / 100, 2 * 0.64], rel=0.005)
    with pytest.raises(UsageError, match="leaves nothing"):
        fields(plots, buffer=-60)


def test_no_name_is_taken_from_its_owner_and_all_scripts_survive():
    assert distinct_names(["north", "north", "north-2", "a/b", "a-b"]) == [
        "north",
        "north-3",
        "north-2",
        "a-b-2",
        "a-b",
    ]
    assert distinct_names(["खेत की", "खेत कि", "Йошкар", "ไร่"]) == ["खेत-की", "खेत-कि", "Йошкар", "ไร่"]
    assert sorted(["field-10", "Field-2", "field-1b"], key=natural_order) == [
        "field-1b",
        "Field-2",
        "field-10",
    ]


def test_odd_ids_break_no_file_and_sort_as_people_count(site, run, tmp_path):
    ids = ["field 10", "field 2", "x\uffff\ud800\x0b<"]
    aoi = write_geojson(tmp_path / "a.geojson", [lonlat(site.part(9, 9, 4, 4))] * 3, id=ids)
    result = run(aoi, id_field="id", scale=2, products="ndvi")
    assert [item.field for item in result.items] == ["field 2", "field 10", "x\uffff\ufffd <"]
    for path in [tmp_path / "out/s2superf.qgs", *(tmp_path / "out").rglob("*.vrt")]:
        assert len(ElementTree.parse(path).getroot())
    layer = geopandas.read_file(tmp_path / "out/s2superf-layers/fields.geojson")
    assert list(layer["field"]) == [item.field for item in result.items]
