"""Stage 4: find each site's noise and detector lattices, on its most telling tiles."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import partial

import numpy as np

from s2superf.engine.base import Stage
from s2superf.masking.stack import Burst
from s2superf.pipeline.session import Session, Urgency
from s2superf.pipeline.survey import Survey
from s2superf.solve.calibration import Calibration
from s2superf.store.work import Work
from s2superf.tiling.layout import GAUGE, MOST_GAUGES, Plan, Site, Tile

Calibrations = dict[Site, Calibration]
ENOUGH_LAND = 16 * GAUGE**2  # clear pixels of one orbit, over all its dates


def calibrate_sites(session: Session, survey: Survey, fields: Iterable[int]) -> Calibrations:
    stage, found = Stage(kind="calibrating"), Calibrations()
    for site in sorted(
        {tile.site for index in set(fields) for tile in session.plan.tiles_of[index]}
    ):
        start_calibration(session, stage, survey, site, partial(found.__setitem__, site))
    session.finish(stage)
    return found


def start_calibration(
    session: Session,
    stage: Stage,
    survey: Survey,
    site: Site,
    then: Callable[[Calibration], object],
) -> None:
    """The site's gauges must be surveyed."""
    plan = session.plan
    land = {tile: survey.tiles[tile].land for tile in survey.gauges.get(site, ())}
    bursts = tuple(map(survey.names.burst, _most_telling(land, plan)))

    def keep(found: Calibration) -> None:
        session.calibrated[bursts] = found
        then(found.of_resampled_scenes() if plan.resampled else found)

    if bursts in session.calibrated:
        keep(session.calibrated[bursts])
    else:
        rank = session.rank(site, Urgency.CALIBRATING)
        session.engine.add(stage, calibrate_site, bursts, keep, rank=rank)


def _most_telling(gauges: Mapping[Tile, np.ndarray], plan: Plan) -> list[Tile]:
    """For each orbit, those with the most clear land. `gauges` has its pixels on each date."""
    land: dict[int, dict[Tile, int]] = defaultdict(lambda: defaultdict(int))
    for tile, dated in gauges.items():
        for index, pixels in zip(tile.supply.overpasses, dated.tolist(), strict=True):
            land[plan.overpasses[index].orbit][tile] += pixels
    chosen: set[Tile] = set()
    for own in land.values():
        # An orbit makes do with the tiles that another has chosen, if they are half as good.
        ranked = sorted(own, key=lambda tile: -own[tile] * (1 + (tile in chosen)))
        areas, clear = np.cumsum([(tile.extent.core.area, own[tile]) for tile in ranked], 0).T
        short = (areas < MOST_GAUGES * GAUGE**2) & (clear < ENOUGH_LAND)
        chosen.update(ranked[: 1 + short.sum()])
    return [tile for tile in gauges if tile in chosen]


def calibrate_site(bursts: tuple[str, ...], work: Work) -> Calibration:
    """Always on the CPU, so that a resumed run gets the same numbers."""
    import torch  # only where a task runs

    from s2superf.pipeline.layers import lasting_frames
    from s2superf.solve.calibrate import calibrate

    torch.set_num_threads(1)
    tiles = (lasting_frames(Burst.of(work.load(name)), "cpu") for name in bursts)
    # In threads, since the solvers wait for it.
    return calibrate((frames for frames, _ in tiles), threads=MOST_GAUGES)
