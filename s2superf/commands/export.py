"""`s2superf export`: a part of an output that stands by itself, made without solving."""

import logging
import shutil
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from s2superf.aoi.features import Features, matching
from s2superf.core.errors import UsageError, some
from s2superf.core.settings import ExportSettings, ZoneSettings
from s2superf.export.changes import CHANGES, changes_among
from s2superf.export.items import StoredItem
from s2superf.export.table import spreadsheet
from s2superf.export.vectors import write_layer
from s2superf.farm.prescriptions import COLUMNS, prescription
from s2superf.output.holding import Output
from s2superf.pipeline.advising import ZONES, advise_seasons
from s2superf.store.files import HIDDEN, json_bytes, read_json
from s2superf.store.local import LocalStore, write_failures

log = logging.getLogger(__name__)

PRESCRIPTIONS = "prescriptions"
RECORD = f"{HIDDEN}/export.json"  # its files' digests, by which it can be replaced safely
FORMAT_VERSION = 1
COMPRESSED = (".tif", ".jpg", ".webp")  # already, so that a zip would only take time over them


@dataclass(frozen=True)
class Prescribed:
    field: str
    date: str  # of the result whose zones it has
    zones: int
    area_ha: float
    amount: float  # of the product: each rate times its hectares
    unit: str
    file: str  # within the export


@dataclass(frozen=True)
class Export:
    path: str
    fields: list[str]
    results: int
    prescriptions: list[Prescribed]

    def lines(self) -> list[str]:
        lines = [f"Exported {self.results} result(s) of {len(self.fields)} field(s) to {self.path}"]
        if own := self.prescriptions:
            amount, area = sum(one.amount for one in own), sum(one.area_ha for one in own)
            total = f"{amount:,.1f} {own[0].unit} in all, on {area:,.2f} ha"
            lines.append(f"{len(own)} prescription(s) in {PRESCRIPTIONS}: {total}")
        return lines


def export_results(**options: Any) -> Export:
    """Copy the fields of an `output` that meet `where` into the folder or the zip `to`.

    It gets a report, a table and layers of its own. With `rates`, each field gets a prescription.
    """
    settings = ExportSettings.of(**options)
    target = Path(settings.to).expanduser().resolve()
    with Output(settings.output) as source, write_failures(target):
        source.hold_existing()
        _check_free(target, source.location, settings.overwrite)
        items = _chosen(source.results.live, settings)
        target.parent.mkdir(parents=True, exist_ok=True)
        # Beside the target, so that it appears whole or not at all.
        with tempfile.TemporaryDirectory(prefix=".s2superf-", dir=target.parent) as scratch:
            folder = Path(scratch, target.stem)
            prescriptions = _fill(folder, source, items, settings)
            if target.suffix.lower() == ".zip":
                folder = _zipped(folder)
            elif target.exists():
                target.rename(Path(scratch, f"{target.stem}.replaced"))
            folder.replace(target)
    fields = list({item["name"]: item["field"] for item in items}.values())
    return Export(str(target), fields, len(items), prescriptions)


def _check_free(target: Path, source: str, overwrite: bool) -> None:
    if "://" not in source and Path(source).is_relative_to(target):
        raise UsageError("--to must not be the output itself, nor hold it; name a new folder")
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    if not overwrite:
        raise UsageError(f"{target} exists; add --overwrite to replace it, or change --to")
    if target.is_file() != (target.suffix.lower() == ".zip"):
        raise UsageError(f"{target} is in the way, and is no earlier export; change --to")
    if target.is_dir():
        known = read_json(LocalStore(str(target)), RECORD).get("digests", {})
        found = _digests(target)
        if theirs := sorted(name for name in found if found[name] != known.get(name)):
            raise UsageError(
                f"{target} holds files that export did not write, or that have changed "
                f"({some(theirs)}); move them, or change --to"
            )


