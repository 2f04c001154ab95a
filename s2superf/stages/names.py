"""The names of a job's intermediate files. Each is a hash of all that decides its content.

So a file that is there needs no making, and that is all there is to resuming.
"""

from dataclasses import dataclass
from functools import cache

from s2superf import __version__
from s2superf.core.fingerprint import fingerprint
from s2superf.sources.scenes import Scene
from s2superf.tiling.blocks import pieces_of
from s2superf.tiling.layout import Plan, Supply, Tile

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Screening:
    """The settings, of the same names, that decide a burst."""

    bands: tuple[str, ...]
    cloud_mask: str
    skip_unreadable: bool


def mark_digests(plan: Plan) -> dict[str, str]:
    """A hash of the user's masks for each overpass that has any, by its time."""
    return {
        plan.overpasses[index].time.isoformat(): fingerprint([(m.sky, m.digest) for m in marks])
        for index, marks in sorted(plan.marks_of.items())
    }


class Names:
    def __init__(self, plan: Plan, screening: Screening) -> None:
        self.plan, self.screening = plan, screening
        self._common = fingerprint(FORMAT_VERSION, __version__, screening, mark_digests(plan))
        self._series, self._tile = cache(self._series_digest), cache(self._tile_digest)

    def burst(self, tile: Tile) -> str:
        return f"{self._tile(tile)}.burst.npz"

    def piece(self, tile: Tile, number: int) -> str:
        return f"{self._tile(tile)}.piece-{number}.npz"

    def pieces(self, tile: Tile) -> list[str]:
        return [self.piece(tile, number) for number, _ in enumerate(pieces_of(tile))]

    def thumbnails(self, tile: Tile) -> str:
        """Every survey writes them anew, since they follow the fields."""
        return f"{self._tile(tile)}.thumbnails.npz"

    def layers(self, tile: Tile, *deciding: object) -> str:
        return fingerprint(self._tile(tile), *deciding)

    def _tile_digest(self, tile: Tile) -> str:
        return fingerprint(self._common, tile.epsg, tile.extent, self._series(tile.series))

    def _series_digest(self, series: Supply) -> str:
        overpasses = self.plan.overpasses
        return fingerprint(
            [
                (
                    granule.box,
                    overpasses[n].time,
                    overpasses[n].orbit,
                    *(_read(self.plan.as_read(scene)) for scene in granule.scenes[n]),
                )
                for granule, indices in series.sources.items()
                for n in sorted(indices)
            ]
        )


def _read(scene: Scene) -> tuple[object, ...]:
    red = scene.assets["red"]
    return (
        scene.identity,
        red.band.identity,
        red.offset,
        scene.mask,
        scene.l1c and scene.l1c.identity,
    )
