"""The engine: a slow link, the client's own traffic, and the largest job that is allowed.

Run it from the repository's root as `python -m benchmarks.engine CATALOG CASE...`.
"""

import datetime as dt
import resource
import socket
import socketserver
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pystac
import rasterio
import shapely

import s2superf
from benchmarks.whole_command import Bench, main
from s2superf.core.errors import S2SuperFError
from s2superf.core.geometry import LONLAT, projected
from s2superf.core.grid import Box
from s2superf.core.sky import Sky
from s2superf.export.statistics import Statistics
from s2superf.masking.dates import Coverage
from s2superf.pipeline import calibrate, publish, read, solve, survey
from s2superf.pipeline.survey import TileSurvey
from s2superf.pipeline.writing import Written
from s2superf.simulate.stac import write_catalog
from s2superf.solve.calibration import Calibration
from s2superf.tiling.tiles import GRANULE

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import gateway, served
from support import dask_scheduler, dask_worker


def redated(item: pystac.Item, name: str, time: dt.datetime) -> pystac.Item:
    item = item.clone()
    item.make_asset_hrefs_absolute()
    item.id, item.datetime = name, time
    item.properties.pop("s2:datatake_id", None)
    return item


def cloud_share(scl: str) -> float:
    with rasterio.open(scl) as file:
        return float((file.read() >= 8).mean())


class Counting(socketserver.BaseRequestHandler):
    """Passes a connection on to `server.target`, and adds its bytes to `server.sizes`."""

    def handle(self) -> None:
        def pass_on(source: socket.socket, target: socket.socket) -> None:
            while piece := source.recv(1 << 16):
                self.server.sizes.append(len(piece))
                target.sendall(piece)
            target.shutdown(socket.SHUT_WR)

        with socket.create_connection(self.server.target) as onward:
            back = threading.Thread(target=pass_on, args=(onward, self.request), daemon=True)
            back.start()
            pass_on(self.request, onward)
            back.join()


class EngineBench(Bench):
    CASES = ("link", "traffic", "limit")

    def link(self) -> None:
        """10 ha with 30 dates, in files with 1024-pixel blocks, at 100 ms per request."""
        items, box = self.repeated(1024)
        clearest = min((i.assets["scl"].href for i in items), key=cloud_share)
        last, area = max(item.datetime for item in items), Box(340, 340, 372, 372).moved(*box[:2])
        items = [
            redated(items[n % len(items)], f"date-{n}", last - dt.timedelta(days=30 - n))
            for n in range(31)
        ]
        for item in items:  # or the bands of overcast dates would not be read
            item.assets["scl"].href = clearest
        options = self.area(area)
        self.run("From disk", *options, catalog=write_catalog(self.work / "near", items[:30]))
        with gateway(self.work) as server:
            server.latency = 0.1
            for title, count in (("Over the slow link", 30), ("With one new scene", 31)):
                catalog = write_catalog(self.work / "far", served(items[:count], server))
                self.run(title, *options, catalog=catalog, output=self.work / "linked")
                megabytes = sum(size for _, size, _ in server.served) / 1e6
                print(f"{len(server.served)} requests, {megabytes:.0f} MB", flush=True)
                server.served.clear()

    def traffic(self) -> None:
        """On a cluster: what the client sends and receives."""
        output, box = self.work / "clustered", self.box.padded(-10)
        with (
            dask_scheduler() as address,
            dask_worker(address, self.work),
            socketserver.ThreadingTCPServer(("127.0.0.1", 0), Counting) as proxy,
        ):
            proxy.target, proxy.sizes = ("127.0.0.1", int(address.rpartition(":")[2])), []
            proxy.daemon_threads = True
            threading.Thread(target=proxy.serve_forever, daemon=True).start()
            through = f"--scheduler=tcp://127.0.0.1:{proxy.server_address[1]}"
            self.run("On a cluster", *self.area(box), through, output=output)
            proxy.shutdown()
        sent, size = sum(proxy.sizes), sum(path.stat().st_size for path in output.rglob("*"))
        print(f"Through dask: {sent / 1e6:.2f} MB, {sent / size:.2%} of the output")

    def limit(self) -> None:
        """Nearly 60,000 km² on nine granules with 36 dates, with tasks that do no work."""
        items, first = [], self.scenes[0].time
        for place, corner in enumerate(Box(0, 0, 30_000, 30_000).split(10_000, 10_000)):
            box = Box(0, 0, GRANULE, GRANULE).moved(*corner[:2]).moved(*self.box[:2])
            for day in range(36):
                item = redated(self.items[0], f"{place}-{day}", first + dt.timedelta(days=day))
                item.geometry = shapely.geometry.mapping(projected(box.outline, self.epsg, LONLAT))
                transform = list(box.geobox(self.epsg).transform)[:6]
                item.assets["red"].extra_fields |= {
                    "proj:shape": list(box.shape),
                    "proj:transform": transform,
                }
                items.append(item)

        def nothing(order, work):
            return None

        def all_clear(order, work):
            def surveyed(tile):
                classes = np.zeros((len(tile.times), len(Sky)), int)
                classes[:, Sky.GROUND] = tile.extent.core.area
                coverage = Coverage(tile.extent.core.area, classes)
                return TileSurvey(
                    dict.fromkeys(tile.shapes, coverage),
                    classes[:, Sky.GROUND],
                    (),
                    np.full((len(classes), 4, 3), 0.2),
                    np.full((4, 200), 0.2, np.float16),
                )

            return list(map(surveyed, order.tiles))

        def unwritten(steps, work):
            return [
                S2SuperFError("the end") if step.finishing else Written(Statistics(step.draft))
                for step in steps
            ]

        read.read_block = solve.solve_tiles = nothing
        survey.survey_tiles, publish.perform_steps = all_clear, unwritten
        calibrate.calibrate_site = lambda order, work: Calibration()
        area = Box(0, 0, 24_450, 24_450).moved(*self.box[:2]).moved(2000, 2000)
        settings = {"bbox": area.outline.bounds, "aoi_crs": f"EPSG:{self.epsg}", "device": "cpu"}
        settings |= {"catalog": write_catalog(self.work / "many", items), "start": first}
        settings |= {"end": first + dt.timedelta(days=36), "output": self.work / "none"}
        started, workers, done = time.perf_counter(), [0], threading.Event()

        def watch() -> None:
            while not done.wait(2):
                own = psutil.Process().children(recursive=True)
                workers.append(sum(p.memory_full_info().pss for p in own if p.is_running()))

        threading.Thread(target=watch, daemon=True).start()
        try:
            s2superf.superresolve(**settings, progress=sys.stderr)
        except S2SuperFError as error:
            if str(error) != "the end":
                raise
        done.set()
        own = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{area.area / 1e4:,.0f} km²: {time.perf_counter() - started:.0f} s", end=", ")
        print(
            f"{own:.2f} GB in the client and scheduler, {max(workers) / 1e9:.2f} GB in the workers"
        )


if __name__ == "__main__":
    main(EngineBench, __doc__)
