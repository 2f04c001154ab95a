"""Paths, atomic writes, locks and the download cache. Knows nothing of what files mean."""
