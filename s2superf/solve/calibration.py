"""What the tiles of one site share. Plain numbers, importable without torch."""

from dataclasses import dataclass, field, replace

USUAL_NOISE = (0.0018, 0.0018, 0.0018, 0.004)  # reflectance, in red, green, blue and NIR


@dataclass(frozen=True)
class Calibration:
    """The default is that of a site about which nothing is known."""

    noise: tuple[float, ...] = USUAL_NOISE  # each band's standard deviation
    # By orbit: the two rows of `Lattice.vectors`, and then its confidence.
    lattices: dict[int, list[list[float]]] = field(default_factory=dict)
    # (band, band) covariance of the lasting texture, which the prior goes by; else the tile's own.
    texture: list[list[float]] | None = None
    resampled: bool = False  # the scenes were moved to another grid before they reached us

    def of_resampled_scenes(self) -> "Calibration":
        """A second grid beats too, and would be taken for a lattice."""
        return replace(self, lattices={}, resampled=True)

    def confidence(self, orbit: int) -> float:
        """From 0 to 1: how far that orbit's lattice was found."""
        return sum(self.lattices[orbit][2]) / 2 if orbit in self.lattices else 0.0
