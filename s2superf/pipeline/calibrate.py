"""Stage 4: find each site's noise and detector lattices, on its most telling tiles."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from s2superf.masking.stack import Burst
from s2superf.pipeline.session import Session
from s2superf.pipeline.survey import Survey
from s2superf.solve.calibration import Calibration
from s2superf.store.work import Work
from s2superf.tiling.layout import GAUGE, MOST_GAUGES, Plan, Tile

Calibrations = dict[tuple[int, ...], Calibration]  # by site


def calibrate_sites(session: Session, survey: Survey, fields: Iterable[int]) -> Calibrations:
    plan = session.plan
    gauges: dict[tuple[int, ...], list[Tile]] = {
        tile.site: [] for index in set(fields) for tile in plan.tiles_of[index]
    }
    for tile in survey.tiles:
        if tile.gauge and tile.site in gauges:
            gauges[tile.site].append(tile)
    sites = sorted(gauges)
    orders = [list(map(survey.names.burst, _most_telling(gauges[s], survey, plan))) for s in sites]
    return {
        sites[position]: found.of_resampled_scenes() if plan.resampled else found
        for position, found in session.engine.map(calibrate_site, orders, "solving")
    }


def _most_telling(gauges: list[Tile], survey: Survey, plan: Plan) -> list[Tile]:
    """For each orbit, those with the most clear land."""
    land: dict[int, dict[Tile, int]] = defaultdict(lambda: defaultdict(int))
    for tile in gauges:
        for index, pixels in zip(
            tile.supply.overpasses, survey.tiles[tile].land.tolist(), strict=True
        ):
            land[plan.overpasses[index].orbit][tile] += pixels
    chosen: set[Tile] = set()
    for own in land.values():
        # An orbit makes do with the tiles that another has chosen, if they are half as good.
        ranked = sorted(own, key=lambda tile: -own[tile] * (1 + (tile in chosen)))
        areas = np.cumsum([tile.extent.core.area for tile in ranked])
        chosen.update(ranked[: 1 + np.searchsorted(areas, MOST_GAUGES * GAUGE**2)])
    return [tile for tile in gauges if tile in chosen]


def calibrate_site(bursts: list[str], work: Work) -> Calibration:
    """Always on the CPU, so that a resumed run gets the same numbers."""
    import torch  # only where a task runs

    from s2superf.pipeline.layers import lasting_frames
    from s2superf.solve.calibrate import calibrate

    torch.set_num_threads(1)
    tiles = (lasting_frames(Burst.of(work.load(name)), "cpu") for name in bursts)
    return calibrate((frames for frames, _ in tiles), threads=2)  # the other workers wait for it
