"""Around the stages: which fields need them, and what the output needs besides new results."""

import logging
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from s2superf.core.errors import NoImageryError, UsageError, some
from s2superf.core.fingerprint import fingerprint
from s2superf.core.settings import ZoneSettings
from s2superf.core.times import listed
from s2superf.export.items import StoredItem, described
from s2superf.output.holding import Output
from s2superf.pipeline.advising import advise_seasons
from s2superf.pipeline.composite import CompositeHistory
from s2superf.pipeline.history import History, Target
from s2superf.pipeline.request import Request
from s2superf.pipeline.season import SeasonHistory
from s2superf.pipeline.survey import Survey

log = logging.getLogger(__name__)

T = TypeVar("T")
RETIREMENTS = {
    "removed": "the area has its field no more",
    "excluded": "its date is excluded",
    "withdrawn": "its scene is gone",
    "outdated": "its scene has changed, or is no longer the one to show",
}


class Upkeep:
    def __init__(self, output: Output, request: Request) -> None:
        self.output, self.request, self.job = output, request, request.job
        kind = CompositeHistory if request.settings.date == "composite" else SeasonHistory
        self.histories: list[History] = [
            kind(output, request, n) for n in range(len(self.job.plan.fields))
        ]
        output.results.inspect([item for own in self.histories for item in own.stored])
        self.changed = False  # whether any result was made or altered

    def pending(self) -> list[int]:
        """The fields whose pixels need a look."""
        sound = [self.histories[index] for index in self.job.sound_fields]
        waiting = [own for own in sound if self._unless_failing(own, own.recall) is False]
        known = [own for own in waiting if own.last_look]
        if days := {day for own in known for day in own.inputs.keys() - own.last_look["inputs"]}:
            log.info(f"New scenes since the last run: {listed(days)}")
        new = [own.field.label for own in waiting if not own.last_look]
        if 0 < len(new) < len(self.histories):
            log.info(f"New fields: {some(new)}")
        if waiting:  # now, or a field that is removed after a run broke off would be nobody's
            notes = {own.field.name: self.output.roster.note(own.field.name) for own in waiting}
            self.output.roster.enter(notes, self.request.settings)
        return [own.index for own in waiting]

    def targets(self, survey: Survey) -> list[tuple[int, Target]]:
        """Each with its field."""
        targets = []
        for index, own in survey.fields.items():
            history = self.histories[index]
            found = self._unless_failing(history, partial(history.targets, survey.names.plan, own))
            targets += [(index, target) for target in found or ()]
        if stand := len(survey.fields.keys() - self.job.failures - dict(targets).keys()):
            log.info(
                f"Nothing new is clear enough to improve {stand} field(s), whose results stand"
            )
        return targets

    def series(self) -> list[StoredItem]:
        """The stored results that new ones will stand beside."""
        results, overwrite = self.output.results, self.request.settings.overwrite
        stored = (
            (own, item) for own in self.histories for item in results.of_field(own.field.name)
        )
        return [item for own, item in stored if not (overwrite or own.differences(item))]

    def finish(self, unwritten: set[int]) -> None:
        """`unwritten` are the fields of which a result could not be written."""
        results = self.output.results
        self._retire()
        self._describe()
        sound = [own for own in self.histories if own.index not in self.job.failures]
        followed = self._advise([own for own in sound if isinstance(own, SeasonHistory)])
        live = (item for own in sound for item in own.stored if not item["retired"])
        if lost := [f"{item.id}/{name}" for item in live for name in sorted(results.damage(item))]:
            log.warning(
                f"Missing or changed, and not of the dates that this run can make: {some(lost)}"
            )
        looks = {
            own.field.name: own.look(self.job.failures.get(own.index))
            | {"followed": followed.get(own.index)}
            for own in self.histories
            if own.index not in unwritten
        }
        self.output.roster.enter(looks, self.request.settings)

    def _describe(self) -> None:
        """All of a field's results follow the boundary file's attributes."""
        results = self.output.results
        for field in self.job.plan.fields:
            now = described(field)
            for item in results.of_field(field.name):
                if any(item[key] != value for key, value in now.items()):
                    results.amend(item.with_properties(**now), {})
                    self.changed = True

    def _advise(self, histories: list[SeasonHistory]) -> dict[int, str]:
        """Returns each field's fingerprint of the results that its advice now goes by."""
        zoning = self.request.settings.only(ZoneSettings)

        def season(own: SeasonHistory) -> list[StoredItem]:
            return [item for item in own.stored if not (item["retired"] or own.is_broken(item))]

        def state(own: SeasonHistory) -> str:
            return fingerprint([(item.id, item["files"]) for item in season(own)])

        stale = {item.id for own in histories for item in season(own) if own.needs_advice(item)}
        if stale:
            log.info(f"Finding the zones of {len(stale)} result(s) again, from their rasters")
        seasons = [
            items
            for own in histories
            if (items := season(own))
            if state(own) != own.last_look.get("followed") or stale & {item.id for item in items}
        ]
        self.changed |= advise_seasons(self.output.results, seasons, stale, zoning)
        return {own.index: state(own) for own in histories}

    def _retire(self) -> None:
        """Items that are no longer current stay in the catalog, and say why."""
        results, roster, job = self.output.results, self.output.roster, self.job
        judged = [
            item.with_properties(retired=reason, inputs=own.made_from(item))
            for own in self.histories
            for item in own.stored
            if (reason := own.retirement(item)) != item["retired"]
        ]
        unusable = {one.label for one in job.area.unusable}
        for name in sorted(roster.removed(job.plan.fields, unusable, self.request.settings)):
            current = (item for item in results.of_field(name) if not item["retired"])
            judged += [item.with_properties(retired="removed") for item in current]
        for item in judged:
            results.amend(item, {})
        for reason, words in RETIREMENTS.items():
            if ids := [item.id for item in judged if item["retired"] == reason]:
                log.warning(f"Kept only in the catalog, since {words}: {some(ids)}")

    def _unless_failing(self, history: History, step: Callable[[], T]) -> T | None:
        try:
            return step()
        except (NoImageryError, UsageError) as error:
            self.job.failures[history.index] = error
            return None
