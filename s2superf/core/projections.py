"""Keep another program's PROJ data away from ours."""

import os


def use_working_proj_data() -> None:
    """PostGIS, QGIS and conda set variables that point to data of a version that we cannot read."""
    names = [name for name in ("PROJ_LIB", "PROJ_DATA") if name in os.environ]
    if not names:
        return
    import rasterio
    from rasterio._env import PROJDataFinder, set_proj_data_search_path

    try:
        with rasterio.Env():
            rasterio.CRS.from_epsg(32632).to_wkt()
    except rasterio.errors.CRSError:
        if own := PROJDataFinder().search_wheel():
            for name in names:  # rasterio would read them again, and so would our workers
                del os.environ[name]
            set_proj_data_search_path(own)
