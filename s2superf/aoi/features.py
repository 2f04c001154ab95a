"""Features as a source holds them, and the words of their attributes."""

import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import shapely

from s2superf.core.errors import UsageError

_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d+)?([eE][-+]?\d+)?")
MOST_STEPS = 200_000_000  # of SQLite's machine, for one --where
MOST_ATTRIBUTES, LONGEST_ATTRIBUTE = 100, 500  # that a field keeps, and the characters of each
# A row's number and KML's styling, which say nothing of a field.
TECHNICAL = ("fid", "altitudeMode", "tessellate", "extrude", "visibility", "drawOrder", "icon")


@dataclass(frozen=True)
class Features:
    geometries: list[shapely.Geometry | None]
    attributes: list[dict[str, Any]]
    crs: str | None  # None where the source states none
    degrees_by_default: bool = False  # whether no CRS means longitude and latitude
    files: list[str] | None = None  # the name of each one's file, where each field has its own

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.attributes for column in row))


@dataclass(frozen=True)
class Undecodable:
    """Text that is not in its file's encoding. That matters only if someone asks for it."""

    file: str


def spelled(value: Any) -> str:
    """As the user wrote it, on one line; empty for a missing value."""
    if isinstance(value, Undecodable):
        raise UsageError(
            f"the text in {value.file} is not in the encoding that was assumed; "
            "name its own with --aoi-encoding, such as cp1252"
        )
    if isinstance(value, float | np.floating):  # whole numbers beside gaps often come as floats
        return "" if np.isnan(value) else np.format_float_positional(value, trim="-")
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    text = ", ".join(map(str, value)) if isinstance(value, list | np.ndarray) else str(value)
    text = re.sub("[\ud800-\udfff]", "\ufffd", text)
    return re.sub(r"[\s\x00-\x1f]*[\x00-\x1f][\s\x00-\x1f]*", " ", text).strip()


def common_attributes(rows: list[dict[str, Any]]) -> dict[str, str]:
    """As text, those that all rows have alike. Text that cannot be decoded is left out."""
    common = {}
    for column, value in rows[0].items():
        if spelled(column) in ("", *TECHNICAL) or any(
            isinstance(r.get(column), Undecodable | bytes) for r in rows
        ):
            continue
        if (text := spelled(value)) and all(spelled(row.get(column)) == text for row in rows[1:]):
            common[spelled(column)] = text[:LONGEST_ATTRIBUTE]
    return dict(islice(common.items(), MOST_ATTRIBUTES))


def matching(features: Features, where: str) -> list[int]:
    """The positions of the features for which an SQL condition holds, whatever their format."""
    named = {
        str(c).casefold(): c for c in features.columns if str(c).casefold() in where.casefold()
    }
    columns = [[spelled(row.get(c)) or None for row in features.attributes] for c in named.values()]
    # A column with an id such as 007 is text, so that 7 does not match it.
    kinds = ["NUMERIC" if all(map(_NUMBER.fullmatch, filter(None, c))) else "TEXT" for c in columns]
    quoted = ['"' + str(name).replace('"', '""') + '"' for name in named.values()]
    layout = ", ".join(["_position", *map(" ".join, zip(quoted, kinds, strict=True))])
    known = ", ".join(map(str, features.columns)) or "none"
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            database.execute(f"CREATE TABLE features ({layout})")
            rows = zip(range(len(features.attributes)), *columns, strict=True)
            database.executemany(f"INSERT INTO features VALUES (?{', ?' * len(columns)})", rows)
            database.set_progress_handler(lambda: 1, MOST_STEPS)
            found = database.execute(f"SELECT _position FROM features WHERE ({where}\n)").fetchall()
        except (sqlite3.Error, ValueError) as error:
            raise UsageError(
                f"--where: {error}; write it like \"crop = 'maize'\", with: {known}"
            ) from None
    if not found:
        raise UsageError(f"--where matches no feature; the attributes are: {known}")
    return [position for (position,) in found]
