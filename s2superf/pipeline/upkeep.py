"""Around the stages: which fields need them, and what the output needs besides new results."""

import logging
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from s2superf.core.errors import NoImageryError, UsageError, some
from s2superf.core.settings import ZoneSettings
from s2superf.core.times import listed
from s2superf.export.items import StoredItem
from s2superf.output.holding import Output
from s2superf.pipeline.companions import advise_again
from s2superf.pipeline.history import History, Target
from s2superf.pipeline.request import Request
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
        self.histories = [History(output, request, n) for n in range(len(self.job.plan.fields))]
        output.results.inspect([item for own in self.histories for item in own.items.values()])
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
        stored = (item for own in self.histories for item in own.items.values())
        overwrite = self.request.settings.overwrite
        return [item for item in stored if not (overwrite or self.request.differences(item))]

    def finish(self, unwritten: set[int]) -> None:
        """`unwritten` are the fields of which a result could not be written."""
        results, settings = self.output.results, self.request.settings
        self._retire()
        live = [
            (own, item)
            for own in self.histories
            if own.index not in self.job.failures
            for item in own.items.values()
            if not item["retired"]
        ]
        outdated = [
            item for own, item in live if own.needs_advice(item) and not own.is_broken(item)
        ]
        if outdated:
            log.info(f"Finding the zones of {len(outdated)} result(s) again, from their rasters")
            advise_again(results, outdated, settings.only(ZoneSettings))
            self.changed = True
        lost = [f"{item.id}/{name}" for _, item in live for name in sorted(results.damage(item))]
        if lost:
            log.warning(
                f"Missing or changed, and not of the dates that this run can make: {some(lost)}"
            )
        looks = {
            own.field.name: own.look(self.job.failures.get(own.index))
            for own in self.histories
            if own.index not in unwritten
        }
        self.output.roster.enter(looks, settings)

    def _retire(self) -> None:
        """Items that are no longer current stay in the catalog, and say why."""
        results, roster, job = self.output.results, self.output.roster, self.job
        judged = [
            item.with_properties(retired=reason, inputs=own.made_from(item))
            for own in self.histories
            for item in own.items.values()
            if (reason := own.retirement(item)) != item["retired"]
        ]
        unusable = {one.label for one in job.area.unusable}
        for name in sorted(roster.removed(job.plan.fields, unusable, self.request.settings)):
            current = (item for item in results.series[name].values() if not item["retired"])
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
