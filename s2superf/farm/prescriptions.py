"""From a field's zones and a rate for each, to what a spreader is told."""

from collections.abc import Sequence

import numpy as np
import shapely

from s2superf.core.geometry import Feature, area_km2, feature

COLUMNS = {"field": str, "zone": int, "rate": float, "unit": str, "area_ha": float, "amount": float}


def prescription(zones: list[Feature], rates: Sequence[float], unit: str) -> list[Feature]:
    """A polygon for each part of a zone, since some terminals take no multipolygons.

    `rates` run from the weakest zone to the strongest. A field with fewer zones spreads them
    evenly over that range, and a uniform field takes its middle.
    """
    places = np.linspace(0, 1, len(zones)) if len(zones) > 1 else [0.5]
    own, parts = np.interp(places, np.linspace(0, 1, len(rates)), rates).round(3).tolist(), []
    for zone, rate in zip(zones, own, strict=True):
        known = {key: zone["properties"][key] for key in ("field", "zone")}
        for part in shapely.get_parts(shapely.geometry.shape(zone["geometry"])):
            hectares = 100 * area_km2(part)
            amounts = {"area_ha": round(hectares, 4), "amount": round(rate * hectares, 2)}
            parts.append(feature(part, known | {"rate": rate, "unit": unit} | amounts))
    return parts
