"""The whole command on a static catalog's full extent: time by stage, memory and network use.

Run it from the repository's root as `python -m benchmarks.whole_command CATALOG CASE...`.
"""

import argparse
import contextlib
import datetime as dt
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pystac
import rasterio
import shapely

from s2superf.aoi.geometry import LONLAT, projected
from s2superf.bands import FINE
from s2superf.burst.stack import cut_piece, stack_pieces
from s2superf.catalog.pixels import read_window
from s2superf.catalog.scenes import group_overpasses, parse_scene
from s2superf.grid import Box
from s2superf.mosaic.tiles import tile_extents
from s2superf.simulate.stac import write_catalog, write_scene

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import gateway, served


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


class Bench:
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

    def run(self, title: str, *options: str, catalog: Path | None = None, km2: float = 0) -> None:
        """Prints a row. Memory is the sum of the proportional set sizes of all processes."""
        with (
            tempfile.TemporaryDirectory(dir=self.work) as output,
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
            command += [f"--catalog={catalog or self.catalog}", f"--output={output}", *options]
            start, peak = time.perf_counter(), 0
            process = psutil.Popen(command, stdout=answer, stderr=subprocess.DEVNULL)
            while process.poll() is None:
                with contextlib.suppress(psutil.Error):
                    peak = max(
                        peak, sum(p.memory_full_info().pss for p in [process, *process.children()])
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
        """300 fields of 2 to 7 ha."""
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
        self.run("300 fields", f"--aoi={path}", "--id-field=id")

    def repeated(self, side: int) -> tuple[list[pystac.Item], Box]:
        """The scenes repeated to that size."""
        box, items = Box(0, 0, side, side).moved(*self.box[:2]), []
        for item, scene in zip(self.items, self.scenes, strict=True):
            rasters = {}
            for band in (*FINE, "scl"):
                with rasterio.open(scene.assets[band].href) as file:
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
        for side in (600, 1898):
            area = Box(0, 0, side, side).moved(box.top + 10, box.left + 10)
            self.run(
                f"{side**2 / 1e4:.0f} km², tiled input",
                *self.area(area),
                catalog=catalog,
                km2=side**2 / 1e4,
            )

    def network(self) -> None:
        """An area on the corner of four source blocks, over HTTP."""
        items, box = self.repeated(2048)
        with gateway(self.work) as server:
            catalog = write_catalog(self.work / "remote", served(items, server))
            area = Box(874, 874, 1174, 1174).moved(*box[:2])
            self.run("9 km² over HTTP", *self.area(area), catalog=catalog, km2=9)
        needed = 0
        for path in {path for path, _ in server.served}:
            with rasterio.open(path) as file:
                needed += sum(file.block_size(1, *index) for index, _ in file.block_windows(1))
        sent = sum(size for _, size in server.served)
        print(f"{len(server.served)} requests, {sent / 1e6:.0f} MB", end=", ")
        print(f"{sent / needed:.2f} times the blocks that the area touches")

    def planning(self) -> None:
        """A whole granule with 36 dates, from metadata."""
        box, items = Box(0, 0, 10980, 10980).moved(*self.box[:2]), []
        first = self.scenes[0].time
        for number in range(36):
            item = self.items[0].clone()
            item.make_asset_hrefs_absolute()
            item.id, item.datetime = f"copy-{number}", first + dt.timedelta(days=number)
            item.properties.pop("s2:datatake_id", None)
            item.geometry = shapely.geometry.mapping(projected(box.outline, self.epsg, LONLAT))
            item.assets["red"].extra_fields["proj:shape"] = list(box.shape)
            items.append(item)
        self.run(
            "Planning a granule (--dry-run)",
            "--dry-run",
            *self.area(box),
            catalog=write_catalog(self.work / "granule", items),
        )

    def split(self) -> None:
        """Processor seconds of each stage in turn, in this process, without dask."""
        import odc.stac  # noqa: F401

        from s2superf.mosaic import layers  # noqa: F401
        from s2superf.mosaic.tasks import Order, solve_tiles

        spent: Counter[str] = Counter()

        def timed(stage, task, *arguments):
            start = time.process_time()
            result = task(*arguments)
            spent[stage] += time.process_time() - start
            return result

        overpasses = group_overpasses(
            [replace(s, mask="scl" if "scl" in s.assets else "none") for s in self.scenes]
        )
        times, orbits = zip(*((o.time, o.orbit) for o in overpasses), strict=True)
        box = self.box.snapped(8, self.box[:2])
        chunk = timed(
            "reading",
            read_window,
            box.geobox(self.epsg),
            dict(enumerate(o.scenes for o in overpasses)),
            FINE,
            False,
        )
        for extent in tile_extents(self.box.padded(-10), 160, 96):
            piece = timed(
                "masking", cut_piece, chunk, box, self.box, extent.context, {n: n for n in chunk}
            )
            burst = timed(
                "masking",
                stack_pieces,
                [piece],
                extent.context,
                extent.window,
                times,
                orbits,
                4,
                True,
                {},
            )
            shown = [int(burst.ground.sum((1, 2)).argmax())]
            timed(
                "solving",
                solve_tiles,
                [burst],
                [extent.kept],
                [shown],
                Order(5, "fast", 0, FINE, True, True, False),
                "cpu",
            )
        print(
            f"| Processor seconds | | | | | {', '.join(f'{k} {v:.1f}' for k, v in spent.items())} |"
        )


CASES = ("whole", "split", "dates", "bands", "fields", "growth", "network", "planning")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalog", type=Path)
    parser.add_argument("cases", nargs="+", choices=CASES)
    options = parser.parse_args()
    row("Case", "Results", "Seconds", "s/km²", "Peak memory, GB", "Seconds by stage")
    row(*["---"] * 6)
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(options.catalog.resolve(), Path(work))
        for case in options.cases:
            getattr(bench, case)()


if __name__ == "__main__":
    main()
