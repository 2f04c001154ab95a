"""Names that change whenever anything that decides a file's content does."""

import dataclasses
import datetime as dt
import hashlib
import json
from io import BufferedIOBase
from pathlib import PurePath
from typing import Any

import numpy as np
import shapely
from odc.geo.geobox import GeoBox
from pydantic import BaseModel

DIGITS = 16


def fingerprint(*values: Any) -> str:
    """Of typed values, with all that they hold."""
    return digest(json.dumps(values, sort_keys=True, default=_plain).encode())


def digest(content: bytes | BufferedIOBase) -> str:
    """Of a file's bytes, or of an open file."""
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()[:DIGITS]
    return hashlib.file_digest(content, "sha256").hexdigest()[:DIGITS]


def _plain(value: Any) -> Any:
    """A field counts unless it says `compare=False`.

    One at its default is left out, so that a release can add a field and outdate nothing.
    """
    match value:
        case dt.date() | PurePath():
            return str(value)
        case shapely.Geometry():
            return value.wkb_hex
        case np.ndarray():
            return value.shape, digest(value.tobytes())
        case GeoBox():
            return str(value.crs), value.shape.yx, tuple(value.transform)[:6]
        case BaseModel():
            return value.model_dump(mode="json", exclude_defaults=True)
    own = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
    return {
        field.name: held
        for field, held in own
        if field.compare and (field.default is dataclasses.MISSING or held != field.default)
    }
