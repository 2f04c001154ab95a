"""One field's stored results, beside what they should be today. A run makes the difference.

An item records its settings, its outline, and a fingerprint of each day that it was made from.
It stands while those are today's, its files are whole, and no new day would improve it.
"""

import datetime as dt
from collections.abc import Iterable
from typing import Any, NamedTuple

from s2superf.core.errors import NoImageryError, UsageError
from s2superf.core.fingerprint import fingerprint
from s2superf.core.settings import SceneSettings, ZoneSettings
from s2superf.export.items import StoredItem
from s2superf.farm.advice import SOURCES
from s2superf.masking.dates import MOSTLY_CLEAR, USABLE, choose_shown, usable_days
from s2superf.output.holding import Output
from s2superf.output.roster import Note
from s2superf.pipeline.companions import FROM_RASTERS
from s2superf.pipeline.request import Inputs, Request, deciding
from s2superf.pipeline.survey import FieldSurvey
from s2superf.tiling.layout import Plan

WHOLE = 0.95  # the share of a field that a result must show for a partly clear date to add nothing


class Target(NamedTuple):
    """A result to make."""

    id: str
    overpass: int
    properties: dict[str, Any]  # by which a later run will judge it


class History:
    def __init__(self, output: Output, request: Request, index: int) -> None:
        self.results, self.request, self.index = output.results, request, index
        self.field, self.inputs = request.job.plan.fields[index], request.inputs(index)
        self.items = self.results.series[self.field.name]  # by day; they follow what is installed
        self.last_look = output.roster.note(self.field.name) or self._look_of_newest()
        self.shown: list[dt.date] = []  # the days that the run asks for, once they are known
        self._read = self.inputs

    def recall(self) -> bool:
        """Whether the last look at its pixels still holds. If so, this raises what that did."""
        look, request = self.last_look, self.request
        if request.settings.overwrite or look.get("asked") != self._asked():
            return False
        seen = {day: was for day, was in look["inputs"].items() if day >= request.first}
        if seen.keys() != self.inputs.keys() or self._changed(seen):
            return False
        if look["error"]:
            raise NoImageryError(look["error"])
        items = [item for item in self.items.values() if item.id in look["items"]]
        if len(items) < len(look["items"]):
            return False
        items = [item for item in items if request.covers(item.date)]
        self.shown = sorted(item.date for item in items)
        self._refuse_others(items)
        wanted = items + [item for item in self.items.values() if not item["retired"]]
        return (
            bool(items) and all(map(self._stands, items)) and not any(map(self._is_spoilt, wanted))
        )

    def targets(self, plan: Plan, survey: FieldSurvey) -> list[Target]:
        """What to make after a look: the days to show, and earlier ones that were spoilt."""
        chosen = {plan.times[index].date(): index for index in survey.shown}
        self.shown, self._read = list(chosen), self._readable(plan, survey.unreadable)
        self._refuse_others(self.items[day] for day in chosen if day in self.items)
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

    def look(self, error: Exception | None) -> Note:
        """What the next run needs, to come to the same end without reading a pixel."""
        return {
            "asked": self._asked(),
            "inputs": self._read,
            "items": [self.items[day].id for day in self.shown if day in self.items],
            "error": str(error) if isinstance(error, NoImageryError) else None,
        }

    def retirement(self, item: StoredItem) -> str | None:
        """Why it is no longer current, if it is not."""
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

    def made_from(self, item: StoredItem) -> Inputs:
        """Earlier releases recorded only the start of each fingerprint. The last look has all."""
        seen = self.last_look.get("inputs", {})
        own = item["inputs"].items()
        return {day: seen[day] if seen.get(day, "").startswith(was) else was for day, was in own}

    def _readable(self, plan: Plan, unreadable: set[str]) -> Inputs:
        """A day with an unreadable scene is not recorded, so it is new once that is mended."""
        scenes = plan.scenes_of[self.index].items()
        lost = {str(plan.times[n].date()) for n, own in scenes for s in own if s.id in unreadable}
        return {day: own for day, own in self.inputs.items() if day not in lost}

    def _is_spoilt(self, item: StoredItem) -> bool:
        """Whether it is of today's days, and could be mended or its own scenes have changed."""
        mendable = self.is_broken(item) and not self.request.differences(item)
        return str(item.date) in self.inputs and (mendable or self._own_day_changed(item))

    def _to_mend(self, plan: Plan, survey: FieldSurvey) -> dict[dt.date, int]:
        """The overpasses of spoilt results. A changed scene must still be fit for the series."""
        clear = choose_shown(plan.times, survey.coverage, "all")
        return {
            day: overpass
            for day, overpass in usable_days(plan.times, survey.coverage).items()
            if (item := self.items.get(day)) and self._is_spoilt(item)
            if not self.request.differences(item)
            if not self._own_day_changed(item) or (overpass in clear and day < self.shown[-1])
        }

    def _stands(self, item: StoredItem) -> bool:
        then = {day: was for day, was in self.made_from(item).items() if self.request.covers(day)}
        alike = item["outline"] == self.field.outline_id and not self.request.differences(item)
        return alike and not self._changed(then)

    def _own_day_changed(self, item: StoredItem) -> bool:
        own = {day: was for day, was in self.made_from(item).items() if day == str(item.date)}
        return self._changed(own) and not self.request.differences(item, SceneSettings.model_fields)

    def _changed(self, then: Inputs) -> bool:
        return not all(self.inputs.get(day, "").startswith(was) for day, was in then.items())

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

    def _target(self, item_id: str, revision: int, overpass: int) -> Target:
        period = list(map(str, self.request.job.area.period))
        record = {"settings": self.request.recorded, "period": period, "inputs": self._read}
        return Target(item_id, overpass, record | {"revision": revision})

    def _refuse_others(self, items: Iterable[StoredItem]) -> None:
        """Unless the series has moved on to today's settings, which its newest result tells."""
        moved_on = self.items and not self.request.differences(self.items[max(self.items)])
        for item in () if self.request.settings.overwrite or moved_on else items:
            if not item["retired"] and (differences := "; ".join(self.request.differences(item))):
                raise UsageError(
                    f"{self.results.store.location} already holds {item.id}, made with "
                    f"{differences}; add --overwrite to replace it, or change --name or --output"
                )

    def _asked(self) -> str:
        return fingerprint(deciding(self.request.recorded), self.field.label, self.field.outline_id)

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
