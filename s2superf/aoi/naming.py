"""From ids to file names, and the order in which people expect them."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import count

LONGEST = 40  # characters


def distinct_names(labels: list[str], in_use: Iterable[str] = ()) -> list[str]:
    """File names that differ even where the file system ignores case.

    A label that is a good name already keeps it, and no repeat takes the name of another label.
    """
    stems, names = list(map(_safe, labels)), {}
    taken = {name.casefold() for name in in_use}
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


def made_from(name: str, label: str) -> bool:
    """Whether any release could have given a label that name. They differ in signs and marks."""

    def letters(text: str) -> str:
        return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))

    stems = name, re.sub(r"-\d+$", "", name)
    was_cut = len(stems[1]) >= LONGEST - 1 and letters(label).startswith(letters(stems[1]))
    return was_cut or _safe(label) in stems or letters(label) in map(letters, stems)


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
