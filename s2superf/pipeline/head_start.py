"""Keep a GPU at work while tiles are still being masked.

Which date a field shows is known only once all of it is masked, so this goes by the part that is.
Solved tiles are named by all that they are made from. A right guess is therefore found again, and
a wrong one has cost only time in which the GPU had nothing else to do.
"""

import datetime as dt
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from s2superf.core.settings import RasterSettings, Settings
from s2superf.engine.base import Stage
from s2superf.masking.dates import Shown, choose_shown
from s2superf.pipeline.calibrate import Calibrations, start_calibration
from s2superf.pipeline.session import MOST_TILES, Session
from s2superf.pipeline.solve import start_solving
from s2superf.pipeline.survey import Survey
from s2superf.solve.calibration import Calibration
from s2superf.tiling.layout import Site, Tile

TASKS_AHEAD = 2  # per GPU, so that it never waits for the client and the guesses stay fresh


class HeadStart:
    def __init__(
        self, session: Session, settings: Settings, wanted: Callable[[int, dt.date], bool]
    ) -> None:
        """`wanted` tells whether a field that shows a day is likely to get a result for it."""
        self.session, self.settings, self.wanted = session, settings, wanted
        self.calibrating, self.solving = Stage(kind="calibrating"), Stage(kind="solving")
        self._survey: Survey | None = None
        self._begun: set[Site] = set()
        self._calibrations = Calibrations()
        self._waiting: dict[Site, list[Tile]] = defaultdict(list)

    def hear(self, survey: Survey, tiles: list[Tile]) -> None:
        """Of some tiles of one site that have been surveyed."""
        if survey is not self._survey:  # the scenes are being read again, with other offsets
            self.finish()
            self._survey, self._begun, self._calibrations = survey, set(), {}
        site = tiles[0].site
        self._waiting[site] += tiles
        if site not in self._begun and all(one in survey.tiles for one in survey.gauges[site]):
            self._begun.add(site)
            then = partial(self._calibrated, site)
            start_calibration(self.session, self.calibrating, survey, site, then)
        self._feed()

    def finish(self) -> None:
        """Start no more, and wait for what has begun."""
        self._waiting.clear()
        for stage in (self.calibrating, self.solving):
            self.session.finish(stage)

    def _calibrated(self, site: Site, calibration: Calibration) -> None:
        self._calibrations[site] = calibration
        self._feed()

    def _feed(self) -> None:
        most = TASKS_AHEAD * self.session.engine.solvers
        for site in self._calibrations:
            waiting = self._waiting[site]
            while waiting and self.solving.running < most and self._survey:
                shown = {
                    tile: self._guess(self._survey, tile) for tile in waiting[: MOST_TILES["cuda"]]
                }
                del waiting[: len(shown)]
                start_solving(
                    self.session,
                    self.solving,
                    self._survey.names,
                    {tile: overpasses for tile, overpasses in shown.items() if overpasses},
                    self.settings.only(RasterSettings),
                    self._calibrations,
                    self._feed,
                )

    def _guess(self, survey: Survey, tile: Tile) -> set[Shown]:
        times = self.session.plan.times
        if self.settings.date == "composite":
            return {None} if survey.fields.keys() & set(tile.fields) else set()
        return {
            overpass
            for index in survey.fields.keys() & set(tile.fields)
            for overpass in choose_shown(times, survey.fields[index].coverage, self.settings.date)
            if self.wanted(index, times[overpass].date())
        }
