"""The files at the top of an output, which are all made from its items."""

import logging
from typing import Any

from s2superf.core.errors import some
from s2superf.core.geometry import Feature
from s2superf.export.items import StoredItem, catalog_document
from s2superf.export.qgis.project import MARK, project_files
from s2superf.export.table import spreadsheet, table_rows
from s2superf.export.vectors import LAYERS, gathered, vector_files
from s2superf.report.page import report_page
from s2superf.store.files import Store, json_bytes, read_json

log = logging.getLogger(__name__)

CATALOG, REPORT, TABLE, EVALUATION = "catalog.json", "report.html", "ndvi.csv", "evaluation.json"
PROJECTS = ("s2superf.qgs", "s2superf-latest.qgs")  # the first that the user has not saved


def overview_files(
    store: Store, every: list[StoredItem], live: list[StoredItem], evaluations: list[dict[str, Any]]
) -> tuple[dict[str, bytes], bool]:
    """By name, and whether nothing had to be left out. Items come by field, then date."""
    damaged = []

    def features(path: str) -> list[Feature]:
        if not (found := read_json(store, path).get("features", [])):
            damaged.append(path)
        return list(found)

    layers = gathered(live, features)
    if damaged:
        log.warning(
            f"Left out of the layers as damaged, until its job runs: {some(sorted(damaged))}"
        )
    files = {CATALOG: json_bytes(catalog_document(every)), REPORT: report_page(live, evaluations)}
    if every:
        files |= vector_files(layers, store.exists(f"{LAYERS}/zones.gpkg"))
    if live:
        project, mosaics = project_files(live, [name for name, own in layers.items() if own])
        unsaved = [
            name for name in PROJECTS if MARK.encode() in (store.read(name) or MARK.encode())
        ]
        files |= {
            TABLE: spreadsheet(table_rows(live)),
            **mosaics,
            **dict.fromkeys(unsaved[:1], project),
        }
    return files, not damaged
