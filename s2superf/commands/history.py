"""What an output already holds, and so what a run must add without replacing anything."""

import datetime as dt
import logging
from collections import defaultdict

from s2superf.commands.looking import listed
from s2superf.commands.memory import Verdict, Verdicts
from s2superf.core.errors import NoImageryError, S2SuperFError, UsageError
from s2superf.core.fingerprint import fingerprint
from s2superf.core.times import Moment
from s2superf.export.items import StoredItem, stored_entries
from s2superf.masking.dates import MOSTLY_CLEAR, USABLE
from s2superf.stages.names import mark_digests
from s2superf.stages.survey import FieldSurvey
from s2superf.store.files import Store
from s2superf.tiling.layout import Plan

log = logging.getLogger(__name__)

WHOLE = 0.95  # the share of a field that a result must show for a partly clear date to add nothing


class InTheWayError(UsageError):
    """Another command's result has the id that this one needs."""

    item = ""


class History:
    """Fields go by their position in the plan."""

    def __init__(
        self,
        store: Store,
        plan: Plan,
        recipes: list[str],
        verdicts: Verdicts,
        excluded: tuple[str, ...],
        overwrite: bool,
    ) -> None:
        self.location, self.plan, self.recipes = store.location, plan, recipes
        self.excluded, self.overwrite, self.marks = list(excluded), overwrite, mark_digests(plan)
        self.times = [overpass.time.isoformat() for overpass in plan.overpasses]
        self.entries = {entry.id: entry for entry in stored_entries(store)}
        self._by_recipe: dict[str, list[StoredItem]] = defaultdict(list)
        for entry in self.entries.values():
            self._by_recipe[entry["recipe"]].append(entry)
        self._word, self._stored = fingerprint(self.marks, self.excluded), verdicts
        self._verdicts = {r: verdicts.known[r] for r in recipes if r in verdicts.known}

    def scenes_found(self, field: int) -> list[str]:
        """In time order."""
        return [scene.identity for own in self.plan.scenes_of[field].values() for scene in own]

    def settled(self, field: int) -> list[StoredItem] | S2SuperFError | None:
        """The outcome of an earlier run that saw all of today's scenes and no later ones."""
        scenes, verdict = self.scenes_found(field), self._verdicts.get(self.recipes[field])
        if self.overwrite:
            return None
        if (
            verdict
            and verdict.word == self._word
            and _saw(list(verdict.scenes), scenes)
            and set(verdict.items) <= self.entries.keys()
        ):
            if verdict.error is None:
                return [self.entries[item] for item in verdict.items]
            no_imagery = verdict.exit_code == NoImageryError.exit_code
            return (NoImageryError if no_imagery else UsageError)(verdict.error)
        by_date = {str(entry.date): entry for entry in self._own(field)}
        for entry in reversed(self._own(field)):
            finished = set(entry["series"]) <= set(by_date)
            # A correction that was taken back must not leave its revision on top.
            same_word = self._same_word(entry) and self._same_word(by_date[str(entry.date)])
            if finished and same_word and _saw(_scenes_read(entry), scenes):
                return [entry if d == str(entry.date) else by_date[d] for d in entry["series"]]
        return None

    def standing(
        self, field: int, survey: FieldSurvey, shown: list[int], plan: Plan
    ) -> dict[int, StoredItem]:
        """By overpass, the earlier results that need no revision.

        Earlier dates of a series stay as they are, unless their masks were edited since.
        Overpasses count as in `plan`, from which undecidable scenes have been dropped.
        """
        latest, found = {entry.date: entry for entry in self._own(field)}, {}
        for overpass in shown:
            time = plan.overpasses[overpass].time
            entry = latest.get(time.date())
            if not entry or not self._same_marks(entry, time.isoformat()):
                continue
            if overpass != shown[-1] or not self._improvable(entry, field, survey, overpass, plan):
                found[overpass] = entry
        return found

    def new_id(self, field: int, day: dt.date) -> tuple[str, int]:
        """An item id, and its revision: a later run of the same command adds one beside the old."""
        base = f"{self.plan.fields[field].name}_{day:%Y%m%d}"
        revision = 1
        while (item_id := base if revision == 1 else f"{base}_r{revision}") in self.entries:
            later = f"{base}_r{revision + 1}" in self.entries
            if self.overwrite and not later:
                break
            ours = self.entries[item_id]["recipe"] == self.recipes[field]
            if not (self.overwrite or later or ours):
                error = InTheWayError(
                    f"{self.location} already holds {item_id} from other settings or another area; "
                    "add --overwrite to replace it, or change --name or --output"
                )
                error.item = item_id
                raise error
            revision += 1
        return item_id, revision

    def note(self, field: int, outcome: list[StoredItem] | S2SuperFError | None) -> None:
        """What came of a look at today's scenes; None if it must be repeated, or made an item."""
        scenes, recipe = tuple(self.scenes_found(field)), self.recipes[field]
        self._verdicts.pop(recipe, None)
        if isinstance(outcome, S2SuperFError):
            items = (outcome.item,) if isinstance(outcome, InTheWayError) else ()
            self._verdicts[recipe] = Verdict(
                scenes, self._word, items, str(outcome), outcome.exit_code
            )
        elif outcome:
            self._verdicts[recipe] = Verdict(scenes, self._word, tuple(e.id for e in outcome))

    def save(self) -> None:
        self._stored.keep(self._verdicts)

    def describe_news(self, pending: list[int]) -> None:
        fields, days = [], set()
        for field in pending:
            verdict = self._verdicts.get(self.recipes[field])
            known = {scene for entry in self._own(field) for scene in entry["scenes_found"]}
            known.update(verdict.scenes if verdict else ())
            fields += [] if known else [self.plan.fields[field].label]
            for overpass, scenes in self.plan.scenes_of[field].items() if known else ():
                if any(scene.identity not in known for scene in scenes):
                    days.add(self.plan.overpasses[overpass].date)
        if days:
            log.info(f"New scenes since the last run: {listed(days)}")
        if fields and len(fields) < len(self.plan.fields):
            log.info(f"New or changed fields: {_some(fields)}")

    def warn_of_excluded(self) -> None:
        moments = list(map(Moment.parse, self.excluded))
        outdated = [
            entry.id
            for recipe in self.recipes
            for entry in self._by_recipe[recipe]
            if entry.time.isoformat() not in self.times
            and any(m.among([entry.time]) for m in moments)
        ]
        if outdated:
            log.warning(
                "Results of excluded dates stay in the output until you delete their folders: "
                + _some(outdated)
            )

    def own_entries(self) -> list[StoredItem]:
        return [entry for field in range(len(self.recipes)) for entry in self._own(field)]

    def _own(self, field: int) -> list[StoredItem]:
        return [] if self.overwrite else self._by_recipe[self.recipes[field]]

    def _improvable(
        self, entry: StoredItem, field: int, survey: FieldSurvey, shown: int, plan: Plan
    ) -> bool:
        """By the scenes that it did not have. One more partly cloudy date would hardly show."""
        last = self.plan.overpasses[max(self.plan.scenes_of[field])].time
        from_later = dt.datetime.fromisoformat(entry["dates"][-1]["datetime"]) > last
        if from_later or entry.time != plan.overpasses[shown].time or not self._same_word(entry):
            return True
        wanting = entry["deblurred_only"] or entry["clear_share"] < WHOLE
        enough, known = USABLE if wanting else MOSTLY_CLEAR, set(_scenes_read(entry))
        shares = survey.coverage.clear_share
        return any(
            overpass == shown or shares[overpass] >= enough
            for overpass, scenes in plan.scenes_of[field].items()
            if any(s.identity not in known and s.id not in survey.unreadable for s in scenes)
        )

    def _same_word(self, entry: StoredItem) -> bool:
        """Whether it was made with today's excluded dates and masks."""
        same_marks = all(self._same_marks(entry, time) for time in self.times)
        return same_marks and entry["settings"].get("exclude_dates", []) == self.excluded

    def _same_marks(self, entry: StoredItem, time: str) -> bool:
        return bool(entry["marks"].get(time) == self.marks.get(time))


def _saw(then: list[str], now: list[str]) -> bool:
    return then[-1:] == now[-1:] and set(now) <= set(then)


def _scenes_read(entry: StoredItem) -> list[str]:
    """Without those that were unreadable, which may be mended by now."""
    skipped = entry["unreadable_scenes"]
    return [scene for scene in entry["scenes_found"] if scene.partition("@")[0] not in skipped]


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + f" and {len(names) - 5} more" * (len(names) > 5)
