"""Job files, and the examples in pipelines/, docker/ and aoi_examples/."""

import datetime as dt
import json
import re
import shlex
import shutil

import pystac
import pytest
import yaml
from support import END, ROOT, cli, lonlat, parse_command, write_geojson

from s2superf.aoi.fields import load_fields
from s2superf.commands.jobfile import read_jobs
from s2superf.core.counts import to_counts
from s2superf.core.errors import UsageError
from s2superf.core.geometry import LONLAT, projected, utm_epsg
from s2superf.core.grid import Box
from s2superf.simulate.stac import write_catalog, write_scene


def job_file(folder, text, encoding="utf-8"):
    (folder / "jobs.yaml").write_text(text, encoding)
    return folder / "jobs.yaml"


def test_the_example_job_file_runs_on_a_rolling_window(site, scheduler, tmp_path):
    """Only the catalog differs: simulated scenes of the last weeks, under the example areas."""
    for name in ("pipelines", "aoi_examples"):
        shutil.copytree(ROOT / name, tmp_path / name)
    path, items = tmp_path / "pipelines/jobs.yaml", []
    for name, settings in read_jobs(path).items():
        shape = load_fields(settings)[0][0].shape
        epsg = utm_epsg(shape)
        box = Box(0, 0, 288, 336).moved(
            *Box.around(projected(shape, LONLAT, epsg).bounds).padded(90).snapped(2)[:2]
        )
        for weeks, date in enumerate((0, 1, 3), 1):
            bands = to_counts(site.series.frames[date]).repeat(3, 1).repeat(3, 2)
            time = dt.datetime.now(dt.UTC) - dt.timedelta(weeks=weeks)
            rasters = dict(zip(("red", "green", "blue", "nir"), bands, strict=True))
            rasters["rededge1"] = (bands[0] // 2 + bands[3] // 2)[::2, ::2]
            items.append(
                write_scene(tmp_path / "scenes", f"{name}-{weeks}", time, rasters, box, epsg)
            )
    local = f"catalog: {write_catalog(tmp_path, items)}\n  scheduler: {scheduler}"
    assert path.read_text().count("catalog: earth-search") == 1
    path.write_text(path.read_text().replace("catalog: earth-search", local))

    first, second = (cli("batch", path, "--json", "--log-format=json") for _ in range(2))
    assert first.returncode == second.returncode == 0, first.stderr
    assert {json.loads(line)["level"] for line in first.stderr.splitlines()} == {"info"}
    assert (
        len(list(pystac.Catalog.from_file(path.parent / "results/catalog.json").get_items())) == 7
    )
    assert [job["up_to_date"] for job in json.loads(second.stdout)["jobs"].values()] == [True, True]


def test_one_failed_job_stops_no_other(site, scheduler, tmp_path):
    write_geojson(tmp_path / "good.geojson", [lonlat(site.part(9, 9, 9, 9))])
    path = job_file(
        tmp_path,
        f"defaults: {{catalog: {site.catalog}, scheduler: '{scheduler}',"
        f" end: {END}, output: out}}\n"
        "jobs:\n- {name: sea, bbox: [1, 1, 1.01, 1.01]}\n- aoi: good.geojson\n",
    )
    assert cli("batch", path).returncode == 4
    jobs = json.loads((tmp_path / "out/last-run.json").read_text())["jobs"]
    assert (jobs["sea"]["exit_code"], jobs["good"]["exit_code"], len(jobs["good"]["items"])) == (
        3,
        0,
        1,
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_reach_the_settings_as_typed(tmp_path, encoding):
    (tmp_path / "fields").mkdir()
    write_geojson(tmp_path / "fields/a.geojson", [])
    text = (
        "defaults:\r\n  months: 2\r\n  aoi: fields\\a.geojson\r\n  end: 2025-08-31\r\njobs:\r\n"
        "- {name: 007, id-field: no, overwrite: yes, start: 2025/7/1}\r\n"
        "- {name: Prés, bands: [B5], date: }\r\n"
    )
    jobs = read_jobs(job_file(tmp_path, text, encoding))
    assert (jobs["007"].id_field, jobs["007"].overwrite, jobs["007"].period()[0]) == (
        "no",
        True,
        dt.date(2025, 7, 1),
    )
    assert (jobs["Prés"].months, jobs["Prés"].aoi_path) == (2, tmp_path / "fields/a.geojson")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "jobs:\n- {name: a, bbox: '1,1,2,2'}\n- {name: b, bbox: '1,1,2,2', scael: 3}",
            "job 'b': scael",
        ),
        ("defaults: {scale: 50}\njobs:\n- {name: a, bbox: '1,1,2,2'}", "job 'a': scale"),
        ("jobs:\n- {name: a, aoi: gone.geojson}", "job 'a': aoi"),
        ("jobs:\n- {name: a, bbox: '1,1,2,2'}\n- {name: A}", "job 2: name"),
        ("jobs:\n- name: a\n  scale: 2\n  scale: 3", "line 4 .* repeats scale"),
        ("version: 2\njobs: []", "version"),
        ("default: {}\njobs: []", "default: only"),
        ("jobs:\n\t- name: a", "line 2"),
        ("", "needs a list"),
    ],
)
def test_the_whole_file_is_validated_first(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read_jobs(job_file(tmp_path, text))


def commands_in(value):
    if isinstance(value, dict) and value.get("command", [""])[0] == "s2superf":
        yield value["command"][1:]
    for member in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    ):
        yield from commands_in(member)


@pytest.mark.parametrize(
    "name",
    [
        "pipelines/crontab",
        "pipelines/s2superf.service",
        "pipelines/slurm.sh",
        "pipelines/cronjob.yaml",
        "docker/compose.yaml",
    ],
)
def test_the_examples_commands_parse(name):
    text = (ROOT / name).read_text()
    if name.endswith(".yaml"):
        (words,) = commands_in(yaml.safe_load(text))
    else:
        (line,) = re.findall(r"^[^#].*s2superf ((?:run|batch) .*?)(?: 2>>.*)?$", text, re.MULTILINE)
        words = shlex.split(line)
    parse_command(words)


def test_the_example_areas_load_with_their_commands(monkeypatch):
    monkeypatch.chdir(ROOT)
    lines = re.findall(
        r"^    s2superf (.*)", (ROOT / "aoi_examples/README.md").read_text(), re.MULTILINE
    )
    assert [len(load_fields(parse_command(shlex.split(line)))[0]) for line in lines] == [1, 6, 1, 1]
