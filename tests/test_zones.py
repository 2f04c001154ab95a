"""Zones and weak patches, through the whole pipeline, on simulated fields whose truth is known."""

from pathlib import Path

import geopandas
import numpy as np
import pytest
import shapely
from support import END, lonlat, record, write_geojson

import s2superf
from s2superf.core.grid import Box
from s2superf.simulate.ground import CROP, ROAD, SOIL, mottle
from s2superf.simulate.series import simulate_series
from s2superf.simulate.stac import EPSG, series_box, write_catalog, write_scenes

SIDE, COLUMNS = 20, 6  # of the fields, in 10 m pixels; the first 24 are uniform
UNIFORM, PATCHED, HALVED, THIRDS = range(24), range(24, 28), 28, 29
RADIUS = (1000 / np.pi) ** 0.5  # metres, of 0.1 ha


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    """Crops from thin to full, between tracks, with a real crop's fine texture."""
    rng, folder, side = np.random.default_rng(4), tmp_path_factory.mktemp("farm"), 5 * SIDE
    cover, (row, column) = np.zeros((5, COLUMNS, side, side)), np.indices((side, side))
    for number, own in enumerate(cover.reshape(-1, side, side)):
        own += rng.uniform(0.15, 0.95) if number in UNIFORM else rng.uniform(0.7, 0.9)
        own *= 1 - 0.4 * (number in PATCHED) * (2 * np.hypot(row - 39.5, column - 59.5) < RADIUS)
        own *= 1 - 0.4 * (number == HALVED) * (column < side / 2)
        own *= 1 - 0.3 * (number == THIRDS) * (3 * row // side)
    cover = np.block([list(own) for own in cover])
    cover += 0.02 * mottle(rng, cover.shape, 1.5)
    ground = np.multiply.outer(CROP, cover) + np.multiply.outer(SOIL, 1 - cover)
    ground[:, (np.indices(cover.shape) % side < 2).any(0)] = np.array(ROAD)[:, None]
    series = simulate_series([ground * (1 + 0.04 * mottle(rng, cover.shape, 2))] * 5, seed=2)
    boxes = Box(*series_box(series)).split(SIDE, SIDE)
    aoi = write_geojson(folder / "a.geojson", list(map(lonlat, boxes)), id=list(range(30)))
    catalog = write_catalog(folder, write_scenes(folder / "in", series))
    return boxes, s2superf.superresolve(
        aoi, id_field="id", catalog=catalog, end=END, output=folder / "out"
    )


def layer(result, file, **which):
    return geopandas.read_file(Path(result.output, "s2superf-layers", file), **which).to_crs(EPSG)


def test_a_uniform_field_gets_one_zone_and_no_patch(farm):
    _, result = farm
    assert [
        (record(result.items[n])["zones"], record(result.items[n])["patches"]) for n in UNIFORM
    ] == [(1, 0)] * 24


def test_a_tenth_of_a_hectare_is_found_where_it_is(farm):
    boxes, result = farm
    patches = layer(result, "zones.gpkg", layer="patches")
    for number in PATCHED:
        (shape,) = patches[patches.field == str(number)].geometry
        west, _, _, north = boxes[number].outline.bounds
        planted = shapely.Point(west + 120, north - 80).buffer(RADIUS)
        assert (shape & planted).area > 0.6 * (shape | planted).area
        assert record(result.items[number])["patches_ha"] == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize("file", ["zones.gpkg", "zones.shp"])
def test_zones_are_clean_and_follow_the_crop(farm, file):
    boxes, result = farm
    zones = layer(result, file, layer="zones")
    assert zones.is_valid.all() and zones.explode().area.min() > 2000
    assert zones.count_coordinates().max() < 60
    for number, count in ((HALVED, 2), (THIRDS, 3)):
        own, whole = zones[zones.field == str(number)], boxes[number].outline
        assert list(own.zone) == list(range(1, count + 1)) and own.ndvi.is_monotonic_increasing
        assert (own.union_all() ^ whole).area < 0.002 * whole.area
        assert own.area.sum() == pytest.approx(whole.area, rel=0.002)
        assert list(own.area_ha) == pytest.approx([whole.area / count / 1e4] * count, rel=0.15)
    weakest = zones[(zones.field == str(HALVED)) & (zones.zone == 1)]
    assert weakest.centroid.x.item() < boxes[HALVED].outline.centroid.x - 40


def test_the_margin_and_the_smallest_area_are_the_users(farm, tmp_path):
    boxes, result = farm
    settings = {"catalog": Path(result.output).with_name("catalog.json"), "end": END, "scale": 2}
    aoi = lonlat(boxes[THIRDS])
    found = s2superf.superresolve(
        aoi, zone_margin=30, zone_min_ha=1.9, **settings, output=tmp_path / "a"
    )
    areas = layer(found, "zones.shp").area
    assert areas.min() > 19_000 and areas.sum() == pytest.approx(200**2, rel=0.01)
    (item,) = s2superf.superresolve(
        aoi, zones=0, overwrite=True, **settings, output=found.output
    ).items
    assert record(item)["zones"] is None and layer(found, "zones.shp").empty
    assert not Path(found.output, item.id, "zones.geojson").exists()


def test_a_strip_that_is_narrower_than_its_margins_has_a_zone(farm, tmp_path):
    boxes, result = farm
    strip = boxes[0]._replace(bottom=boxes[0].top + 2).moved(5, 0)
    settings = {"catalog": Path(result.output).with_name("catalog.json"), "end": END}
    found = s2superf.superresolve(lonlat(strip), **settings, output=tmp_path)
    assert layer(found, "zones.shp").area.sum() == pytest.approx(4000, rel=0.01)
