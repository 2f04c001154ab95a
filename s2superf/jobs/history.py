"""What an output already holds, and so what a run must add without replacing anything."""

import datetime as dt
from pathlib import Path
from typing import Any

from s2superf.aoi.fields import Field
from s2superf.errors import UsageError, redacted
from s2superf.moments import Moment
from s2superf.mosaic.checkpoints import fingerprint
from s2superf.mosaic.plan import Plan
from s2superf.publish.items import Entry, stored_entries
from s2superf.publish.store import Store
from s2superf.settings import Settings

# With the field's outline and the scenes, these decide a result. `end` is not among them, so
# that a later run of a rolling job counts as the same command.
DECISIVE = {
    *("start", "months", "date", "catalog", "collection", "cloud_mask", "l1c_catalog"),
    *("scale", "bands", "method", "steps", "tile_size", "products", "crs"),
}
# Stored recipes were made without these, so they count only where they are not the default.
DECISIVE_IF_SET = {"cloudy_parts", "write_masks"}


def recorded_settings(settings: Settings) -> dict[str, Any]:
    """As the item shows them: without tokens."""
    values = settings.model_dump(mode="json", include=DECISIVE)
    later = DECISIVE_IF_SET | {"exclude_dates"}
    values |= settings.model_dump(mode="json", include=later, exclude_defaults=True)
    return {
        key: redacted(value) if isinstance(value, str) else value for key, value in values.items()
    }


def recipe_of(field: Field, settings: Settings) -> str:
    """Excluded dates and the user's masks are not in it. Like scenes, they bring revisions."""
    values = recorded_settings(settings)
    values.pop("exclude_dates", None)
    for key in ("catalog", "l1c_catalog"):
        if values[key] and Path(values[key]).exists():
            values[key] = Path(values[key]).resolve()
    values["months"] = None if settings.start else settings.months or 3
    return fingerprint(values, field.name, field.shape.wkb_hex)


def mark_digests(plan: Plan) -> dict[str, str]:
    """A hash of the user's masks for each overpass that has any, by its time."""
    return {
        plan.overpasses[index].time.isoformat(): fingerprint([(m.sky, m.digest) for m in marks])
        for index, marks in sorted(plan.marks_of.items())
    }


class History:
    def __init__(self, store: Store, settings: Settings, plan: Plan) -> None:
        self.overwrite, self.location = settings.overwrite, store.location
        self.excluded, self.marks = list(settings.exclude_dates), mark_digests(plan)
        self.times = [overpass.time.isoformat() for overpass in plan.overpasses]
        self.entries = {entry.id: entry for entry in stored_entries(store)}
        self._by_recipe: dict[str, list[Entry]] = {}
        for entry in self.entries.values():
            self._by_recipe.setdefault(entry["recipe"], []).append(entry)

    def up_to_date(self, recipe: str, scenes: list[str]) -> list[Entry]:
        """The results of a finished run that saw all these scenes (in time order) and no later."""
        own = [] if self.overwrite else self._by_recipe.get(recipe, [])
        by_date = {str(entry.date): entry for entry in own}
        for entry in reversed(own):
            same_end = entry["scenes_found"][-1] == scenes[-1]
            finished = set(entry["series"]) <= set(by_date)
            # A correction that was taken back must not leave its revision on top.
            same_word = self._same_word(entry) and self._same_word(by_date[str(entry.date)])
            if same_end and finished and same_word and set(scenes) <= set(entry["scenes_found"]):
                return [
                    entry if date == str(entry.date) else by_date[date] for date in entry["series"]
                ]
        return []

    def kept(self, recipe: str, time: dt.datetime) -> Entry | None:
        """This command's earlier result for that day, unless its masks were edited since."""
        own = [] if self.overwrite else self._by_recipe.get(recipe, [])
        entry = next((entry for entry in reversed(own) if entry.date == time.date()), None)
        return entry if entry and self._same_marks(entry, time.isoformat()) else None

    def now_excluded(self, recipes: list[str]) -> list[Entry]:
        """Earlier results of these commands that show an overpass which is excluded by now."""
        own = [entry for recipe in recipes for entry in self._by_recipe.get(recipe, [])]
        return [
            entry
            for entry in own
            if entry.time.isoformat() not in self.times
            and any(Moment.parse(text).among([entry.time]) for text in self.excluded)
        ]

    def _same_word(self, entry: Entry) -> bool:
        """Whether it was made with today's excluded dates and masks."""
        same_marks = all(self._same_marks(entry, time) for time in self.times)
        return same_marks and entry["settings"].get("exclude_dates", []) == self.excluded

    def _same_marks(self, entry: Entry, time: str) -> bool:
        return bool(entry["marks"].get(time) == self.marks.get(time))

    def new_id(self, field: Field, recipe: str, day: dt.date) -> tuple[str, int]:
        """An item id, and its revision: a later run of the same command adds one beside the old."""
        base = f"{field.name}_{day:%Y%m%d}"
        revision = 1
        while (item_id := base if revision == 1 else f"{base}_r{revision}") in self.entries:
            later = f"{base}_r{revision + 1}" in self.entries
            if self.overwrite and not later:
                break
            if not (self.overwrite or later) and self.entries[item_id]["recipe"] != recipe:
                raise UsageError(
                    f"{self.location} already holds {item_id} from other settings or another area; "
                    "add --overwrite to replace it, or change --name or --output"
                )
            revision += 1
        return item_id, revision
