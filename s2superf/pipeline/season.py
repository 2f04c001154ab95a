"""When a field's results of single dates stand, and which must be made."""

import datetime as dt
from collections.abc import Iterable

from s2superf.core.fingerprint import fingerprint
from s2superf.core.settings import SceneSettings, ZoneSettings
from s2superf.export.items import StoredItem
from s2superf.farm.canopy import SOURCES
from s2superf.masking.dates import MOSTLY_CLEAR, USABLE, choose_shown, usable_days
from s2superf.output.holding import Output
from s2superf.output.roster import Note
from s2superf.pipeline.advising import FROM_RASTERS
from s2superf.pipeline.history import History, Target
from s2superf.pipeline.request import Request, deciding
from s2superf.pipeline.survey import FieldSurvey
from s2superf.tiling.layout import Plan

WHOLE = 0.95  # the share of a field that a result must show for a partly clear date to add nothing


class SeasonHistory(History):
    def __init__(self, output: Output, request: Request, index: int) -> None:
        super().__init__(output, request, index)
        self.items = self.results.series[self.field.name]  # by day; they follow what is installed
        self.last_look = self.last_look or self._look_of_newest()
        self.shown: list[dt.date] = []  # the days that the run asks for, once they are known

    @property
    def stored(self) -> list[StoredItem]:
        return [self.items[day] for day in sorted(self.items)]

    @property
    def asked_for(self) -> list[StoredItem]:
        return [self.items[day] for day in self.shown if day in self.items]

    def _still_hold(self, items: list[StoredItem]) -> bool:
        items = [item for item in items if self.request.covers(item.date)]
        self.shown = [item.date for item in items]
        self._refuse_others(items)
        wanted = items + [item for item in self.items.values() if not item["retired"]]
        return (
            bool(items) and all(map(self._stands, items)) and not any(map(self._is_spoilt, wanted))
        )

    def _targets(self, plan: Plan, survey: FieldSurvey) -> list[Target]:
        """The days to show, and earlier ones that were spoilt."""
        chosen = {plan.times[index].date(): index for index in survey.shown}
        self.shown = list(chosen)
        self._refuse_others(self.asked_for)
        chosen = self._to_mend(plan, survey) | chosen
        targets = []
        for day, overpass in sorted(chosen.items()):
            old = self.items.get(day)
            stands = old and self._stands(old)
            stands = stands and not (day == self.shown[-1] and self._improvable(day, plan, survey))
            if old and (self.request.settings.overwrite or (stands and self.is_broken(old))):
                targets.append(self._target(old.id, old["revision"], overpass))
            elif not stands:
                targets.append(self._target(*self.results.free_id(self.field.name, day), overpass))
        return targets

    def retirement(self, item: StoredItem) -> str | None:
        request = self.request
        if any(moment.among([item.time]) for moment in request.settings.excluded):
            return "excluded"
        if not request.covers(item.date) or request.differences(item, SceneSettings.model_fields):
            return None if item["retired"] == "removed" else item["retired"]
        if str(item.date) not in self.inputs:
            return "withdrawn"
        was_latest = item["settings"]["date"] == request.recorded["date"] in (None, "all")
        succeeded = self.index not in request.job.failures
        passed_over = was_latest and succeeded and item.date > self.shown[-1]
        return "outdated" if passed_over or self._own_day_changed(item) else None

    def needs_advice(self, item: StoredItem) -> bool:
        changed = self.request.differences(item, ZoneSettings.model_fields)
        return bool(changed or self.results.damage(item) & FROM_RASTERS)

    def is_broken(self, item: StoredItem) -> bool:
        """Whether only solving it again would give it the files that it should have."""
        no_source = SOURCES.isdisjoint(item.products) and self.needs_advice(item)
        return bool(no_source or self.results.damage(item) - FROM_RASTERS)

    def _is_spoilt(self, item: StoredItem) -> bool:
        """Whether it is of today's days, and could be mended or its own scenes have changed."""
        mendable = self.is_broken(item) and not self.differences(item)
        return str(item.date) in self.inputs and (mendable or self._own_day_changed(item))

    def _to_mend(self, plan: Plan, survey: FieldSurvey) -> dict[dt.date, int]:
        """The overpasses of spoilt results. A changed scene must still be fit for the series."""
        clear = choose_shown(plan.times, survey.coverage, "all")
        return {
            day: overpass
            for day, overpass in usable_days(plan.times, survey.coverage).items()
            if (item := self.items.get(day)) and self._is_spoilt(item)
            if not self.differences(item)
            if not self._own_day_changed(item) or (overpass in clear and day < self.shown[-1])
        }

    def _own_day_changed(self, item: StoredItem) -> bool:
        own = {day: was for day, was in self.made_from(item).items() if day == str(item.date)}
        return self._changed(own) and not self.request.differences(item, SceneSettings.model_fields)

    def _improvable(self, shown: dt.date, plan: Plan, survey: FieldSurvey) -> bool:
        """By the days that it did not have. One more partly cloudy date would hardly show."""
        item = self.items[shown]
        if any(day > self.request.last for day in item["inputs"]):
            return True  # it has seen beyond today's end
        enough = USABLE if item["deblurred_only"] or item["clear_share"] < WHOLE else MOSTLY_CLEAR
        return any(
            day == shown or survey.coverage.clear_share[overpass] >= enough
            for day, overpass in usable_days(plan.times, survey.coverage).items()
            if str(day) in self._read and str(day) not in item["inputs"]
        )

    def _refuse_others(self, items: Iterable[StoredItem]) -> None:
        """Unless the series has moved on to today's settings, which its newest result tells."""
        if not self.items or self.differences(self.items[max(self.items)]):
            super()._refuse_others(items)

    def _look_of_newest(self) -> Note:
        """As far as an item tells of the look that made it."""
        if not self.items:
            return {}
        item = self.items[max(self.items)]
        days = map(dt.date.fromisoformat, item["series"])
        return {
            "asked": fingerprint(deciding(item["settings"]), item["field"], item["outline"]),
            "inputs": item["inputs"],
            "items": [self.items[day].id if day in self.items else "gone" for day in days],
            "error": None,
        }
