"""What `fast` and `field` share: a tile's frames, roughly aligned, each with its sensor model."""

from dataclasses import dataclass

import torch
from torch import Tensor

from s2superf.solve import align
from s2superf.solve.calibration import Calibration
from s2superf.solve.filters import cropped, frequencies, shape_of
from s2superf.solve.fit import Fit, Frames, Loss
from s2superf.solve.lattice import lattice_of
from s2superf.solve.likelihood import CHANGE_BLUR, Likelihood
from s2superf.solve.lineup import lined_up
from s2superf.solve.orbit import Orbit
from s2superf.solve.prior import principal_colours, texture_covariance
from s2superf.solve.sensor import Sensor, Sentinel2
from s2superf.solve.stacking import aligned_mean, padded_like, stacked
from s2superf.solve.warped import Warped


@dataclass(frozen=True)
class FitOptions:
    sensor: Sensor = Sentinel2()
    change_blur: float = CHANGE_BLUR
    loss: Loss = "gnll"
    first_stays: bool = False  # the canvas lies where the first frame does, and not at their mean
    edge_prior: bool = True  # False leaves plain smoothness, which cannot extend an edge's spectrum


class Start:
    """All that it has per date is in the order of its `lineup`, and on the periodic grid."""

    def __init__(
        self,
        frames: Frames,
        calibration: Calibration,
        options: FitOptions,
        fused: Tensor | None,
        *,
        leaders: int,
        longest_run: int,
    ) -> None:
        """`fused` (date,) is 0 for dates to withhold."""
        sensor, device = options.sensor, frames.values.device
        fusing = frames.weights if fused is None else frames.weights * fused[:, None, None, None]
        self.lineup = lined_up(frames.orbits, fusing, leaders, longest_run)
        order, self.size, self.factor = self.lineup.order, shape_of(frames.values), sensor.factor
        self.back = order.argsort()
        values, weights = frames.values[order], frames.weights[order]
        placed = frames.offsets is not None
        self.affine = (
            values.new_zeros(len(values), 2, 3) if placed else align.register(values, weights)
        )

        self.values, self.weights, aligned = stacked(values, weights, self.affine[:, :, 0])
        self.fusing = self.weights if fused is None else padded_like(fusing[order], self.values)
        self.basis = padded_like(align.affine_basis(self.size, device), self.values)
        self.reference = aligned_mean(aligned, self.fusing)
        self.likelihood = Likelihood(
            self.reference, calibration.noise, options.change_blur, options.loss
        )
        self.grid = frequencies(shape_of(self.values), self.factor, device)
        self.transfer = sensor.transfer(self.grid)
        self.colours, self.contrast = principal_colours(self._texture(calibration))

        self.orbits: list[tuple[slice, Orbit | Warped]] = []
        confidences = []
        for label, dates in self.lineup.runs:
            own = self.values[dates], self.weights[dates]
            lattice = sensor.lattice(lattice_of(calibration, label, device))
            if frames.offsets is None:
                self.orbits.append((dates, Orbit(*own, lattice, self.likelihood, self.factor)))
            else:
                offsets = padded_like(frames.offsets[order[dates]], self.values)
                self.orbits.append((dates, Warped(*own, offsets, self.likelihood, self.factor)))
            confidence = lattice.confidence.mean() if lattice else values.new_zeros(())
            confidences.append(confidence.expand(dates.stop - dates.start))
        self.confidences = torch.cat(confidences)

    def blurred(self, canvas: Tensor) -> Tensor:
        """The spectrum that the sensor samples."""
        return torch.fft.fft2(canvas, norm="forward") * self.transfer

    def warps(self, affine: Tensor) -> Tensor:
        """(date, 1, row, column): what the affines' linear terms displace, as row + i column."""
        return align.warps(affine[:, :, 1:], self.basis[1:])

    def fit(self, canvas: Tensor, affine: Tensor, variance: Tensor, losses: list[Tensor]) -> Fit:
        blurred, shifts, warps = self.blurred(canvas), affine[:, :, 0], self.warps(affine)
        predicted = [orbit.predict(blurred, shifts[run], warps[run]) for run, orbit in self.orbits]
        return Fit(
            cropped(canvas, (self.size[0] * self.factor, self.size[1] * self.factor)),
            cropped(torch.cat(predicted), self.size)[self.back],
            affine[self.back],
            self.confidences[self.back],
            cropped(variance, self.size)[self.back],
            torch.stack(losses),
        )

    def _texture(self, calibration: Calibration) -> Tensor:
        """(band, band) covariance: the site's, or else the tile's own."""
        if calibration.texture:
            return torch.tensor(calibration.texture).to(self.values.device, non_blocking=True)
        return texture_covariance(self.reference, self.fusing.amax(0))
