"""What the trials of a field's tiles come to."""

from dataclasses import dataclass

import numpy as np

from s2superf.aoi.fields import Field
from s2superf.evaluation.rivals import RIVALS
from s2superf.evaluation.trial import Trial
from s2superf.solve.evidence import RING

PICTURES = "s2superf-evaluation"
AGREEMENT = 0.5  # the correlation between the halves below which detail is not counted
WORTHWHILE_DB = 0.1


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


def judged(
    field: Field, index: int, trials: list[Trial], period: tuple[str, str], date: str
) -> Evaluation:
    error, withheld, rings = (
        np.sum(parts, axis=0) for parts in list(zip(*trials, strict=True))[:3]
    )
    over_one_date, gain = (20 * np.log10(withheld[:2] / withheld[2])).tolist()
    errors = [own for trial in trials if (own := trial.views[index].errors) is not None]
    over_rivals = [None, None]
    if errors:
        total = np.sum(errors, axis=0)
        over_rivals = (10 * np.log10(total[:2] / total[2])).round(2).tolist()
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
        [*RIVALS, *["Your reference"] * bool(errors)],
    )
