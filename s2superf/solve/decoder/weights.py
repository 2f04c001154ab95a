"""Where the weights lie, and the name that results know them by. Importable without torch."""

import hashlib
from functools import cache
from pathlib import Path

WEIGHTS = Path(__file__).with_name("weights.npz")  # plain arrays, so loading them runs no code
DIGITS = 12


@cache
def weights_name() -> str:
    """The start of the file's SHA-256."""
    return hashlib.sha256(WEIGHTS.read_bytes()).hexdigest()[:DIGITS]
