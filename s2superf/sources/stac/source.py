"""The scenes of a catalog that a job can read, each with its cloud mask."""

from dataclasses import dataclass
from functools import cached_property

import shapely
from odc.geo.geobox import GeoBox

from s2superf.core.errors import NoImageryError
from s2superf.core.settings import SourceSettings
from s2superf.core.times import Period
from s2superf.sources.choice import obstacle, usable, with_masks
from s2superf.sources.download import Address
from s2superf.sources.encodings import as_given
from s2superf.sources.scenes import Scene
from s2superf.sources.stac.items import probed
from s2superf.sources.stac.search import Catalog
from s2superf.store.cache import Cache


@dataclass(frozen=True)
class StacSource:
    settings: SourceSettings
    has_area: bool

    @property
    def more_dates(self) -> str:
        other = (
            "earth-search"
            if self.settings.catalog == "planetary-computer"
            else "planetary-computer"
        )
        return f"try a longer period (--months) or --catalog {other}"

    @cached_property
    def _main(self) -> Catalog:
        return Catalog(self.settings.catalog)

    def contents(self) -> list[Scene] | None:
        """A static catalog is taken whole only without an area, since a rolling job may use one."""
        catalog = self._main
        if catalog.api or (self.has_area and catalog.kind not in ("Feature", "FeatureCollection")):
            return None
        return catalog.parsed(
            catalog.items(self.settings.collection or catalog.main_collection()), self._probe
        )

    def scenes(self, shapes: list[shapely.Geometry], period: Period) -> list[Scene]:
        """Refuses early what could not be read."""
        catalog, settings = self._main, self.settings
        collection = settings.collection or catalog.main_collection()
        scenes = catalog.scenes(collection, shapes, period, self._probe)
        if not scenes:
            centre = shapes[0].centroid
            raise NoImageryError(
                f"no scenes in {collection} from {period[0]} to {period[1]} "
                f"at longitude {centre.x:.4f}, latitude {centre.y:.4f}; "
                f"check that these are not swapped, or {self.more_dates}"
            )
        scenes = as_given(usable(scenes, settings.bands, settings.requester_pays), settings)
        l1c = [scene for scene in scenes if scene.level == "L1C"]
        if settings.cloud_mask in ("auto", "s2cloudless") and len(l1c) < len(scenes):
            l1c += self._l1c_scenes(catalog, shapes, period)
        return with_masks(scenes, l1c, settings.cloud_mask, settings.requester_pays)

    def _probe(self, address: Address, identity: str, is_zarr: bool) -> GeoBox:
        if error := obstacle(address, self.settings.requester_pays):
            raise error
        return probed(address, identity, is_zarr, Cache.of(self.settings))

    def _l1c_scenes(
        self, main: Catalog, shapes: list[shapely.Geometry], period: Period
    ) -> list[Scene]:
        catalog = Catalog(self.settings.l1c_catalog) if self.settings.l1c_catalog else main
        only_cheap = self.settings.cloud_mask == "auto"
        if only_cheap and catalog.provider.l1c_is_dear:
            return []
        collection = catalog.l1c_collection()
        found = catalog.scenes(collection, shapes, period, self._probe) if collection else []
        # Items that were saved elsewhere are known by their addresses.
        return [
            s for s in found if not (only_cheap and s.address and s.address.provider.l1c_is_dear)
        ]
