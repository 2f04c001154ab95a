"""The manual's examples, run on the simulated site instead of a public catalog."""

import ast
import functools
import graphlib
import re
import shlex

import geopandas
import pytest
import rasterio
from pystac.extensions.projection import ProjectionExtension
from support import END, ROOT, arguments, lonlat, write_geojson

import s2superf
from s2superf.cli import commands
from s2superf.simulate.stac import EPSG

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands_of(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    pattern = "s2superf (run|evaluate|batch|export|change)"
    return [shlex.split(line)[1:] for line in lines if re.match(pattern, line)]


@pytest.fixture
def workspace(site, tmp_path, monkeypatch):
    write_geojson(tmp_path / "field.geojson", [lonlat(site.part(30, 30, 20, 24))])
    write_geojson(tmp_path / "mast.geojson", [lonlat(site.box).centroid])
    plots = [lonlat(site.part(20 + 12 * n, 20, 10, 14)) for n in range(2)]
    columns = {"name": ["a", "b"], "client": ["Baker", "Novak"], "crop": ["wheat"] * 2}
    geopandas.GeoDataFrame(columns, geometry=plots, crs=4326).to_file(tmp_path / "farm.gpkg")
    write_geojson(tmp_path / "town.geojson", [lonlat(site.part(30, 30, 20, 24))])
    place = f"EPSG:{EPSG}", site.box.geobox(EPSG, 4).transform
    rasterio.open(tmp_path / "ortho.tif", "w", "GTiff", 8, 8, 1, *place, "uint8").close()
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", list(filter(commands_of, PAGES)), ids=lambda page: page.name)
def test_commands(page, workspace, site, capsys):
    """In their order, since a recipe builds on its earlier steps."""
    local = {"catalog": site.catalog, "end": END}
    for words in commands_of(page):
        if words[0] == "batch":
            (text,) = blocks(page, "yaml")
            extra = "".join(f"  {key}: {value}\n" for key, value in local.items())
            (workspace / "jobs.yaml").write_text(text.replace("defaults:\n", f"defaults:\n{extra}"))
        elif words[0] in ("run", "evaluate"):
            words = [words[0], *arguments(**local), *words[1:]]
        with pytest.raises(SystemExit) as ended:
            commands(words, standalone_mode=False)
        assert ended.value.code == 0, capsys.readouterr().err
    assert list(workspace.glob("*/report.html"))


def test_python(workspace, site, scheduler, monkeypatch):
    local = functools.partial(s2superf.superresolve, catalog=site.catalog, scheduler=scheduler)
    monkeypatch.setattr(s2superf, "superresolve", local)
    names = {
        "items": [item.clone() for item in site.items],
        "bbox": lonlat(site.box.padded(-20)).bounds,
    }
    for item in names["items"]:
        ProjectionExtension.add_to(item)
    for block in blocks(ROOT / "docs/python.md", "python"):
        exec(block, names)
    assert (workspace / "ndvi.tif").exists() and names["sharp"].notnull().all()


def test_the_reference_lists_every_option():
    listed = re.findall(
        r"^\| `(--[\w-]+)` \|", (ROOT / "docs/commands.md").read_text(), re.MULTILINE
    )
    options = (commands.commands[name].params for name in ("run", "export", "change"))
    assert set(listed) == {option.opts[0] for own in options for option in own}


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / target).exists()
            assert (
                not anchor
                or f"# {anchor.replace('-', ' ')}\n" in (page.parent / target).read_text().lower()
            )


def test_imports_run_one_way():
    """Between packages as the manual lists them, and without a cycle between modules."""
    packages = (ROOT / "docs/architecture.md").read_text().partition("## A run")[0]
    rows = re.findall(r"^\| (`.*?) \|", packages, re.MULTILINE)
    level = {name: number for number, row in enumerate(rows) for name in re.findall(r"\w+", row)}
    modules = {}
    for path in (ROOT / "s2superf").rglob("[!_]*.py"):
        name = path.relative_to(ROOT).with_suffix("").parts
        imports = (
            n.module for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.ImportFrom)
        )
        modules[name] = {tuple(m.split(".")) for m in imports if m.startswith("s2superf.")}
        assert all(level[used[1]] <= level[name[1]] for used in modules[name]), path
    graphlib.TopologicalSorter(modules).prepare()
