"""Where scenes come from, and how their pixels are read. Knows nothing of tiles."""
