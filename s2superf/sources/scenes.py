"""What any source gives: scenes, which group into overpasses."""

import datetime as dt
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from s2superf.core.geometry import LONLAT, projected
from s2superf.core.times import Period
from s2superf.sources.download import Address, Downloads
from s2superf.sources.orbits import orbit_labels
from s2superf.sources.providers import OTHER

Mask = Literal["scl", "s2cloudless", "none"]
FIRST_BASELINE_WITH_OFFSET = 4.0
SAME_PASS = 240  # seconds; neighbouring orbits pass ten minutes apart in the day


class Source(Protocol):
    @property
    def more_dates(self) -> str:
        """What to tell a user who has too few."""

    def contents(self) -> list["Scene"] | None:
        """All its scenes, if it is a closed set that the user holds."""

    def scenes(self, shapes: list[shapely.Geometry], period: Period) -> list["Scene"]:
        """Those of the period that touch a shape, which is in degrees. No pixel is read."""


class StoredBand(Protocol):
    """A dataclass, whose fields change when its numbers do."""

    def read(self, grid: GeoBox, resampling: str, downloads: Downloads) -> np.ndarray:
        """Its stored numbers on any grid, as float32 with NaN for no data."""


@dataclass(frozen=True)
class Asset:
    band: StoredBand
    scale: float | None  # None where it is unstated: counts then have the usual one
    offset: float  # reflectance = number x scale + offset


@dataclass(frozen=True, kw_only=True)
class Scene:
    """Items store its fingerprint, so a field that is added needs a default."""

    id: str
    time: dt.datetime  # UTC
    epsg: int
    grid: GeoBox  # of the 10 m bands
    # Where it has data, in its own CRS. Its last digits depend on the version of PROJ.
    footprint: shapely.Geometry = field(compare=False)
    assets: dict[str, Asset]
    datatake: str | None = None  # the same for all items and reprocessings of one overpass
    orbit: int | None = None
    level: Literal["L1C", "L2A"] = "L2A"
    processing: tuple[float, str] = (0, "")  # baseline and generation time: larger is newer
    address: Address | None = field(default=None, compare=False)  # tells who serves its files
    offset_in_doubt: bool = False  # only the pixels can tell whether they still hold the offset
    offset_from_pixels: bool = False  # and they have told
    resampled: bool = False  # so that its aliasing cannot be undone
    simulated: bool = False
    mask: Mask = "none"
    l1c: "Scene | None" = None  # what s2cloudless reads

    @property
    def identity(self) -> str:
        """Changes with the pixels: a reprocessed scene may keep its id."""
        return f"{self.id}@{self.processing[1]}" if self.processing[1] else self.id

    def with_offset(self, offset: float, from_pixels: bool = True) -> "Scene":
        assets = {name: replace(asset, offset=offset) for name, asset in self.assets.items()}
        return replace(self, assets=assets, offset_in_doubt=False, offset_from_pixels=from_pixels)


@dataclass(frozen=True)
class Overpass:
    """One frame of the series."""

    time: dt.datetime
    orbit: int
    scenes: tuple[Scene, ...]  # newest processing first

    @property
    def date(self) -> dt.date:
        return self.time.date()


def orbit_in(name: str) -> int | None:
    """From a product's name, as ESA writes it."""
    match = re.search(r"_R(\d{3})_", name)
    return int(match[1]) if match else None


def baseline_in(name: str) -> float | None:
    match = re.search(r"_N(\d{4})_", name)
    return int(match[1]) / 100 if match else None


def group_overpasses(scenes: list[Scene]) -> list[Overpass]:
    """In time order."""
    groups: list[list[Scene]] = []
    for scene in sorted(scenes, key=lambda scene: (scene.time, scene.id)):
        group = next((group for group in groups[-4:] if same_overpass(group[-1], scene)), None)
        if group is None:
            groups.append([scene])
        else:
            group.append(scene)

    named = [next((scene.orbit for scene in group if scene.orbit), None) for group in groups]
    orbits = orbit_labels([group[0].time for group in groups], named)
    return [
        Overpass(
            group[0].time,
            orbit,
            tuple(sorted(group, key=lambda scene: (scene.processing, scene.id), reverse=True)),
        )
        for group, orbit in zip(groups, orbits, strict=True)
    ]


def same_overpass(one: Scene, other: Scene) -> bool:
    if one.datatake and other.datatake:
        return one.datatake == other.datatake
    return abs((one.time - other.time).total_seconds()) < SAME_PASS


def connection_limit(scenes: Iterable[Scene]) -> int:
    """How many requests for these scenes may be in flight, over all workers."""
    addresses = (own.address for scene in scenes for own in (scene, scene.l1c) if own)
    return min((a.provider.connections for a in addresses if a), default=OTHER.connections)


def touches(scene: Scene, index: shapely.STRtree) -> bool:
    outline = projected(scene.footprint, scene.epsg, LONLAT)
    if outline.is_empty or outline.bounds[2] - outline.bounds[0] < 180:
        return len(index.query(outline, "intersects")) > 0
    # It lies across the antimeridian, so compare on its own grid.
    near = (shape for shape in index.geometries if abs(shape.bounds[0]) > 165)
    return any(scene.footprint.intersects(projected(shape, LONLAT, scene.epsg)) for shape in near)
