"""The files at the top of an output. All are rebuilt from its items, so none is ever stale."""

import json
from typing import Any

from s2superf.core.errors import TransientError, UsageError
from s2superf.export.items import CATALOG_ID, StoredItem, catalog_document, current
from s2superf.export.qgis.project import MARK, project_files
from s2superf.export.table import ndvi_table
from s2superf.export.vectors import gathered, vector_files
from s2superf.report.page import report_page
from s2superf.store.files import HIDDEN, Store

CATALOG, REPORT, TABLE, EVALUATION = "catalog.json", "report.html", "ndvi.csv", "evaluation.json"
PROJECT, SPARE_PROJECT = "s2superf.qgs", "s2superf-latest.qgs"
UNFINISHED = f"{HIDDEN}/index-unfinished"


def json_bytes(document: Any) -> bytes:
    return json.dumps(document, indent=1, default=str).encode()


def check_ours(store: Store) -> None:
    """Refuse a folder in which the index would replace someone else's files."""
    if f'"id": "{CATALOG_ID}"'.encode() in (store.read(CATALOG) or b""):
        return
    for name in (CATALOG, REPORT, TABLE, EVALUATION):
        if store.read(name) is not None:
            raise UsageError(
                f"{store.location} holds a {name} that s2superf did not write; "
                "choose another --output"
            )


def is_indexed(store: Store, entries: list[StoredItem]) -> bool:
    listed = store.read(CATALOG) == json_bytes(catalog_document(entries))
    return listed and not store.exists(UNFINISHED)


def mark_unindexed(store: Store) -> None:
    """Until `write_index` is through, so that the next run makes up for one that was not."""
    store.write(UNFINISHED, b"")


def write_index(
    store: Store, entries: list[StoredItem], evaluations: list[dict[str, Any]] | None = None
) -> None:
    """New `evaluations` replace the stored ones of the same fields."""
    files = {CATALOG: json_bytes(catalog_document(entries))}
    stored = json.loads(store.read(EVALUATION) or "{}").get("fields", [])
    merged = list({found["name"]: found for found in stored + (evaluations or [])}.values())
    if evaluations:
        files[EVALUATION] = json_bytes({"format_version": 1, "fields": merged})
    latest = current(entries)
    files[REPORT] = report_page(latest, merged)
    if latest:
        files[TABLE] = ndvi_table(latest)
        layers = gathered(store, latest)
        project, mosaics = project_files(latest, [name for name, own in layers.items() if own])
        files |= vector_files(store, layers) | mosaics
        for name in (PROJECT, SPARE_PROJECT):
            if MARK.encode() in (store.read(name) or MARK.encode()):
                files[name] = project
                break
    # A table that is open in Excel must not keep the others from being written.
    mark_unindexed(store)
    failures = []
    for name, content in files.items():
        try:
            # A file that is open in QGIS cannot be replaced on Windows, and most have not changed.
            if "/" not in name or store.read(name) != content:
                store.write(name, content)
        except TransientError as error:
            if name == CATALOG:  # without it, the others would look like someone else's
                raise
            failures.append(error)
    if failures:
        raise failures[0]
    store.remove(UNFINISHED)
