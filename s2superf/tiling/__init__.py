"""Tiles, sites and blocks, worked out from metadata. Knows nothing of dask."""
