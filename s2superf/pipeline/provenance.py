"""What an item records about how it was made. docs/outputs.md lists these properties."""

from typing import Any

import numpy as np

from s2superf.core.sky import Sky
from s2superf.masking.dates import FEW_DATES, USABLE, Shown, usable_days
from s2superf.pipeline.calibrate import Calibrations
from s2superf.pipeline.survey import FieldSurvey
from s2superf.solve.decoder.weights import weights_name
from s2superf.tiling.layout import Plan

REASONS = {
    Sky.NO_DATA: "no data here",
    Sky.BAD_PIXEL: "saturated or bad pixels",
    Sky.MARKED_CLOUD: "marked as cloud",
}


def provenance(
    plan: Plan,
    field: int,
    shown: Shown,
    survey: FieldSurvey,
    calibrations: Calibrations,
    method: str,
) -> dict[str, Any]:
    dates = [_date(plan, field, overpass, shown, survey) for overpass in plan.scenes_of[field]]
    sites, shares = [tile.site for tile in plan.tiles_of[field]], survey.coverage.clear_share
    lattices = {
        site: np.average(
            [calibrations[site].confidence(o.orbit) for o in plan.overpasses], weights=shares
        )
        for site in set(sites)
    }
    return {
        "credit": _credit(plan, field),
        "level": plan.overpasses[survey.shown[-1] if shown is None else shown].scenes[0].level,
        "resampled": plan.resampled,
        "deblurred_only": plan.resampled
        or len(usable_days(plan.times, survey.coverage)) <= FEW_DATES,
        "dates": dates,
        "scenes": [name for date in dates if date["clear_share"] for name in date["scenes"]],
        "unreadable_scenes": sorted(survey.unreadable),
        "series": [str(plan.overpasses[index].date) for index in survey.shown if shown is not None],
        "lattice_share": round(float(np.mean([lattices[site] for site in sites])), 2)
        * (method != "paper"),
        "noise": np.mean([calibrations[site].noise for site in sites], 0).round(4).tolist(),
        "decoder": weights_name() if method == "fast" else None,
    }


def _date(plan: Plan, field: int, index: int, shown: Shown, survey: FieldSurvey) -> dict[str, Any]:
    scenes, coverage = list(map(plan.as_read, plan.scenes_of[field][index])), survey.coverage
    share = float(coverage.clear_share[index])
    if share >= USABLE:
        reason = f"{share:.0%} clear"
    elif not coverage.covered[index] and survey.unreadable & {scene.id for scene in scenes}:
        reason = "unreadable"
    else:
        reason = REASONS.get(coverage.obstacle(index), "cloud, haze or shadow")
    return {
        "datetime": plan.times[index].isoformat(),
        "scenes": [scene.id for scene in scenes],
        "orbit": scenes[0].orbit,
        "mask": "+".join(sorted({scene.mask for scene in scenes})),
        "offsets": [scene.assets["red"].offset for scene in scenes],
        "offset_from_pixels": any(scene.offset_from_pixels for scene in scenes),
        "clear_share": round(share, 3),
        "used": share >= USABLE,
        "shown": share > 0 if shown is None else index == shown,
        "reason": reason,
    }


def _credit(plan: Plan, field: int) -> str:
    if any(scene.simulated for own in plan.scenes_of[field].values() for scene in own):
        return "Simulated data, not Sentinel-2 imagery."
    years = [str(plan.overpasses[index].time.year) for index in plan.scenes_of[field]]
    span = "-".join(dict.fromkeys([years[0], years[-1]]))
    return f"Contains modified Copernicus Sentinel data {span}."
