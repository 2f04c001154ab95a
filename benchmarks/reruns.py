"""What it costs to keep an output up: reruns, new zones, batches and logged outlines.

Run it from the repository's root as `python -m benchmarks.reruns CATALOG CASE...`.
"""

import json
import time
from pathlib import Path

import numpy as np
import shapely

import s2superf
from benchmarks.whole_command import Bench, main, row
from s2superf.core.geometry import LONLAT, collection, feature, projected, transformed
from s2superf.core.grid import Box


class RerunBench(Bench):
    CASES = ("again", "batch", "outline", "estimate")

    def again(self) -> None:
        options, output = self.many_fields(), self.work / "farm"
        self.run("300 fields", *options, output=output)
        self.run("The same again", *options, output=output)
        self.run("With other zones", *options, "--zones=2", output=output)

    def batch(self) -> None:
        """Jobs of 40 fields each in one output, when there is nothing new."""
        start, end = (option.partition("=")[2] for option in self.period)
        defaults = {"catalog": str(self.catalog), "start": start, "end": end, "scale": 2}
        defaults |= {"aoi": str(self.small_fields(40)), "id_field": "id", "products": "ndvi"}
        for count in (3, 30):
            jobs = [{"name": f"job{number}"} for number in range(count)]
            (path := self.work / "jobs.yaml").write_text(
                json.dumps({"defaults": defaults, "jobs": jobs})
            )
            s2superf.run_batch(path)
            started = time.perf_counter()
            s2superf.run_batch(path)
            row(f"{count} jobs again", 40 * count, f"{time.perf_counter() - started:.1f}")

    def outline(self) -> None:
        """A field of 20 ha, whose border was logged with 0.3 m of jitter."""
        for count in (200, 20_000, 1_999_000):
            turn = np.linspace(0, 2 * np.pi, count, endpoint=False)
            radius = np.random.default_rng(0).normal(250, 0.3, (count, 1))
            ring = self.box.outline.centroid.coords[0] + radius * np.c_[np.cos(turn), np.sin(turn)]
            shape = shapely.Polygon(transformed(ring, self.epsg, LONLAT))
            (path := self.work / "logged.geojson").write_bytes(collection([feature(shape, {})]))
            self.run(f"{count:,} points", f"--aoi={path}")

    def estimate(self) -> None:
        """What --dry-run says, beside what it takes."""
        start, end = (option.partition("=")[2] for option in self.period)
        for count in (20, 2000):
            path = self.small_fields(count)
            plan = s2superf.dry_run(path, id_field="id", catalog=self.catalog, start=start, end=end)
            self.run(
                f"{count} fields, said to take {plan.cpu_seconds} s",
                f"--aoi={path}",
                "--id-field=id",
            )

    def small_fields(self, count: int) -> Path:
        """Of a quarter of a hectare, side by side."""
        boxes = Box(0, 0, 250, 200).moved(*self.box.padded(-20)[:2]).split(5, 5)[:count]
        shapes = (projected(box.outline, self.epsg, LONLAT).simplify(1e-7) for box in boxes)
        path = self.work / f"{count}.geojson"
        path.write_bytes(collection([feature(one, {"id": n}) for n, one in enumerate(shapes)]))
        return path


if __name__ == "__main__":
    main(RerunBench, __doc__)
