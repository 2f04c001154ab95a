"""From ids to file names, and the order in which people expect them."""

import re
import unicodedata
from itertools import count

LONGEST = 40  # characters


def distinct_names(labels: list[str]) -> list[str]:
    """File names that differ even where the file system ignores case.

    A label that is a good name already keeps it, and no repeat takes the name of another label.
    """
    stems, names = list(map(_safe, labels)), {}
    taken: set[str] = set()
    for position in sorted(range(len(labels)), key=lambda n: stems[n] != labels[n]):
        if stems[position].casefold() not in taken:
            taken.add(stems[position].casefold())
            names[position] = stems[position]
    numbers = {stem.casefold(): count(2) for stem in stems}
    for position, stem in enumerate(stems):
        while position not in names:
            name = f"{stem}-{next(numbers[stem.casefold()])}"
            if name.casefold() not in taken:
                taken.add(name.casefold())
                names[position] = name
    return [names[position] for position in range(len(labels))]


def _safe(label: str) -> str:
    """Latin letters lose their accents. In other scripts the marks are part of the spelling."""
    letters = re.sub("(?<=[A-Za-z])[\u0300-\u036f]+", "", unicodedata.normalize("NFKD", label))
    kept = (
        sign if sign == "_" or unicodedata.category(sign)[0] in "LMN" else "-"
        for sign in unicodedata.normalize("NFC", letters)
    )
    return re.sub("-+", "-", "".join(kept))[:LONGEST].strip("-") or "field"


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key by which field-2 comes before field-10."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], name
