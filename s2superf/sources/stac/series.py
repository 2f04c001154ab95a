"""The scenes of a catalog that a job can read, each with its cloud mask."""

from dataclasses import dataclass, replace

import shapely

from s2superf.errors import NoImageryError, UsageError
from s2superf.sources.download import has_keys
from s2superf.sources.pixels import S2CLOUDLESS_BANDS
from s2superf.sources.scenes import Period, Scene, same_overpass
from s2superf.sources.stac.search import Catalog


@dataclass(frozen=True)
class StacSource:
    """Its fields are the settings of the same names."""

    catalog: str
    collection: str | None
    l1c_catalog: str | None
    cloud_mask: str
    bands: tuple[str, ...]
    requester_pays: bool

    @property
    def more_dates(self) -> str:
        other = "earth-search" if self.catalog == "planetary-computer" else "planetary-computer"
        return f"try a longer period (--months) or --catalog {other}"

    def scenes(self, shapes: list[shapely.Geometry], period: Period) -> list[Scene]:
        """Refuses early what could not be read."""
        catalog = Catalog(self.catalog)
        collection = self.collection or catalog.main_collection()
        scenes = catalog.scenes(collection, shapes, period)
        if not scenes:
            centre = shapes[0].centroid
            raise NoImageryError(
                f"no scenes in {collection} from {period[0]} to {period[1]} "
                f"at longitude {centre.x:.4f}, latitude {centre.y:.4f}; "
                f"check that these are not swapped, or {self.more_dates}"
            )
        for scene in scenes:
            if error := _obstacle(scene, self.requester_pays):
                raise error
            if missing := [band for band in self.bands if band not in scene.assets]:
                raise UsageError(f"{scene.id} has no {', '.join(missing)}; ask for fewer --bands")

        candidates = [scene for scene in scenes if scene.level == "L1C"]
        if self.cloud_mask in ("auto", "s2cloudless") and len(candidates) < len(scenes):
            candidates += self._l1c_scenes(catalog, shapes, period)
        may_pay = self.requester_pays and self.cloud_mask == "s2cloudless"
        usable = [
            scene
            for scene in candidates
            if set(S2CLOUDLESS_BANDS) <= set(scene.assets) and not _obstacle(scene, may_pay)
        ]
        scenes = [_with_mask(scene, self.cloud_mask, usable) for scene in scenes]
        if self.cloud_mask != "auto" and all(scene.mask != self.cloud_mask for scene in scenes):
            if self.cloud_mask == "scl":
                raise UsageError("these scenes have no SCL; use --cloud-mask auto")
            raise UsageError(
                "s2cloudless needs L1C scenes with band 10, and no date has a readable one; "
                "give --l1c-catalog (and --requester-pays if it charges), or use --cloud-mask auto"
            )
        return scenes

    def _l1c_scenes(
        self, main: Catalog, shapes: list[shapely.Geometry], period: Period
    ) -> list[Scene]:
        catalog = Catalog(self.l1c_catalog) if self.l1c_catalog else main
        if self.cloud_mask == "auto" and catalog.provider.l1c_charges:
            return []
        collection = catalog.l1c_collection()
        return catalog.scenes(collection, shapes, period) if collection else []


def _obstacle(scene: Scene, requester_pays: bool) -> UsageError | None:
    """Why reading this scene would fail or cost money."""
    address = scene.address
    assert address
    if address.charges and not requester_pays:
        return UsageError(
            f"{scene.id} lies in a bucket that charges the requester; "
            "add --requester-pays to accept that, or choose another collection"
        )
    private = address.charges or address.provider.s3_endpoint
    if address.href.startswith("s3://") and private and not has_keys():
        return UsageError(
            f"reading {scene.id} needs your S3 keys for that service; "
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    return None


def _with_mask(scene: Scene, wanted: str, l1c_scenes: list[Scene]) -> Scene:
    if wanted in ("auto", "s2cloudless"):
        matches = [
            l1c
            for l1c in l1c_scenes
            if same_overpass(scene, l1c)
            and l1c.epsg == scene.epsg
            and (l1c.footprint & scene.footprint).area > 0.9 * scene.footprint.area
        ]
        if matches:
            return replace(
                scene, mask="s2cloudless", l1c=max(matches, key=lambda l1c: l1c.processing)
            )
    return replace(scene, mask="scl") if wanted != "none" and "scl" in scene.assets else scene
