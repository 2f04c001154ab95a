"""How well a GPU is fed, with a stand-in that sleeps. This measures no GPU.

Run it from the repository's root as `python -m benchmarks.feeding CATALOG`.
"""

import argparse
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import pytest

import s2superf
from benchmarks.whole_command import Bench, row
from s2superf.core.geometry import LONLAT, projected
from s2superf.simulate.stac import write_catalog

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from stand_ins import entries, pretend_gpu, sleeping
from support import write_geojson

SIDE, FIELD = 1920, 480  # pixels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalog", type=Path)
    parser.add_argument("--rate", type=float, default=5, help="the stand-in's km² per second")
    options = parser.parse_args()
    row("Case", "Seconds", "The stand-in's", "The other tasks'", "Of those, while it solved")
    row(*["---"] * 5)
    with tempfile.TemporaryDirectory() as folder:
        bench, work = Bench(options.catalog.resolve(), Path(folder)), Path(folder)
        items, box = bench.repeated(SIDE)
        catalog = write_catalog(work / f"tiled-{SIDE}", items)
        days = [item.datetime.date() for item in items]
        for side in (SIDE, FIELD):
            boxes = [part.padded(-10) for part in box.split(side, side)]
            shapes = [projected(part.outline, bench.epsg, LONLAT) for part in boxes]
            aoi = write_geojson(work / f"{side}.geojson", shapes, id=range(len(shapes)))
            settings = {"catalog": catalog, "start": min(days), "end": max(days), "id_field": "id"}
            diary, start = work / f"{side}.diary", time.perf_counter()
            with pytest.MonkeyPatch.context() as patch:
                pretend_gpu(patch, diary, partial(sleeping, options.rate))
                s2superf.superresolve(aoi, output=work / str(side), workers=1, **settings)
            seconds, spans = time.perf_counter() - start, {True: [], False: []}
            for stage, _, first, last in entries(diary):
                spans[stage == "solve"].append((first, last))
            both = sum(
                max(0, min(b, d) - max(a, c)) for a, b in spans[True] for c, d in spans[False]
            )
            busy = (sum(last - first for first, last in own) for own in spans.values())
            title = f"{sum(part.area for part in boxes) / 1e4:.0f} km² in {len(boxes)} result(s)"
            row(title, *(f"{spent:.0f}" for spent in (seconds, *busy, both)))


if __name__ == "__main__":
    main()
