"""Which settings make one command, and so one line of results."""

from pathlib import Path
from typing import Any

from s2superf.aoi.fields import Field
from s2superf.core.errors import redacted
from s2superf.core.fingerprint import fingerprint
from s2superf.core.settings import Settings
from s2superf.export.items import without_paths

# With the field's outline and the scenes, these decide a result. `end` is not among them, so
# that a later run of a rolling job counts as the same command.
DECISIVE = {
    *("start", "months", "date", "catalog", "collection", "cloud_mask", "l1c_catalog"),
    *("scale", "bands", "method", "steps", "tile_size", "products", "crs"),
}
# Stored recipes were made without these, so they count only where they are not the default.
DECISIVE_IF_SET = {
    "cloudy_parts",
    "write_masks",
    "offset",
    "band_order",
    "indices",
    "write_fit",
    "zones",
    "zone_min_ha",
    "zone_margin",
}


def recorded_settings(settings: Settings) -> dict[str, Any]:
    """As the item shows them."""
    excluded = settings.model_dump(mode="json", include={"exclude_dates"}, exclude_defaults=True)
    return without_paths(_decisive(settings)) | excluded


def recipes_of(fields: list[Field], settings: Settings) -> list[str]:
    """Excluded dates and the user's masks are not in them. Like scenes, they bring revisions."""
    values = _decisive(settings)
    for key in ("catalog", "l1c_catalog"):
        if values[key] and Path(values[key]).exists():
            values[key] = Path(values[key]).resolve()
    values["months"] = None if settings.start else settings.months or 3
    return [fingerprint(values, field.name, field.shape.wkb_hex) for field in fields]


def _decisive(settings: Settings) -> dict[str, Any]:
    values = settings.model_dump(mode="json", include=DECISIVE)
    values |= settings.model_dump(mode="json", include=DECISIVE_IF_SET, exclude_defaults=True)
    return {
        key: redacted(value) if isinstance(value, str) else value for key, value in values.items()
    }
