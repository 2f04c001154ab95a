"""What an item records about how it was made."""

from pathlib import Path
from typing import Any

import numpy as np

from s2superf.aoi.geometry import area_km2
from s2superf.burst.dates import FEW_DATES, USABLE
from s2superf.catalog.scenes import Scene
from s2superf.jobs.history import mark_digests, recorded_settings
from s2superf.jobs.prepare import Survey
from s2superf.mosaic.plan import Plan, Tile
from s2superf.settings import Settings
from s2superf.sky import Sky

REASONS = {
    Sky.NO_DATA: "no data here",
    Sky.BAD_PIXEL: "saturated or bad pixels",
    Sky.MARKED_CLOUD: "marked as cloud",
}


def scenes_read(tiles: list[Tile]) -> dict[int, list[Scene]]:
    """By overpass."""
    sources = {(chunk.granule, wanted) for tile in tiles for chunk, wanted in tile.reads.items()}
    found: dict[int, dict[str, Scene]] = {}
    for granule, overpasses in sources:
        for index in overpasses:
            found.setdefault(index, {}).update({scene.id: scene for scene in granule.scenes[index]})
    return {index: [by_id[key] for key in sorted(by_id)] for index, by_id in sorted(found.items())}


def item_record(
    plan: Plan, index: int, survey: Survey, shown: int, checkpoints: list[Path], settings: Settings
) -> dict[str, Any]:
    lattice, unreadable = [], set()
    for checkpoint in checkpoints:
        with np.load(checkpoint) as archive:
            lattice.append(float(archive["lattice"]))
            unreadable.update(archive["unreadable"].tolist())

    dates: list[dict[str, Any]] = []
    for position, scenes in scenes_read(plan.tiles_of[index]).items():
        clear = float(survey.coverage.clear_share[position])
        reason = REASONS.get(survey.coverage.obstacle(position), "cloud, haze or shadow")
        if clear >= USABLE:
            reason = f"{clear:.0%} clear"
        elif not survey.coverage.covered[position] and unreadable & {s.id for s in scenes}:
            reason = "unreadable"
        dates.append(
            {
                "datetime": plan.overpasses[position].time.isoformat(),
                "scenes": [scene.id for scene in scenes],
                "orbit": scenes[0].orbit,
                "mask": "+".join(sorted({scene.mask for scene in scenes})),
                "offsets": [scene.assets["red"].offset for scene in scenes],
                "offset_from_pixels": any(scene.offset_in_doubt for scene in scenes),
                "clear_share": round(clear, 3),
                "used": clear >= USABLE,
                "shown": position == shown,
                "reason": reason,
            }
        )
    field = plan.fields[index]
    years = "-".join(dict.fromkeys([dates[0]["datetime"][:4], dates[-1]["datetime"][:4]]))
    simulated = any(scene.simulated for scene in plan.overpasses[shown].scenes)
    return {
        "field": field.label,
        "name": field.name,
        "area_ha": round(100 * area_km2(field.shape), 2),
        "credit": "Simulated data, not Sentinel-2 imagery."
        if simulated
        else f"Contains modified Copernicus Sentinel data {years}.",
        "settings": recorded_settings(settings),
        "marks": mark_digests(plan),
        "level": plan.overpasses[shown].scenes[0].level,
        "scenes": [name for date in dates if date["clear_share"] for name in date["scenes"]],
        "unreadable_scenes": sorted(unreadable),
        "dates": dates,
        "deblurred_only": len({d["datetime"][:10] for d in dates if d["used"]}) <= FEW_DATES,
        "series": [str(plan.overpasses[position].date) for position in survey.shown],
        "lattice_share": round(float(np.mean(lattice)), 2),
    }
