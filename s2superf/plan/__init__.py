"""Blocks, tiles and reads, worked out from metadata. Knows nothing of dask."""
