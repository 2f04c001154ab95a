"""What the names of files and bands say. A name is only ever evidence beside the other names."""

import datetime as dt
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import and_
from pathlib import PurePosixPath

from s2superf.core.bands import band_name
from s2superf.core.times import times_in

CODE = re.compile(r"b\d\w?|scl")
NOT_REFLECTANCE = re.compile(
    r"(?i)(true|false|natural).?colou?r|classification|(?<![a-z])(tci|pvi|aot|wvp|msk|nd[a-z]{2})(?![a-z])"
)
# Other programs' names, as ours. A red edge without a number is no band that we know, nor red.
SPELLINGS = {
    r"red.?edge.?(\d)": r"rededge\1",
    r"red.?edge": "rededge",
    r"swir.?1(?!\d)": "swir16",
    r"swir.?2(?!\d)": "swir22",
    r"narrow.?nir|nir.?narrow": "nir08",
    r"broad.?nir|nir.?broad": "b08",
    r"quality.scene.classification": "scl",
}


def words_in(text: str) -> list[str]:
    text = text.lower()
    for theirs, ours in SPELLINGS.items():
        text = re.sub(theirs, ours, text)
    return re.findall(r"[^\W_]+", text)


def band_in(text: str) -> str | None:
    """The one band that it names. A text that names several, or none, gives None."""
    return _band_among(words_in(text))


def bands_in(texts: Sequence[str]) -> list[str | None]:
    """Of the bands of one file. Beside a broad NIR, as in FORCE's, the plain one is the narrow."""
    names = list(map(band_in, texts))
    broad = ["broad" in text.lower() for text in texts]
    if ("nir", True) not in zip(names, broad, strict=True):
        return names
    return [
        "nir08" if name == "nir" and not is_broad else name
        for name, is_broad in zip(names, broad, strict=True)
    ]


def bands_of_files(paths: Iterable[PurePosixPath]) -> dict[PurePosixPath, str | None]:
    """A word names a band only where it varies between the files of one date.

    Where some of those have a code such as B04, a colour in another's name is part of a place's.
    """
    by_date = defaultdict(list)
    for path in paths:
        by_date[date_in(reversed(path.parts))].append(path)
    bands: dict[PurePosixPath, str | None] = {}
    for own in by_date.values():
        stems = [Counter(words_in(path.stem)) for path in own]
        if len(own) > 1:
            folders = [Counter(words_in(path.parent.name)) for path in own]
            stems = [a or b for a, b in zip(_varying(stems), _varying(folders), strict=True)]
        coded = [[word for word in stem if CODE.fullmatch(word)] for stem in stems]
        has_codes = any(_band_among(codes) not in (None, "scl") for codes in coded)
        for path, words, codes in zip(own, stems, coded, strict=True):
            is_other = has_codes or NOT_REFLECTANCE.search(" ".join(words))
            bands[path] = _band_among(codes if is_other else words)
    return bands


def date_in(texts: Iterable[str]) -> dt.datetime | None:
    """That of the first text with any. A period is no date, and nor is what lies in one."""
    for text in texts:
        if times := times_in(text):
            # After a time of day, ESA's names go on with that of the processing.
            is_period = not has_clock(times[0]) and len({time.date() for time in times}) > 1
            return None if is_period else times[0]
    return None


def has_clock(time: dt.datetime) -> bool:
    return time.time() != dt.time()


def _varying(names: list[Counter[str]]) -> list[Counter[str]]:
    common = reduce(and_, names)
    return [name - common for name in names]


def _band_among(words: Iterable[str]) -> str | None:
    named = {word: name for word in words if (name := band_name(word))}
    names = {name for word, name in named.items() if CODE.fullmatch(word)} or set(named.values())
    return names.pop() if len(names) == 1 else None
