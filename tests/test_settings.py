import datetime as dt
import logging
import subprocess
import sys

import pytest
from support import cli

from s2superf.console import console
from s2superf.core.errors import UsageError, redacted, warn_of_each
from s2superf.core.settings import Settings


def settings(**values):
    return Settings.of(aoi="field.geojson", **values)


def test_defaults():
    chosen = settings()
    assert (chosen.catalog, chosen.scale, chosen.method) == ("earth-search", 5, "fast")
    assert chosen.period()[1] == dt.datetime.now(dt.UTC).date()
    assert settings(end="2025-5-31").period() == (dt.date(2025, 2, 28), dt.date(2025, 5, 31))


def test_bands_come_by_either_name_after_the_first_four():
    assert settings(bands="B12, b8a,red,B5").bands == (
        "red",
        "green",
        "blue",
        "nir",
        "swir22",
        "nir08",
        "rededge1",
    )
    assert len(settings(bands="all").bands) == 10


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"scale": "2.5"}, "scale"),
        ({"scale": 9}, "scale"),
        ({"end": "01/02/2025"}, "year-month-day"),
        ({"end": "2025-02-30"}, "end: day is out of range"),
        (
            {"end": "2025-08-31", "date": "2025-01-01"},
            "outside the period 2025-05-31 to 2025-08-31",
        ),
        ({"start": "2025-01-01", "months": 2}, "not both"),
        ({"start": "2025-03-01", "end": "2025-02-01"}, "after"),
        ({"start": "2015-01-01"}, "longer than 36 months"),
        ({"steps": 10}, "--method field and paper"),
        ({"seed": 1}, "--seed applies only"),
        ({"blur": "0.5,0.5"}, "one each for red"),
        ({"blur": 5}, "10 m pixels"),
        ({"bands": "B10"}, "B10"),
        ({"products": "evi"}, "choose among"),
        ({"monts": 3}, "monts: there is no such setting"),
        ({"bbox": "1,2,3,4"}, "either"),
    ],
)
def test_bad_settings_are_named(values, message):
    with pytest.raises(UsageError, match=message):
        settings(**values)


def test_secrets_leave_urls():
    text = "GET https://me:word@host/a.tif?sig=abc&se=1 failed. Why?"
    assert redacted(text) == "GET https://host/a.tif failed. Why?"


def test_importing_and_help_load_nothing_heavy():
    code = "import sys, s2superf.cli; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    ).stdout.split()
    assert "click" in loaded and not {"torch", "numpy", "rasterio", "dask"} & set(loaded)
    assert "--tile-size" in cli("run", "--help").stdout


def test_the_solver_needs_only_torch_numpy_and_scipy():
    blocked = "rasterio", "dask", "pydantic", "shapely", "pystac", "xarray", "click", "odc"
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({blocked}));"
        "import s2superf.solve.render, s2superf.solve.evidence, s2superf.simulate.series"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2025/7/6; 20250701", ("2025-07-01", "2025-07-06")),
        ("2025-07-01 .. 2025-07-06", ("2025-07-01..2025-07-06",)),
        ("2025-07-06 12:30+02:00", ("2025-07-06T10:30:00",)),
        ([dt.date(2025, 7, 6), "2025-07-08T00:00:00Z"], ("2025-07-06", "2025-07-08")),
        ("06/07/2025", "year-month-day"),
        ("2025-07-06..2025-07-01", "ends before it starts"),
        ("2025-08-01..2025-08-09", "among --exclude-dates"),
    ],
)
def test_excluded_dates_as_typed(typed, meant):
    given = {"bbox": "9,50,9.1,50.1", "end": "2025-08-31", "date": "2025-08-05"}
    if isinstance(meant, str):
        with pytest.raises(UsageError, match=meant):
            Settings.of(**given, exclude_dates=typed)
    else:
        assert Settings.of(**given, exclude_dates=typed).exclude_dates == meant


def test_a_repeated_warning_is_printed_once_with_its_count(capsys):
    log = logging.getLogger("s2superf.test")
    with pytest.raises(SystemExit), console() as out:
        for _ in range(3):
            log.warning("A worker stopped; starting another")
        warn_of_each(log, dict.fromkeys("abcdefg", "too cloudy") | {"h": "broken"}, "{} failed: {}")
        out.finish([], None)
    assert capsys.readouterr().err.splitlines() == [
        "Warning: A worker stopped; starting another",
        "Warning: a, b, c, d, e and 2 more failed: too cloudy",
        "Warning: h failed: broken",
        'Warning: "A worker stopped; starting..." came 3 times',
    ]
