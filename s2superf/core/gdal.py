"""What every use of GDAL needs: its failures, and PROJ data that it can read."""

import os
import warnings
from contextlib import AbstractContextManager

import rasterio
from rasterio._err import CPLE_BaseError  # it has no public name, but copying a file raises it
from rasterio.env import PROJDataFinder, set_proj_data_search_path
from rasterio.errors import NotGeoreferencedWarning, RasterioError

GDAL_ERRORS = (RasterioError, CPLE_BaseError)


def use_working_proj_data() -> None:
    """PostGIS, QGIS and conda set variables that point to data of a version that we cannot read."""
    names = [name for name in ("PROJ_LIB", "PROJ_DATA") if name in os.environ]
    if not names:
        return
    try:
        with rasterio.Env():
            rasterio.CRS.from_epsg(32632).to_wkt()
    except rasterio.errors.CRSError:
        if own := PROJDataFinder().search_wheel():
            for name in names:  # rasterio would read them again, and so would our workers
                del os.environ[name]
            set_proj_data_search_path(own)


def unplaced_quietly() -> AbstractContextManager[None]:
    """GDAL warns of each raster that has no place, also of those that it makes in memory."""
    return warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning)
