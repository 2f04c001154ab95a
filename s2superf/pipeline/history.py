"""One field's stored results, beside what they should be today. A run makes the difference.

An item records its settings, its outline, and a fingerprint of each day that it was made from.
It stands while those are today's, its files are whole, and no new day would improve it.
`season` has the rules for results of single dates, and `composite` those for composites.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

from s2superf.core.errors import NoImageryError, UsageError
from s2superf.core.fingerprint import fingerprint
from s2superf.export.items import StoredItem
from s2superf.masking.dates import Shown
from s2superf.output.holding import Output
from s2superf.output.roster import Note
from s2superf.pipeline.request import DECISIVE, Inputs, Request, deciding
from s2superf.pipeline.survey import FieldSurvey
from s2superf.tiling.layout import Plan


class Target(NamedTuple):
    """A result to make."""

    id: str
    shown: Shown
    properties: dict[str, Any]  # by which a later run will judge it


class History(ABC):
    decisive: tuple[str, ...] = DECISIVE  # the settings in which a stored result must agree

    def __init__(self, output: Output, request: Request, index: int) -> None:
        self.results, self.request, self.index = output.results, request, index
        self.field, self.inputs = request.job.plan.fields[index], request.inputs(index)
        self.last_look = output.roster.note(self.field.name)
        self._read = self.inputs

    @property
    @abstractmethod
    def stored(self) -> list[StoredItem]:
        """The results of its kind, in time order. They follow what is installed."""

    @property
    @abstractmethod
    def asked_for(self) -> list[StoredItem]:
        """Those that the run asks for, once they are known and as far as they are made."""

    @abstractmethod
    def retirement(self, item: StoredItem) -> str | None:
        """Why it is no longer current, if it is not."""

    @abstractmethod
    def _still_hold(self, items: list[StoredItem]) -> bool:
        """Whether the results of the last look are all that today's run would ask for."""

    @abstractmethod
    def _targets(self, plan: Plan, survey: FieldSurvey) -> list[Target]: ...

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
        items = [item for item in self.stored if item.id in look["items"]]
        return len(items) == len(look["items"]) and self._still_hold(items)

    def targets(self, plan: Plan, survey: FieldSurvey) -> list[Target]:
        """What to make after a look."""
        self._read = self._readable(plan, survey.unreadable)
        return self._targets(plan, survey)

    def look(self, error: Exception | None) -> Note:
        """What the next run needs, to come to the same end without reading a pixel."""
        return {
            "asked": self._asked(),
            "inputs": self._read,
            "items": [item.id for item in self.asked_for],
            "error": str(error) if isinstance(error, NoImageryError) else None,
        }

    def differences(self, item: StoredItem) -> list[str]:
        return self.request.differences(item, self.decisive)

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

    def _stands(self, item: StoredItem) -> bool:
        then = {day: was for day, was in self.made_from(item).items() if self.request.covers(day)}
        alike = item["outline"] == self.field.outline_id and not self.differences(item)
        return alike and not self._changed(then)

    def _changed(self, then: Inputs) -> bool:
        return not all(self.inputs.get(day, "").startswith(was) for day, was in then.items())

    def _target(self, item_id: str, revision: int, shown: Shown) -> Target:
        period = list(map(str, self.request.job.area.period))
        record = {"settings": self.request.recorded, "period": period, "inputs": self._read}
        return Target(item_id, shown, record | {"revision": revision})

    def _refuse_others(self, items: Iterable[StoredItem]) -> None:
        """Results that were made with other settings are replaced only when asked."""
        for item in () if self.request.settings.overwrite else items:
            if not item["retired"] and (differences := "; ".join(self.differences(item))):
                raise UsageError(
                    f"{self.results.store.location} already holds {item.id}, made with "
                    f"{differences}; add --overwrite to replace it, or change --name or --output"
                )

    def _asked(self) -> str:
        return fingerprint(deciding(self.request.recorded), self.field.label, self.field.outline_id)
