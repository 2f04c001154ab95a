"""Names that change whenever anything that decides a file's content does."""

import hashlib
import json
from typing import Any


def fingerprint(*things: Any) -> str:
    text = json.dumps(things, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
