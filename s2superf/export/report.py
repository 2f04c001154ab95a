"""One offline page about everything in an output."""

import base64
from typing import Any

from s2superf import __version__
from s2superf.export.items import Entry
from s2superf.export.styles import TEMPLATES
from s2superf.export.table import row_flags
from s2superf.products import MOST_DATES, MOST_UNCERTAINTY, RAMP
from s2superf.store.files import Store

# With these two limits the page stays under 20 MB.
DETAIL_BYTES = 14_000_000
MOST_ROWS = 5000
PICTURES = (
    *("preview-after", "preview-before", "preview-filled"),
    *("preview-dates", "preview-uncertainty", "timeline"),
)


def report_page(store: Store, entries: list[Entry], evaluations: list[dict[str, Any]]) -> bytes:
    """Every result gets a row, and the newest get their pictures, as many as fit."""
    newest_first = sorted(entries, key=lambda entry: entry.date, reverse=True)
    flags = dict(zip((entry.id for entry in entries), row_flags(entries), strict=True))
    details: list[str] = []
    room = DETAIL_BYTES
    for entry in newest_first:
        pictures = {
            name: _data_url(store, entry, name)
            for name in PICTURES
            if name in entry.document["assets"]
        }
        details.append(
            TEMPLATES.get_template("result.html").render(
                entry=entry,
                pictures=pictures,
                flags=flags[entry.id],
                first=not details,
                ramp=RAMP,
                most_dates=MOST_DATES,
                most_uncertainty=MOST_UNCERTAINTY,
            )
        )
        room -= len(details[-1].encode())
        if room < 0:
            details.pop()
            break
    page = TEMPLATES.get_template("report.html").render(
        rows=newest_first[:MOST_ROWS],
        total=len(entries),
        flags=flags,
        details=details,
        evaluations=evaluations[:MOST_ROWS],
        pixel_sizes=sorted({round(10 / entry["settings"]["scale"], 2) for entry in entries}) or [2],
        credits=sorted({entry["credit"] for entry in entries}),
        version=__version__,
    )
    return page.encode()


def _data_url(store: Store, entry: Entry, asset: str) -> str:
    content = base64.b64encode(store.read(entry.path(asset)) or b"").decode()
    return f"data:{entry.document['assets'][asset]['type']};base64,{content}"
