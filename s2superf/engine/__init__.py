"""Where tasks run: in this process, or on dask. Knows nothing of imagery."""
