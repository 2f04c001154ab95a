"""Scenes from what users have downloaded: SAFE products, GeoTIFFs and cubes."""
