"""Advice through a season: patches that are followed, water, haze, attributes and zones."""

import datetime as dt
import json
import shutil

import geopandas
import numpy as np
import pytest
import shapely
from season import DAYS, HARVEST, HAZY, NAMES, table
from support import record

import s2superf
from s2superf.core.geometry import feature
from s2superf.farm.patches import follow
from s2superf.simulate.stac import EPSG


def layer(output, name, field):
    found = geopandas.read_file(output / "s2superf-layers/zones.gpkg", layer=name)
    return found[found.field == field].to_crs(EPSG)


def rows(output, field):
    return table(output).query("field == @field").set_index("date")


def test_a_patch_stays_while_it_is_faint_and_says_since_when(season):
    output = season.folder / "out"
    areas, patches = rows(output, NAMES[0]).patches_ha, layer(output, "patches", NAMES[0])
    assert areas.iloc[0] == 0 and areas[1:].between(0.35, 0.75).all()
    assert set(patches.since) == {DAYS[1]} and list(patches.dates_seen) == list(range(1, 8))
    points = geopandas.GeoSeries.from_xy(patches.lon, patches.lat, index=patches.index, crs=4326)
    assert (
        patches.contains(points.to_crs(EPSG)).all() and not patches.contains(patches.centroid).any()
    )
    spots = json.loads((output / "Vina-7_20250701/weak-spots.geojson").read_text())["features"]
    assert [spot["properties"]["plain"] for spot in spots] == [False]


def test_a_weekly_job_follows_it_too(season, tmp_path):
    for end in (DAYS[5], DAYS[6]):
        result = season.run(where="name = 'Viña 7'", date=None, end=end, output=tmp_path)
    (patch,) = layer(tmp_path, "patches", NAMES[0]).query("latest == 1").itertuples()
    assert (patch.since, patch.dates_seen) == (DAYS[5], 2) and record(result.items[0])[
        "patches"
    ] == 1


@pytest.mark.parametrize(
    ("spots", "seen"),
    [
        ("f f f", [0, 0, 0]),
        ("f P f", [1, 2, 3]),
        ("P - f", [1, 0, 2]),
        ("P - - f P", [1, 0, 0, 1, 2]),
        ("P huge", [1, 0]),
        ("P elsewhere", [1, 0]),
    ],
)
def test_which_spots_are_patches(spots, seen):
    def spot(kind):
        side, east = 3e-4 * (5 if kind == "huge" else 1), 0.01 * (kind == "elsewhere")
        return feature(shapely.box(east, 0, east + side, side), {"plain": kind == "P"})

    series = [
        (dt.date(2025, 6, 1 + 5 * n), [spot(kind)] * (kind != "-"))
        for n, kind in enumerate(spots.split())
    ]
    assert [sum(p["properties"]["dates_seen"] for p in own) for own in follow(series)] == seen


def test_dark_standing_water_is_a_patch_and_a_lake_is_not(season):
    output = season.folder / "out"
    assert list(rows(output, "Pond").patches_ha) == pytest.approx([0] * 7 + [0.27], abs=0.09)
    (patch,) = json.loads((output / "Pond_20250706/patches.geojson").read_text())["features"]
    assert patch["properties"]["water"] and patch["properties"]["dates_seen"] == 1
    zoned = layer(output, "zones", "Pond").query("latest == 1").area.sum()
    assert 4.7 < zoned / 1e4 < 5.76 - 0.49


def test_haze_is_flagged_and_makes_neither_growth_nor_a_dip(season):
    own = rows(season.folder / "out", "Pond")
    hazy, after = own.iloc[HAZY], own.iloc[HAZY + 1]
    assert list(own["flags"].dropna()) == [hazy["flags"]] == ["haze"] and hazy.ndvi_change < -0.04
    assert after.change_since == DAYS[HAZY - 1] and abs(after.ndvi_change) < 0.015
    assert abs(hazy.ndvi_smooth - after.ndvi_mean) < 0.015
    item = json.loads((season.folder / "out" / hazy["item"] / f"{hazy['item']}.json").read_text())
    lowered = item["properties"]["s2superf:ndvi_error"]["haze"]
    assert lowered == pytest.approx(after.ndvi_mean - hazy.ndvi_mean, abs=0.03)


def test_the_curve_keeps_a_harvest_and_a_field_is_compared_with_its_crop(season):
    output = season.folder / "out"
    own, others = rows(output, NAMES[2]), [rows(output, name).ndvi_mean for name in NAMES[:2]]
    assert own.ndvi_smooth.iloc[2] - own.ndvi_smooth.iloc[HARVEST] > 0.3
    assert own.ndvi_smooth.between(own.ndvi_mean.min(), own.ndvi_mean.max()).all()
    expected = (own.ndvi_mean - sum(others) / 2).dropna()
    assert np.allclose(own.ndvi_over_crop, expected, atol=1e-4)
    assert rows(output, "Pond").ndvi_over_crop.isna().all()


def test_attributes_reach_the_files_and_follow_the_boundaries(season, tmp_path):
    output = shutil.copytree(season.folder / "out", tmp_path / "out")
    assert set(table(output).client) == {"Ana", "'=Brown"}
    assert set(rows(output, NAMES[0]).aoi_date) == {"2025-04-07"}
    zones = geopandas.read_file(output / "s2superf-layers/zones.shp")
    assert set(zones[zones.field == "Pond"].client) == {"=Brown"}
    assert set(zones.observaci.dropna()) == {"é" * 127} and "b" in zones.to_numpy()
    try:
        season.write_fields(client=["Ana", "Carlos", "Ana", "Ana"])
        result = season.run(output=output, crop_field="CLIENT")
    finally:
        season.write_fields()
    assert result.tiles_solved == 0 and set(rows(output, NAMES[1]).client) == {"Carlos"}
    assert (
        record(result.items[0])["crop"] == record(result.items[0])["attributes"]["client"] == "Ana"
    )


def test_zones_can_go_by_another_index_and_by_several_dates(season, tmp_path):
    output = shutil.copytree(season.folder / "out", tmp_path / "out")
    assert list(rows(output, NAMES[1]).zones) == [2] * 4 + [1] * 4
    settings = {
        "output": output,
        "zone_index": "EVI",
        "zone_dates": "2025-06-01..2025-06-12,2025-07-07",
    }
    assert season.run(**settings).tiles_solved == 0 and season.run(**settings).up_to_date
    zones = layer(output, "zones", NAMES[1]).query("latest == 1")
    assert list(zones["index"]) == ["evi"] * 2 and list(zones.area / 1e4) == pytest.approx(
        [2.88] * 2, rel=0.1
    )
    assert zones.centroid.x.is_monotonic_increasing and (zones.value < zones.ndvi - 0.05).all()
    (first, _) = json.loads((output / "Vina-17_20250706/zones.geojson").read_text())["features"]
    assert first["properties"]["dates"].split() == [*DAYS[:3], DAYS[-1]]
    season.run(output=output)
    assert table(output).equals(table(season.folder / "out"))
    with pytest.raises(s2superf.UsageError, match="add --indices ndre"):
        season.run(zone_index="ndre")
