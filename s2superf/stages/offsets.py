"""Let the tiles of a survey vote on each scene's offset."""

from collections import Counter

import numpy as np

from s2superf.masking.levels import true_offsets
from s2superf.stages.survey import Survey
from s2superf.tiling.layout import Plan

VOTES = 1 / 3  # of the tiles with data; under cloud the others cannot tell


def contradicted_offsets(plan: Plan, survey: Survey) -> dict[str, float]:
    """The true ones, by scene id."""
    votes: Counter[tuple[str, float]] = Counter()
    voters: Counter[str] = Counter()
    for tile, levels in survey.levels.items():
        scenes = [
            [
                s
                for granule, own in tile.series.sources.items()
                if index in own
                for s in granule.scenes[index]
            ]
            for index in tile.series.overpasses
        ]
        stated = np.array([own[0].assets["red"].offset for own in scenes])
        found, known = true_offsets(levels, stated), np.isfinite(levels).all((1, 2))
        for date in np.flatnonzero(known):
            for scene in scenes[date]:
                voters[scene.id] += 1
                if found[date] != stated[date] == scene.assets["red"].offset:
                    votes[scene.id, float(found[date])] += 1
    return {
        name: offset for (name, offset), count in votes.items() if count >= VOTES * voters[name]
    }
