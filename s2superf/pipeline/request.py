"""What today's run asks for, in the terms in which items record what they were made from."""

import datetime as dt
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from s2superf.core.fingerprint import fingerprint
from s2superf.core.settings import (
    USUAL_MONTHS,
    RasterSettings,
    SceneSettings,
    Settings,
    ZoneSettings,
)
from s2superf.export.grids import Like
from s2superf.export.items import StoredItem, without_paths
from s2superf.output.upgrades import declared
from s2superf.pipeline.plan import Job

# A result with other values of these is replaced only when asked. A later `end` is the same job.
DECISIVE = ("start", "months", *(SceneSettings.model_fields | RasterSettings.model_fields))
RECORDED = {*DECISIVE, *ZoneSettings.model_fields, "date", "exclude_dates"}
DEFAULTS = Settings.model_construct().model_dump(mode="json", include=RECORDED)

Inputs = dict[str, str]  # by day, a fingerprint of a field's scenes and of the user's marks


def recorded_settings(settings: Settings, like: Like | None) -> dict[str, Any]:
    """As an item shows them."""
    values = without_paths(settings.model_dump(mode="json", include=RECORDED))
    return values | {"like": like and str(like)}


def deciding(recorded: dict[str, Any]) -> dict[str, Any]:
    """Those that decide the dates shown and their rasters, where they are not the default."""
    values = _completed(recorded)
    return {name: values[name] for name in (*DECISIVE, "date") if values[name] != DEFAULTS[name]}


class Request:
    def __init__(self, job: Job, settings: Settings, resumed: bool) -> None:
        self.job, self.settings = job, settings
        self.recorded = recorded_settings(settings, job.area.like)
        start, end = job.area.period
        # The days of which it knows every scene. Without an end, none can lie ahead.
        self.first, self.last = str(start), str(end if settings.end or resumed else dt.date.max)
        self._inputs: dict[int, Inputs] = {}

    def covers(self, day: dt.date | str) -> bool:
        return self.first <= str(day) <= self.last

    def inputs(self, field: int) -> Inputs:
        plan, scenes = self.job.plan, self.job.plan.scenes_of[field]
        if id(scenes) not in self._inputs:  # which most fields share
            found = dict.fromkeys(map(str, self.job.excluded), "excluded")
            for day, run in groupby(scenes, lambda index: str(plan.overpasses[index].date)):
                overpasses = list(run)
                own = [scene for index in overpasses for scene in scenes[index]]
                marks = map(plan.mark_digests.get, overpasses)
                found[day] = declared((scene.identity for scene in own), marks) + fingerprint(own)
            self._inputs[id(scenes)] = found
        return self._inputs[id(scenes)]

    def differences(self, item: StoredItem, names: Iterable[str]) -> list[str]:
        """In words, each of these settings that the item was made with another value of."""
        then, now = _completed(item["settings"]), _completed(self.recorded)
        return [
            f"--{name.replace('_', '-')} {_spelled(then[name])}, not {_spelled(now[name])}"
            for name in names
            if then[name] != now[name]
        ]


def _completed(recorded: dict[str, Any]) -> dict[str, Any]:
    """With the settings that an earlier release did not record."""
    return DEFAULTS | recorded | {"months": recorded["months"] or USUAL_MONTHS}


def _spelled(value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return {"True": "on", "False": "off", "None": "unset", "": "unset"}.get(text, text)
