"""Which field each name in an output stands for, and which job it belongs to.

A field is its job and its id as written. Its name is made from those once, and then it stays.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import shapely

from s2superf.aoi.fields import Field, full_label
from s2superf.aoi.naming import distinct_names, made_from
from s2superf.core.fingerprint import fingerprint
from s2superf.core.settings import AreaSettings
from s2superf.export.items import StoredItem
from s2superf.output.results import Results
from s2superf.store.files import HIDDEN, json_bytes, read_json

JOBS = f"{HIDDEN}/jobs"
FORMAT_VERSION = 1
SOME_GROUND, SAME_GROUND = 0.1, 0.5  # the share of two outlines' union that they have in common
SAME_OUTLINE = 2e-6  # degrees, or some 20 cm

Note = dict[str, Any]  # what a job remembers about a field


class Roster:
    def __init__(self, results: Results) -> None:
        self.results, self.store = results, results.store
        files = {name: read_json(self.store, f"{JOBS}/{name}") for name in self.store.files(JOBS)}
        self._notes: dict[str, dict[str, Note]] = defaultdict(dict)  # by job, then by name
        self._notes |= {job: record.get("fields", {}) for job, record in files.items()}
        self._job_of = {name: job for job, notes in self._notes.items() for name in notes}

    def named(self, fields: list[Field], area: AreaSettings) -> list[Field]:
        """Under the names that they have here, or else under new ones.

        Where an id does not tell, since it is repeated or its job is unknown, its ground does.
        """
        labels, job = {field.label for field in fields}, _job(area)
        stored = self._newest()

        def is_own(name: str) -> bool:
            return _is_identified(area) and self._job_of.get(name) == job

        alike = {
            name: item
            for name, item in stored.items()
            if item["field"] in labels
            and (is_own(name) or made_from(name, full_label(item["field"], area)))
        }
        pairs = [
            (index, name)
            for _, index, name in sorted(_overlaps(fields, alike, SOME_GROUND), reverse=True)
            if fields[index].label == alike[name]["field"]
        ]
        names: dict[int, str] = {}
        for index, name in sorted(pairs, key=lambda pair: not is_own(pair[1])):
            if index not in names and name in alike:
                names[index] = alike.pop(name)["name"]
        moved = defaultdict(list)
        for name, item in alike.items():
            if is_own(name) or name not in self._job_of:
                moved[item["field"]].append(name)
        for index, field in enumerate(fields):
            if index not in names and moved[field.label]:
                names[index] = moved[field.label].pop(0)
        new = [index for index in range(len(fields)) if index not in names]
        fresh = distinct_names([full_label(fields[index].label, area) for index in new], stored)
        names |= zip(new, fresh, strict=True)
        return [_as_stored(field, names[n], stored.get(names[n])) for n, field in enumerate(fields)]

    def removed(self, fields: list[Field], unusable: set[str], area: AreaSettings) -> set[str]:
        """The names of the job's fields that are gone. `unusable` ids are still there."""
        present, job = {field.name for field in fields}, _job(area)
        if area.where:
            return set()
        absent = {
            name: item
            for name, item in self._newest().items()
            if name not in present and item["field"] not in unusable
        }
        own = absent.keys() & self._notes[job] if _is_identified(area) else set()

        def may_be_own(name: str) -> bool:
            """A file that was moved, or an output of an earlier release, does not say."""
            if name in self._job_of:
                return self._job_of[name].partition("-")[0] == job.partition("-")[0]
            return bool(area.id_field) and made_from(name, full_label(absent[name]["field"], area))

        doubtful = {name: absent[name] for name in filter(may_be_own, absent)}
        return own | {name for *_, name in _overlaps(fields, doubtful, SAME_GROUND)}

    def note(self, name: str) -> Note:
        return self._notes[self._job_of[name]][name] if name in self._job_of else {}

    def enter(self, notes: dict[str, Note], area: AreaSettings) -> None:
        """These fields, by name, belong to the job from now on."""
        job, changed = _job(area), set()
        for name, note in notes.items():
            if (before := self._job_of.get(name, job)) != job:
                del self._notes[before][name]
            if self._notes[job].get(name) != note:
                changed |= {job, before}
            self._job_of[name], self._notes[job][name] = job, note
        self.results.lease.check()
        for one in changed:
            record = {"format_version": FORMAT_VERSION, "fields": self._notes[one]}
            self.store.write(f"{JOBS}/{one}", json_bytes(record))

    def _newest(self) -> dict[str, StoredItem]:
        results = self.results
        stored = {name: results.of_field(name) for name in [*results.series, *results.composites]}
        return {name: max(own, key=lambda item: item.time) for name, own in stored.items() if own}


def _as_stored(field: Field, name: str, newest: StoredItem | None) -> Field:
    """An outline that was only saved again, with other digits or in another CRS, is not redrawn."""
    if newest and newest["outline"] != field.outline_id:
        pairs = (newest.shape, field.shape), (field.shape, newest.shape)
        if all(one.buffer(SAME_OUTLINE, quad_segs=2).covers(other) for one, other in pairs):
            field = replace(field, outline_id=newest["outline"])
    return replace(field, name=name)


def _job(area: AreaSettings) -> str:
    """Without a --name, two files of one name are two jobs."""
    path = None if area.name or not area.aoi_path else str(area.aoi_path.resolve())
    column = area.id_field and area.id_field.casefold()
    return f"{fingerprint(area.title, area.layer)}-{fingerprint(column, path)}.json"


def _is_identified(area: AreaSettings) -> bool:
    """A box or a table in memory may be any job, or any part of one."""
    return bool(area.name or area.aoi_path)


def _overlaps(
    fields: list[Field], items: dict[str, StoredItem], least: float
) -> list[tuple[float, int, str]]:
    """The share in common, a field's position and a name, wherever that share is over `least`."""
    names, found = list(items), []
    tree = shapely.STRtree([item.shape for item in items.values()])
    for index, position in tree.query([field.shape for field in fields]).T.tolist():
        ours, item = fields[index].shape, items[names[position]]
        common = (
            ours.area if item["outline"] == fields[index].outline_id else (ours & item.shape).area
        )
        if (share := common / (ours.area + item.shape.area - common)) > least:
            found.append((share, index, names[position]))
    return found
