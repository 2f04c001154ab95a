"""Which UTM zones serve each field, and which granules serve each place."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import shapely

from s2superf.core.geometry import LONLAT, projected
from s2superf.core.grid import PIXEL, Box
from s2superf.sources.scenes import Overpass, Scene

ZONE_BLEND = 600  # metres over which one zone's tiles give way to another's
EQUATOR_ROWS = 10_000_000 // PIXEL  # south of the equator, northings count from 10,000 km


@dataclass(frozen=True, eq=False)
class Granule:
    """The scenes that share one raster grid, usually an MGRS tile."""

    epsg: int
    box: Box
    scenes: dict[int, tuple[Scene, ...]]  # by overpass, newest first

    @cached_property
    def footprints(self) -> dict[int, shapely.Geometry]:
        return {
            index: shapely.union_all([scene.footprint for scene in scenes])
            for index, scenes in self.scenes.items()
        }

    def rows_to(self, epsg: int) -> int:
        """What to add to its rows in the same zone's CRS for the other hemisphere."""
        return (self.epsg // 100 - epsg // 100) * EQUATOR_ROWS

    def box_in(self, epsg: int) -> Box:
        return self.box.moved(self.rows_to(epsg), 0)


class UtmZones:
    def __init__(self, overpasses: list[Overpass]) -> None:
        grouped: dict[tuple[int, Box], dict[int, tuple[Scene, ...]]] = defaultdict(dict)
        for index, overpass in enumerate(overpasses):
            for scene in overpass.scenes:
                scenes = grouped[scene.epsg, Box.around(tuple(scene.grid.boundingbox))]
                scenes[index] = (*scenes.get(index, ()), scene)
        self.granules = [Granule(*key, scenes) for key, scenes in sorted(grouped.items())]
        self.coverage = {epsg: self._coverage(epsg) for epsg in {g.epsg for g in self.granules}}

    def divide(self, shape: shapely.Geometry) -> dict[int, shapely.Geometry]:
        """A field's parts by EPSG code, in metres. The first is the zone that serves it best."""
        centre = shape.envelope.centroid
        whole = {
            epsg: projected(shape, LONLAT, epsg)
            for epsg in sorted(self.coverage)
            if abs((centre.x - (epsg % 100 * 6 - 183) + 180) % 360 - 180) < 25
        }

        def merit(epsg: int) -> tuple[float, bool, int]:
            share = (whole[epsg] & self.coverage[epsg]).area / max(whole[epsg].area, 1e-9)
            dates = set().union(*self.sources(epsg, Box.around(whole[epsg].bounds)).values())
            return round(share, 4), (epsg < 32700) == (centre.y >= 0), len(dates)

        parts: dict[int, shapely.Geometry] = {}
        rest, rest_epsg = shape, LONLAT
        for epsg in sorted(whole, key=merit, reverse=True):
            rest, rest_epsg = projected(rest, rest_epsg, epsg), epsg
            part = rest & self.coverage[epsg]
            if part.area > 0 and all(epsg % 100 != other % 100 for other in parts):
                parts[epsg] = part
                if part.area > rest.area * (1 - 1e-6):
                    break
                rest -= self.coverage[epsg].buffer(-ZONE_BLEND)
        return parts

    def sources(self, epsg: int, box: Box) -> dict[Granule, frozenset[int]]:
        """The overpasses to read from each granule: from one alone where that covers the box."""
        outlines = {
            granule: box.moved(-granule.rows_to(epsg), 0).outline
            for granule in sorted(self.near(epsg, box), key=lambda granule: -len(granule.scenes))
        }
        chosen: dict[Granule, set[int]] = defaultdict(set)
        for index in sorted({index for granule in outlines for index in granule.scenes}):
            touching = [
                granule
                for granule, outline in outlines.items()
                if index in granule.scenes and granule.footprints[index].intersects(outline)
            ]
            covering = [g for g in touching if g.footprints[index].contains(outlines[g])]
            for granule in covering[:1] or touching:
                chosen[granule].add(index)
        return {granule: frozenset(indices) for granule, indices in chosen.items()}

    def near(self, epsg: int, box: Box) -> list[Granule]:
        return [g for g in self._in_zone(epsg) if not (g.box_in(epsg) & box).empty]

    def _in_zone(self, epsg: int) -> list[Granule]:
        return [granule for granule in self.granules if granule.epsg % 100 == epsg % 100]

    def _coverage(self, epsg: int) -> shapely.Geometry:
        return shapely.union_all(
            [
                shapely.affinity.translate(footprint, yoff=-PIXEL * granule.rows_to(epsg))
                for granule in self._in_zone(epsg)
                for footprint in granule.footprints.values()
            ]
        )
