"""What a job keeps between runs, in the output's hidden folder, beyond what its items say."""

import datetime as dt
import json
import time
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from s2superf.sources.scenes import Period
from s2superf.store.files import HIDDEN, Store
from s2superf.store.work import ABANDONED_DAYS

FORMAT_VERSION = 1


def _stored(store: Store, name: str) -> dict[str, Any] | None:
    try:
        record: dict[str, Any] = json.loads(store.read(name) or b"")
        return record if record["format_version"] == FORMAT_VERSION else None
    except (ValueError, KeyError, TypeError):
        return None


def _write(store: Store, name: str, record: dict[str, Any]) -> None:
    store.write(name, json.dumps({"format_version": FORMAT_VERSION} | record, default=str).encode())


class Started(NamedTuple):
    period: Period
    scenes: set[str]


class Pin:
    """The dates that an unfinished run started with. It resumes with those, even after midnight."""

    def __init__(self, store: Store, command: str) -> None:
        self.store, self.folder = store, f"{HIDDEN}/{command}"

    def read(self) -> Started | None:
        record = _stored(self.store, f"{self.folder}/run.json")
        if (
            not record
            or time.time() - self.store.files(self.folder).get("run.json", 0)
            > ABANDONED_DAYS * 86400
        ):
            return None
        start, end = map(dt.date.fromisoformat, record["period"])
        return Started((start, end), set(record["scenes"]))

    def write(self, started: Started) -> None:
        record = {"period": started.period, "scenes": sorted(started.scenes)}
        _write(self.store, f"{self.folder}/run.json", record)

    def remove(self) -> None:
        self.store.remove(self.folder)


@dataclass(frozen=True)
class Verdict:
    """What a look at some scenes came to, where it made no new result."""

    scenes: tuple[str, ...]
    word: str  # a hash of the user's masks and excluded dates
    items: tuple[str, ...]  # the results that stand, or the one that is in the way
    error: str | None = None
    exit_code: int = 0


class Verdicts:
    """By recipe. They spare a scheduled job a second look at the same scenes."""

    def __init__(self, store: Store, name: str) -> None:
        self.store, self.name = store, name
        record = _stored(store, name) or {"series": [], "fields": {}}
        series = [tuple(scenes) for scenes in record["series"]]
        self.known = {
            recipe: Verdict(**one | {"scenes": series[one["scenes"]], "items": tuple(one["items"])})
            for recipe, one in record["fields"].items()
        }

    def keep(self, verdicts: dict[str, Verdict]) -> None:
        if verdicts == self.known:
            return
        if not verdicts:
            self.store.remove(self.name)
            return
        # Most fields share their scenes, so each list is written once.
        series = {scenes: n for n, scenes in enumerate({one.scenes for one in verdicts.values()})}
        fields = {
            recipe: asdict(verdict) | {"scenes": series[verdict.scenes]}
            for recipe, verdict in verdicts.items()
        }
        _write(self.store, self.name, {"series": list(series), "fields": fields})
