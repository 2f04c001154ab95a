"""VRT files, which show many rasters as one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from odc.geo.geobox import GeoBox
from rasterio.dtypes import dtype_rev, typename_fwd

from s2superf.core.grid import Box
from s2superf.export.styles import TEMPLATES


class Placed(NamedTuple):
    file: str  # from the VRT's own folder
    box: Box  # its rows and columns in the VRT


def vrt(
    grid: GeoBox, bands: list[dict[str, Any]], sources: list[Placed], tags: Mapping[str, str]
) -> bytes:
    """`bands` are an asset's `raster:bands`. Later sources lie on top."""
    text = TEMPLATES.get_template("mosaic.vrt").render(
        grid=grid,
        tags=tags,
        bands=bands,
        data_type=typename_fwd[dtype_rev[bands[0]["data_type"]]],
        colour=[band["name"] for band in bands[:3]] == ["red", "green", "blue"],
        sources=sources,
    )
    return text.encode()
