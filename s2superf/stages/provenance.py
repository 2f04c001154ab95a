"""What an item records about how it was made."""

import numpy as np

from s2superf.core.sky import Sky
from s2superf.export.items import DateRecord
from s2superf.masking.dates import USABLE
from s2superf.stages.solve import Calibrations
from s2superf.stages.survey import FieldSurvey
from s2superf.tiling.layout import Plan

REASONS = {
    Sky.NO_DATA: "no data here",
    Sky.BAD_PIXEL: "saturated or bad pixels",
    Sky.MARKED_CLOUD: "marked as cloud",
}


def date_records(plan: Plan, field: int, survey: FieldSurvey, shown: int) -> list[DateRecord]:
    records, coverage = [], survey.coverage
    shares, covered = coverage.clear_share.tolist(), coverage.covered
    for index, scenes in plan.scenes_of[field].items():
        scenes = list(map(plan.as_read, scenes))
        if shares[index] >= USABLE:
            reason = f"{shares[index]:.0%} clear"
        elif not covered[index] and survey.unreadable & {scene.id for scene in scenes}:
            reason = "unreadable"
        else:
            reason = REASONS.get(coverage.obstacle(index), "cloud, haze or shadow")
        records.append(
            DateRecord(
                datetime=plan.overpasses[index].time.isoformat(),
                scenes=[scene.id for scene in scenes],
                orbit=scenes[0].orbit,
                mask="+".join(sorted({scene.mask for scene in scenes})),
                offsets=[scene.assets["red"].offset for scene in scenes],
                offset_from_pixels=any(scene.offset_from_pixels for scene in scenes),
                clear_share=round(shares[index], 3),
                used=shares[index] >= USABLE,
                shown=index == shown,
                reason=reason,
            )
        )
    return records


def credit_line(plan: Plan, field: int, shown: int) -> str:
    if any(scene.simulated for scene in plan.overpasses[shown].scenes):
        return "Simulated data, not Sentinel-2 imagery."
    years = [str(plan.overpasses[index].time.year) for index in plan.scenes_of[field]]
    span = "-".join(dict.fromkeys([years[0], years[-1]]))
    return f"Contains modified Copernicus Sentinel data {span}."


def site_figures(
    plan: Plan, field: int, survey: FieldSurvey, calibrations: Calibrations
) -> tuple[float, list[float]]:
    """Over its tiles: how far the clear dates' lattices were found, and each band's noise."""
    sites = [tile.site for tile in plan.tiles_of[field]]
    shares, orbits = survey.coverage.clear_share, [overpass.orbit for overpass in plan.overpasses]
    found = {
        site: np.average([calibrations[site].confidence(orbit) for orbit in orbits], weights=shares)
        for site in set(sites)
    }
    noise = np.mean([calibrations[site].noise for site in sites], 0)
    return round(float(np.mean([found[site] for site in sites])), 2), noise.round(4).tolist()
