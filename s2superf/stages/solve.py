"""Calibrate each site, and solve the tiles of the results that are wanted."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from s2superf.export.stitch import Mosaic, SolvedTile, layer_file
from s2superf.solve.calibration import Calibration
from s2superf.solve.decoder.weights import weights_name
from s2superf.stages.names import Names
from s2superf.stages.session import Session
from s2superf.stages.survey import Survey
from s2superf.tasks.bursts import stamps
from s2superf.tasks.orders import Making, Shown, SolveOrder, TileOrder
from s2superf.tasks.solve import calibrate_site, solve_tiles
from s2superf.tiling.layout import GAUGE, MOST_GAUGES, Plan, Tile

Calibrations = dict[tuple[int, ...], Calibration]  # by site


@dataclass(frozen=True)
class Solved:
    plan: Plan
    scale: int
    layers: dict[Tile, dict[int, str]]  # their names, by overpass
    solved: int  # tiles; the others were there already

    def mosaic(self, field: int, overpass: int) -> Mosaic:
        plan = self.plan
        return Mosaic(
            [SolvedTile(t.epsg, t.extent, self.layers[t][overpass]) for t in plan.tiles_of[field]],
            {epsg: plan.zones.coverage[epsg] for epsg in plan.parts[field]},
            self.scale,
            stamps(plan.overpasses[index].time for index in plan.scenes_of[field]),
        )


def calibrate_sites(
    session: Session, names: Names, survey: Survey, fields: Iterable[int]
) -> Calibrations:
    gauges: dict[tuple[int, ...], list[Tile]] = {
        tile.site: [] for index in set(fields) for tile in session.plan.tiles_of[index]
    }
    for tile in survey.land:
        gauges.get(tile.site, []).append(tile)
    sites = sorted(gauges)
    orders = [list(map(names.burst, _most_telling(gauges[s], survey, session.plan))) for s in sites]
    answers = session.engine.map(calibrate_site, orders, "solving")
    if session.plan.resampled:
        return {sites[position]: found.of_resampled_scenes() for position, found in answers}
    return {sites[position]: calibration for position, calibration in answers}


def _most_telling(gauges: list[Tile], survey: Survey, plan: Plan) -> list[Tile]:
    """For each orbit, those with the most clear land."""
    land: dict[int, dict[Tile, int]] = defaultdict(lambda: defaultdict(int))
    for tile in gauges:
        for index, pixels in zip(tile.series.overpasses, survey.land[tile].tolist(), strict=True):
            land[plan.overpasses[index].orbit][tile] += pixels
    chosen: set[Tile] = set()
    for own in land.values():
        # An orbit makes do with the tiles that another has chosen, if they are half as good.
        ranked = sorted(own, key=lambda tile: -own[tile] * (1 + (tile in chosen)))
        areas = np.cumsum([tile.extent.core.area for tile in ranked])
        chosen.update(ranked[: 1 + np.searchsorted(areas, MOST_GAUGES * GAUGE**2)])
    return [tile for tile in gauges if tile in chosen]


def solve_results(
    session: Session,
    names: Names,
    wanted: Iterable[tuple[int, int]],
    making: Making,
    calibrations: Calibrations,
) -> Solved:
    """`wanted` has pairs of a field and an overpass."""
    plan, overpasses = session.plan, defaultdict(set)
    for field, overpass in wanted:
        for tile in plan.tiles_of[field]:
            overpasses[tile].add(overpass)
    files = ["reflectance", "origin"] + ["uncertainty"] * making.uncertainty
    layers, missing = {}, {}
    for tile in filter(overpasses.__contains__, plan.tiles):
        # The fit takes in every date that is shown, so each one's pixels depend on them all.
        times = {index: plan.overpasses[index].time for index in sorted(overpasses[tile])}
        deciding = making, weights_name(), calibrations[tile.site], list(times.values())
        layers[tile] = {index: names.layers(tile, *deciding, time) for index, time in times.items()}
        if not all(
            layer_file(n, f) in session.stored for n in layers[tile].values() for f in files
        ):
            shown = [Shown(times[n], plan.overpasses[n].orbit, layers[tile][n]) for n in times]
            missing[tile] = TileOrder(names.burst(tile), tile.extent.kept, shown)
    orders = [
        SolveOrder(
            [missing[t] for t in batch], making, calibrations[batch[0].site], session.engine.device
        )
        for batch in session.batches(list(missing), "solving")
    ]
    for _ in session.run("Solving", solve_tiles, orders, "solving"):
        pass
    return Solved(plan, making.scale, layers, len(missing))
