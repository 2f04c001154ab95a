"""The files at the top of an output, which are all made from its items."""

import logging
from typing import Any

from s2superf.core.errors import some
from s2superf.core.geometry import Feature
from s2superf.export.changes import StoredChange
from s2superf.export.items import StoredItem, catalog_document
from s2superf.export.qgis.project import MARK, project_files
from s2superf.export.table import attribute_columns, spreadsheet, table_rows
from s2superf.export.trends import trends
from s2superf.export.vectors import LAYERS, gathered, vector_files
from s2superf.report.page import report_files
from s2superf.store.files import Store, json_bytes, read_json

log = logging.getLogger(__name__)

CATALOG, TABLE, EVALUATION = "catalog.json", "ndvi.csv", "evaluation.json"
PROJECTS = ("s2superf.qgs", "s2superf-latest.qgs")  # the first that the user has not saved


def overview_files(
    store: Store,
    every: list[StoredItem],
    live: list[StoredItem],
    changes: list[StoredChange],
    evaluations: list[dict[str, Any]],
) -> tuple[dict[str, bytes], bool]:
    """By name, and whether nothing had to be left out. Items come by field, then date."""
    damaged = []

    def features(path: str) -> list[Feature]:
        if not (found := read_json(store, path).get("features", [])):
            damaged.append(path)
        return list(found)

    found = trends([item for item in live if not item.span])
    layers, composites = gathered(found, features), [item for item in live if item.span]
    if damaged:
        log.warning(
            f"Left out of the layers as damaged, until its job runs: {some(sorted(damaged))}"
        )
    files = {CATALOG: json_bytes(catalog_document(every))}
    files |= report_files(found, composites, changes, evaluations)
    if every:
        attributes = list(attribute_columns(found).values())
        files |= vector_files(layers, attributes, store.exists(f"{LAYERS}/zones.gpkg"))
    if found:
        files[TABLE] = spreadsheet(table_rows(found))
    if live:
        project, mosaics = project_files(live, changes, [n for n, own in layers.items() if own])
        unsaved = [
            name for name in PROJECTS if MARK.encode() in (store.read(name) or MARK.encode())
        ]
        files |= mosaics | dict.fromkeys(unsaved[:1], project)
    return files, not damaged
