"""The dates that an unfinished run started with. It resumes with those, even after midnight."""

import datetime as dt
import logging
from contextlib import suppress
from dataclasses import replace

from s2superf.core.errors import S2SuperFError, TransientError
from s2superf.core.fingerprint import fingerprint
from s2superf.core.settings import Settings
from s2superf.output.upgrades import released_run_folder
from s2superf.pipeline.plan import Area, Job
from s2superf.pipeline.request import recorded_settings
from s2superf.store.files import HIDDEN, Store, json_bytes, read_json
from s2superf.store.work import is_abandoned

log = logging.getLogger(__name__)

FORMAT_VERSION = 2


class Checkpoint:
    """It is kept only after a stop or a passing fault. After any other, a job must move on."""

    def __init__(self, store: Store, area: Area, settings: Settings) -> None:
        self.store, self.area, self.scenes = store, area, set[str]()
        # By name, so that a changed command reuses what it can, and then clears what it replaces.
        self.folder = f"{HIDDEN}/{fingerprint(settings.title)}"
        self._released = released_run_folder(area.fields, settings)
        outlines = [(field.label, field.outline_id) for field in area.fields]
        self._command = fingerprint(recorded_settings(settings, area.like), settings.end, outlines)
        for folder in (self._released, self.folder):
            record = read_json(store, f"{folder}/run.json")
            ours = record and record.get("command", self._command) == self._command
            if ours and not is_abandoned(store, folder):
                start, end = map(dt.date.fromisoformat, record["period"])
                self.area, self.scenes = replace(area, period=(start, end)), set(record["scenes"])
        if self.scenes:
            log.info("Resuming an unfinished run with its own dates; newer ones wait for the next")

    def __enter__(self) -> "Checkpoint":
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None or (
            isinstance(error, Exception) and not isinstance(error, TransientError)
        ):
            with suppress(S2SuperFError):
                # The last held what release 0.2.0 remembered of failed fields.
                for name in (f"{self.folder}/run.json", self._released, f"{self.folder}.json"):
                    self.store.remove(name)

    def begin(self, job: Job) -> None:
        record = {"format_version": FORMAT_VERSION, "command": self._command}
        started = {"period": job.area.period, "scenes": sorted(scene.id for scene in job.scenes)}
        self.store.write(f"{self.folder}/run.json", json_bytes(record | started))
