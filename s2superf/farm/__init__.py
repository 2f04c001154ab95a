"""Zones, weak patches and change, from finished results. Knows nothing of tiles."""
