"""The whole command on a static catalog's full extent: time by stage, and memory.

Run it from the repository's root as `python -m benchmarks.whole_command CATALOG CASE...`.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pystac
import rasterio
import shapely
from dask.system import CPU_COUNT

from s2superf.core.bands import FINE
from s2superf.core.geometry import LONLAT, projected
from s2superf.core.grid import Box
from s2superf.simulate.stac import write_catalog, write_scene
from s2superf.sources.stac.items import parse_scene


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


class Bench:
    CASES = ("whole", "dates", "bands", "fields", "growth")

    def __init__(self, catalog: Path, work: Path) -> None:
        self.catalog, self.work = catalog, work
        self.items = list(pystac.Catalog.from_file(catalog).get_items(recursive=True))
        self.scenes = [parse_scene(item) for item in self.items]
        self.epsg, self.box = (
            self.scenes[0].epsg,
            Box.around(tuple(self.scenes[0].grid.boundingbox)),
        )
        days = [scene.time.date() for scene in self.scenes]
        self.period = f"--start={min(days)}", f"--end={max(days)}"

    def area(self, box: Box) -> list[str]:
        return [f"--bbox={','.join(map(str, box.outline.bounds))}", f"--aoi-crs=EPSG:{self.epsg}"]

    def run(
        self,
        title: str,
        *options: str,
        catalog: Path | None = None,
        output: Path | None = None,
        km2: float = 0,
    ) -> None:
        """Prints a row. Memory is the sum of the proportional set sizes of all processes."""
        with (
            tempfile.TemporaryDirectory(dir=self.work) as fresh,
            tempfile.TemporaryFile() as answer,
        ):
            command = [
                sys.executable,
                "-m",
                "s2superf",
                "run",
                "--json",
                "--device=cpu",
                *self.period,
            ]
            command += [
                f"--catalog={catalog or self.catalog}",
                f"--output={output or fresh}",
                *options,
            ]
            command += [f"--cache={self.work}"]
            start, peak = time.perf_counter(), 0
            process = psutil.Popen(command, stdout=answer, stderr=subprocess.DEVNULL)
            while process.poll() is None:
                with contextlib.suppress(psutil.Error):
                    peak = max(
                        peak,
                        sum(
                            p.memory_full_info().pss
                            for p in [process, *process.children(recursive=True)]
                        ),
                    )
                    process.wait(0.5)
            seconds = time.perf_counter() - start
            answer.seek(0)
            result = json.load(answer)
        if result.get("exit_code", 0) not in (0, 4):
            sys.exit(result["error"])
        stages = ", ".join(
            f"{name} {value:.1f}" for name, value in result.get("seconds", {}).items()
        )
        rate = f"{seconds / km2:.2f}" if km2 else ""
        row(
            title, len(result.get("items", [])), f"{seconds:.1f}", rate, f"{peak / 1e9:.2f}", stages
        )

    def whole(self, *options: str, title: str = "Whole area") -> None:
        box = self.box.padded(-10)
        self.run(title, *self.area(box), *options, km2=np.prod(box.shape) / 1e4)

    def dates(self) -> None:
        self.whole("--date=all", title="Every clear date")

    def bands(self) -> None:
        self.whole("--bands=all", title="Ten bands")

    def fields(self) -> None:
        self.run("300 fields", *self.many_fields())

    def many_fields(self) -> list[str]:
        """The options for 300 fields of 2 to 7 ha."""
        rng, inner = np.random.default_rng(0), self.box.padded(-30).outline.bounds
        features = []
        for number in range(300):
            west, south = rng.uniform(inner[:2], inner[2:])
            shape = shapely.box(west, south, *(rng.uniform(140, 270, 2) + np.array([west, south])))
            shape = projected(shapely.affinity.rotate(shape, rng.uniform(0, 90)), self.epsg, LONLAT)
            geometry = shapely.geometry.mapping(shape.simplify(1e-7))
            features.append({"type": "Feature", "properties": {"id": number}, "geometry": geometry})
        path = self.work / "fields.geojson"
        path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        return [f"--aoi={path}", "--id-field=id"]

    def repeated(self, side: int) -> tuple[list[pystac.Item], Box]:
        """The scenes repeated to that size."""
        box, items = Box(0, 0, side, side).moved(*self.box[:2]), []
        for item, scene in zip(self.items, self.scenes, strict=True):
            rasters = {}
            for band in (*FINE, "scl"):
                with rasterio.open(item.assets[band].get_absolute_href()) as file:
                    size = side * file.height // self.box.shape[0]
                    rasters[band] = np.pad(file.read(1), (0, size), "wrap")[:size, :size]
            items.append(
                write_scene(
                    self.work / f"tiled-{side}", item.id, scene.time, rasters, box, self.epsg
                )
            )
            items[-1].properties |= item.properties
        return items, box

    def growth(self) -> None:
        items, box = self.repeated(1920)
        catalog = write_catalog(self.work / "tiled-1920", items)
        # With the same workers, which the smaller area would otherwise do without.
        for side in (600, 1898):
            area = Box(0, 0, side, side).moved(*box[:2])
            self.run(
                f"{side**2 / 1e4:.0f} km², tiled input",
                *self.area(area),
                f"--workers={CPU_COUNT}",
                catalog=catalog,
                km2=side**2 / 1e4,
            )


def main(kind: type[Bench] = Bench, description: str = __doc__) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("catalog", type=Path)
    parser.add_argument("cases", nargs="+", choices=kind.CASES)
    options = parser.parse_args()
    row("Case", "Results", "Seconds", "s/km²", "Peak memory, GB", "Seconds by stage")
    row(*["---"] * 6)
    with tempfile.TemporaryDirectory() as work:
        bench = kind(options.catalog.resolve(), Path(work))
        for case in options.cases:
            getattr(bench, case)()


if __name__ == "__main__":
    main()
