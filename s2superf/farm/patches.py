"""Weak patches: spots, followed through a field's dates.

A spot must be plain on one date. It then counts on the dates before and after for as long as it
shows at all, so that a patch near the threshold does not come and go.
"""

import datetime as dt
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import shapely

from s2superf.core.geometry import Feature

OVERLAP = 0.3  # the share of the smaller of two spots that they have in common, if they are one
LOOK_BACK = 2  # dates that were searched; a spot may be hidden or washed out on one of them
LONGEST_GAP = dt.timedelta(days=45)
GROWTH = 4  # how many times larger than a plain spot a faint one may be, and still be the same
DIGITS = 5  # of a degree, or about a metre


class Sighting(NamedTuple):
    date: dt.date
    spot: Feature
    shape: shapely.Geometry

    @property
    def plain(self) -> bool:
        """Releases that knew no faint spots stored only plain ones."""
        return bool(self.spot["properties"].get("plain", True))


def follow(series: Sequence[tuple[dt.date, list[Feature]]]) -> list[list[Feature]]:
    """Each date's patches, numbered from the largest, from each date's spots in time order."""
    dated = [
        [Sighting(day, spot, shapely.geometry.shape(spot["geometry"])) for spot in spots]
        for day, spots in series
    ]
    sightings = [one for own in dated for one in own]
    neighbours: list[list[int]] = [[] for _ in sightings]
    for one, other in _pairs(dated):
        neighbours[one].append(other)
        neighbours[other].append(one)

    # By position, the area of the plain spot that each patch goes back to.
    patches = {n: one.shape.area for n, one in enumerate(sightings) if one.plain}
    waiting = list(patches)
    while waiting:
        known = waiting.pop()
        for other in neighbours[known]:
            if other not in patches and sightings[other].shape.area <= GROWTH * patches[known]:
                patches[other] = patches[known]
                waiting.append(other)

    days: dict[int, set[dt.date]] = {}  # on which each has been seen so far
    found: dict[dt.date, list[Feature]] = {day: [] for day, _ in series}
    for n in sorted(patches):
        earlier = (days[other] for other in neighbours[n] if other in days)
        days[n], own = {sightings[n].date}.union(*earlier), found[sightings[n].date]
        own.append(_patch(sightings[n], len(own) + 1, days[n]))
    return list(found.values())


def _pairs(dated: list[list[Sighting]]) -> Iterator[tuple[int, int]]:
    """The positions, among all dates' sightings, of those that are the same on nearby dates."""
    first, recent = 0, list[tuple[int, list[Sighting]]]()
    for own in dated:
        tree = shapely.STRtree([one.shape for one in own])
        for start, earlier in recent:
            for position, old in enumerate(earlier, start):
                for n in tree.query(old.shape).tolist():
                    new = own[n]
                    enough = OVERLAP * min(old.shape.area, new.shape.area)
                    if new.date - old.date <= LONGEST_GAP and (old.shape & new.shape).area > enough:
                        yield position, first + n
        recent, first = [*recent, (first, own)][-LOOK_BACK:], first + len(own)


def _patch(sighting: Sighting, number: int, days: set[dt.date]) -> Feature:
    """With a point as deep inside it as can be, to walk to."""
    reach = shapely.maximum_inscribed_circle(sighting.shape, 10**-DIGITS)
    longitude, latitude = (round(n, DIGITS + 1) for n in reach.coords[0])
    properties = {key: v for key, v in sighting.spot["properties"].items() if key != "plain"}
    properties |= {"number": number, "since": str(min(days)), "dates_seen": len(days)}
    return sighting.spot | {"properties": properties | {"lat": latitude, "lon": longitude}}