def _chosen(items: list[StoredItem], settings: ExportSettings) -> list[StoredItem]:
    """A field goes by its newest result's attributes."""
    if settings.where and items:
        newest = list({item["name"]: item for item in items}.values())
        rows = [item["attributes"] for item in newest]
        if not any(name.casefold() == "field" for row in rows for name in row):
            rows = [row | {"field": item["field"]} for row, item in zip(rows, newest, strict=True)]
        positions = matching(Features([None] * len(rows), rows, None), settings.where)
        names = {newest[position]["name"] for position in positions}
        items = [item for item in items if item["name"] in names]
    start, end = settings.start, settings.end
    items = [
        item
        for item in items
        if not (start and min(item.span or [item.date]) < start) and not (end and item.date > end)
    ]
    if not items:
        raise UsageError("those fields have no result on those dates; widen --start and --end")
    return items


def _fill(
    folder: Path, source: Output, items: list[StoredItem], settings: ExportSettings
) -> list[Prescribed]:
    source.results.inspect(items)
    if lost := [f"{one.id}/{name}" for one in items for name in source.results.damage(one)]:
        raise UsageError(f"missing or changed: {some(sorted(lost))}; run the job again to mend it")
    names = {item["name"] for item in items}
    evaluations = [found for found in source.evaluations() if found["name"] in names]
    changes = changes_among(source.store.files(CHANGES), items)
    files = [f"{item.id}/{name}" for item in items for name in (*item["files"], item.file)]
    extras = [f"{one.stem}.{kind}" for one in changes for kind in ("tif", "qml")]
    extras += [found["picture"] for found in evaluations if found.get("picture")]
    for name in [*files, *filter(source.store.exists, extras)]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        source.store.get(name, folder / name)
    with Output(str(folder)) as copy:
        copy.hold()
        if evaluations:
            copy.add_evaluations(evaluations)
        prescriptions = _prescribe(copy, folder / PRESCRIPTIONS, settings) if settings.rates else []
        copy.write_overview()
        copy.results.keeper.discard()
    shutil.rmtree(folder / HIDDEN)
    record = {"format_version": FORMAT_VERSION, "digests": _digests(folder)}
    LocalStore(str(folder)).write(RECORD, json_bytes(record))
    return prescriptions


def _prescribe(output: Output, folder: Path, settings: ExportSettings) -> list[Prescribed]:
    """From each field's last result that has zones."""
    results, found = output.results, []
    last = {item["name"]: item for item in results.live if item["zones"]}
    if not last:
        raise UsageError("none of those results has zones to give --rates to; run with --zones 3")
    if without := sorted({item["field"] for item in results.live if item["name"] not in last}):
        log.warning(f"No prescription for {some(without)}, for want of zones")
    folder.mkdir()
    for name, item in last.items():
        if item.has_earlier_advice:  # whose zones left out the headland
            recorded = {k: v for k, v in item["settings"].items() if k in ZoneSettings.model_fields}
            advise_seasons(results, [[item]], {item.id}, ZoneSettings.of(**recorded))
        zones = read_json(output.store, f"{item.id}/{ZONES}")["features"]
        if len(zones) > len(settings.rates):
            raise UsageError(
                f"{item['field']} has {len(zones)} zones, but --rates has {len(settings.rates)}; "
                "give a rate for each zone, from the weakest on"
            )
        parts = prescription(zones, settings.rates, f"{settings.unit}/ha")
        write_layer(folder / f"{name}.shp", name, parts, COLUMNS)
        area, amount = (sum(p["properties"][key] for p in parts) for key in ("area_ha", "amount"))
        figures = len(zones), round(area, 2), round(amount, 1), settings.unit
        found.append(
            Prescribed(item["field"], str(item.date), *figures, f"{PRESCRIPTIONS}/{name}.shp")
        )
    (folder / "totals.csv").write_bytes(spreadsheet(list(map(asdict, found))))
    return found


def _zipped(folder: Path) -> Path:
    archive = folder.with_name(f"{folder.name}.zip")
    with ZipFile(archive, "w", strict_timestamps=False) as opened:
        for path in sorted(folder.rglob("*")):
            method = ZIP_STORED if path.suffix in COMPRESSED else ZIP_DEFLATED
            opened.write(path, path.relative_to(folder.parent), method, compresslevel=1)
    return archive


def _digests(folder: Path) -> dict[str, str | None]:
    store = LocalStore(str(folder))
    return {name: store.digest(name) for name in store.files("") if not name.startswith(HIDDEN)}
