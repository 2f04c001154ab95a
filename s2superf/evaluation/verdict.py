"""What the trials of a field's tiles come to."""

from dataclasses import dataclass

import numpy as np

from s2superf.aoi.fields import Field
from s2superf.core.bands import FINE
from s2superf.core.grid import PIXEL
from s2superf.evaluation.rivals import RESULT, TITLES, Sums
from s2superf.evaluation.scores import psnr
from s2superf.evaluation.trial import PICTURES, Trial, View
from s2superf.solve.evidence import RING

AGREEMENT = 0.5  # the correlation between the halves below which detail is not counted
WORTHWHILE_DB = 0.1


@dataclass(frozen=True)
class Score:
    """Of one image against the reference, in reflectance and with a peak of 1."""

    title: str
    psnr_db: float
    ssim: float
    rmse: dict[str, float]  # by band


@dataclass(frozen=True)
class Comparison:
    """With the user's reference, which lies so far east and north of the result."""

    east_m: float
    north_m: float
    scores: dict[str, Score]  # for bicubic, deblurred, result and perhaps rival

    @classmethod
    def of(cls, total: Sums) -> "Comparison":
        bands = FINE if total.bands.shape[1] > 1 else ("brightness",)
        scores = {
            key: Score(
                title,
                round(psnr(squares.mean()), 2),
                round(float(ssim), 4),
                dict(zip(bands, np.sqrt(squares).round(5).tolist(), strict=False)),
            )
            for (key, title), squares, ssim in zip(
                TITLES.items(), total.bands / total.pixels, total.ssim / total.pixels, strict=False
            )
        }
        south, east = (PIXEL * total.shift / total.pixels).tolist()
        return cls(round(east, 1), round(-south, 1), scores)

    def lines(self) -> list[str]:
        heads = "".join(f"{band:>11}" for band in self.scores["result"].rmse)
        return [
            f"Your reference lies {self.east_m:+.1f} m east and {self.north_m:+.1f} m north",
            f"{'':<20}{'PSNR, dB':>9}{'SSIM':>8}{heads}",
            *(
                f"{one.title:<20}{one.psnr_db:>9.2f}{one.ssim:>8.4f}"
                + "".join(f"{error:>11.5f}" for error in one.rmse.values())
                for one in self.scores.values()
            ),
        ]


@dataclass(frozen=True)
class Evaluation:
    field: str
    name: str
    period: tuple[str, str]
    date: str  # that is shown
    tiles: int
    error_at_10m: float  # mean absolute reflectance
    withheld_gain_db: float  # over an aligned mean; above 0 is better
    withheld_over_one_date_db: float
    finest_detail_m: float  # half the shortest wavelength on which the halves agree
    control_detail_m: float  # the same for mirrored frames
    gained: bool
    verdict: str
    # How much nearer to the reference the result is than each of these; None without one.
    reference_over_bicubic_db: float | None
    reference_over_deblurred_db: float | None
    picture: str  # within the output
    panels: list[str]
    method: str
    reference: Comparison | None
    fit: list[str]  # its files within the output, with --write-fit

    def lines(self) -> list[str]:
        rows = {
            "Error back at 10 m, reflectance": f"{self.error_at_10m:.4f}",
            "Withheld dates, against an aligned mean": f"{self.withheld_gain_db:+.2f} dB",
            "Withheld dates, against one date": f"{self.withheld_over_one_date_db:+.2f} dB",
            "Finest detail on which two halves agree": f"{self.finest_detail_m:.1f} m",
            "The same with mirrored frames (control)": f"{self.control_detail_m:.1f} m",
        }
        if self.reference_over_bicubic_db is not None:
            rows["Your reference, against bicubic"] = f"{self.reference_over_bicubic_db:+.2f} dB"
            rows["The same, against one date deblurred"] = (
                f"{self.reference_over_deblurred_db:+.2f} dB"
            )
        table = [f"  {title:<42}{value:>9}" for title, value in rows.items()]
        table += [f"  {line}" for line in (self.reference.lines() if self.reference else ())]
        return [f"{self.field}, from {self.tiles} tile(s):", *table, f"  {self.verdict}"]


def finest_detail(rings: np.ndarray) -> float:
    """Metres, from (3, ring) sums: where the correlation falls through `AGREEMENT` for good."""
    strength = np.sqrt(rings[1] * rings[2])
    # Agreement on next to nothing is not detail: both halves leak the same traces past a filter.
    correlation = rings[0] / (strength + 0.05 * strength[round(0.4 / RING)] + 1e-30)
    agreeing = np.convolve(correlation, [0.25, 0.5, 0.25], "same")
    first = 4  # the lowest rings were filtered out
    below = np.flatnonzero(agreeing[first:] < AGREEMENT)
    ring = first + (below[0] if len(below) else len(agreeing) - 1 - first)
    before, after = agreeing[ring - 1 : ring + 1]
    crossing = ring - 0.5 + np.clip((before - AGREEMENT) / max(before - after, 1e-6), 0, 1)
    return float(10 / (2 * crossing * RING))


def best_view(trials: list[Trial], field: int) -> View:
    """The largest file has the most to show."""
    views = (trial.views[field] for trial in trials)
    return max(views, key=lambda view: (bool(view.sums), view.panels, len(view.picture)))


def judged(
    field: Field, index: int, trials: list[Trial], period: tuple[str, str], date: str, method: str
) -> Evaluation:
    error, withheld, rings = (
        np.sum(parts, axis=0) for parts in list(zip(*trials, strict=True))[:3]
    )
    over_one_date, gain = (20 * np.log10(withheld[:2] / withheld[2])).tolist()
    view, total, over_rivals = best_view(trials, index), None, [None, None]
    if view.sums:
        alike = (trial.views[index] for trial in trials)
        sums = [one.sums for one in alike if one.sums and one.panels == view.panels]
        total = Sums._make(map(sum, zip(*sums, strict=True)))
        ratios = total.brightness[:RESULT] / total.brightness[RESULT]
        over_rivals = (10 * np.log10(ratios)).round(2).tolist()
    finest, control = map(finest_detail, rings)
    gained = gain > WORTHWHILE_DB and finest < min(10, 0.95 * control)
    if gained:
        verdict = (
            f"Real detail down to about {finest:.1f} m, which dates that the fit never saw confirm."
        )
    elif gain > WORTHWHILE_DB and finest < 12:  # else the gain is mere denoising
        verdict = "Unseen dates are predicted better, but finer detail needs more dates to confirm."
    else:
        verdict = "This site gained nothing beyond deblurring: no detail under 10 m is confirmed."
    return Evaluation(
        field.label,
        field.name,
        period,
        date,
        len(trials),
        round(float(error[0] / max(1, error[1])), 5),
        round(gain, 2),
        round(over_one_date, 2),
        round(finest, 1),
        round(control, 1),
        gained,
        verdict,
        over_rivals[0],
        over_rivals[1],
        f"{PICTURES}/{field.name}.jpg",
        [*list(TITLES.values())[: view.panels], *["Your reference"] * bool(total)],
        method,
        Comparison.of(total) if total else None,
        [name for trial in trials for name in trial.fit],
    )
