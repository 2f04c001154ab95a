"""When a field's composite stands. Each span of dates has its own, beside those of other spans."""

import datetime as dt

from s2superf.core.times import Period
from s2superf.export.items import StoredItem
from s2superf.masking.dates import span_of
from s2superf.pipeline.history import History, Target
from s2superf.pipeline.request import DECISIVE
from s2superf.pipeline.survey import FieldSurvey
from s2superf.tiling.layout import Plan


class CompositeHistory(History):
    decisive = tuple(name for name in DECISIVE if name not in ("start", "months"))
    _span: Period | None = None  # of the one that the run asks for

    @property
    def stored(self) -> list[StoredItem]:
        own = self.results.composites[self.field.name]
        return [own[span] for span in sorted(own)]

    @property
    def asked_for(self) -> list[StoredItem]:
        return [item for item in self.stored if item.span == self._span]

    def retirement(self, item: StoredItem) -> str | None:
        """Only a run over all its days can tell."""
        times = _used(item)
        if any(moment.among(times) for moment in self.request.settings.excluded):
            return "excluded"
        if not all(self.request.covers(time.date()) for time in times):
            return None if item["retired"] == "removed" else item["retired"]
        return "withdrawn" if any(str(time.date()) not in self.inputs for time in times) else None

    def _still_hold(self, items: list[StoredItem]) -> bool:
        if not items:
            return False
        (item,), self._span = items, items[0].span
        self._refuse_others(items)
        within = all(self.request.covers(time.date()) for time in _used(item))
        return within and self._stands(item) and not self.results.damage(item)

    def _targets(self, plan: Plan, survey: FieldSurvey) -> list[Target]:
        first, last = span_of(plan.times, survey.coverage)
        self._span = span = first.date(), last.date()
        self._refuse_others(self.asked_for)
        for old in self.asked_for:
            seeing = {str(plan.times[n].date()) for n in survey.coverage.clear_share.nonzero()[0]}
            stands = self._stands(old) and (seeing & self._read.keys()) <= old["inputs"].keys()
            if self.request.settings.overwrite or (stands and self.results.damage(old)):
                return [self._target(old.id, old["revision"], None)]
            if stands:
                return []
        return [self._target(*self.results.free_id(self.field.name, span), None)]


def _used(item: StoredItem) -> list[dt.datetime]:
    return [dt.datetime.fromisoformat(date["datetime"]) for date in item["dates"] if date["shown"]]
