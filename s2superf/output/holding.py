"""An output, held by one command from its first use to its end."""

import datetime as dt
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

from s2superf import __version__
from s2superf.core.errors import DiskFullError, S2SuperFError, UsageError
from s2superf.core.fingerprint import fingerprint
from s2superf.export.changes import CHANGES, changes_among
from s2superf.export.items import CATALOG_ID
from s2superf.output.ledger import LEDGER, Keeper, Ledger
from s2superf.output.overview import CATALOG, EVALUATION, TABLE, overview_files
from s2superf.output.results import Results
from s2superf.output.roster import Roster
from s2superf.output.upgrades import read_item
from s2superf.report.page import REPORT
from s2superf.store.files import json_bytes, read_json
from s2superf.store.opening import locked, open_store
from s2superf.store.work import remove_abandoned

SUMMARY = "last-run.json"
FORMAT_VERSION = 1  # of the summary and the evaluations


class Output(ExitStack):
    """Its items are read once, however many jobs write to it."""

    def __init__(self, location: str) -> None:
        super().__init__()
        self.store, self._held = open_store(location), False
        self.location, self._keeper = self.store.location, Keeper(self.store)
        self.callback(self._keeper.report)

    def is_ours(self) -> bool:
        store = self.store
        if store.exists(LEDGER) or read_json(store, CATALOG).get("id") == CATALOG_ID:
            return True
        return any(read_item(store, name, f"{name}/{name}.json") for name in store.folders())

    def refuse_if_foreign(self) -> None:
        found = list(filter(self.store.exists, (CATALOG, REPORT, TABLE, EVALUATION)))
        if found and not self.is_ours():
            raise UsageError(
                f"{self.location} holds a {found[0]} that s2superf did not write; "
                "choose another --output"
            )

    def hold(self) -> None:
        """Keep other runs out, and read what it holds. Until then, nothing is written."""
        if not self._held:
            self.refuse_if_foreign()
            self.lease = self.enter_context(locked(self.store))
            remove_abandoned(self.store)
            self.results = Results(self.store, self.lease, self._keeper)
            self._ledger = Ledger(self._keeper)
            self.roster, self._held = Roster(self.results), True

    def hold_existing(self) -> None:
        if not self.is_ours():
            raise UsageError(f"{self.location} holds no results; name an earlier run's --output")
        self.hold()

    def write(self, files: Mapping[str, bytes]) -> None:
        """Outside the results' folders."""
        self.lease.check()
        self._ledger.write(files)

    def add_evaluations(self, found: list[dict[str, Any]]) -> None:
        """They replace the stored ones of the same fields."""
        merged = {one["name"]: one for one in self.evaluations() + found}
        record = {"format_version": FORMAT_VERSION, "fields": list(merged.values())}
        self.write({EVALUATION: json_bytes(record)})

    def write_overview(self) -> None:
        """Unless it is intact, and shows today's items."""
        if not self._held:
            return
        every, evaluations = self.results.every, self.evaluations()
        live = self.results.live
        changes = changes_among(self.store.files(CHANGES), live)
        shown = [fingerprint(one.document) for one in every], [one.stem for one in changes]
        source = fingerprint(__version__, shown, evaluations)
        if (every or evaluations or self._ledger.overview) and not self._ledger.shows(source):
            files, whole = overview_files(self.store, every, live, changes, evaluations)
            self.lease.check()
            self._ledger.write_overview(files, source if whole else None)

    def write_summary(self, summary: dict[str, Any]) -> None:
        """Best effort, so that the error which ended the run is the one that the user sees."""
        finished = f"{dt.datetime.now(dt.UTC):%Y-%m-%dT%H:%M:%SZ}"
        content = json_bytes({"format_version": FORMAT_VERSION, "finished": finished} | summary)
        with suppress(OSError, S2SuperFError):
            # A mistyped command leaves no folder behind, but an old success must not stand either.
            if summary["exit_code"] == UsageError.exit_code and not self.is_ours():
                return
            try:
                self.hold()
                self.write({SUMMARY: content})
            except DiskFullError:
                Ledger(self._keeper).remove(SUMMARY)

    def evaluations(self) -> list[dict[str, Any]]:
        return list(read_json(self.store, EVALUATION).get("fields", []))
