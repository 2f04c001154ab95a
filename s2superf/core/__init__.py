"""Values that every package shares: errors, bands, grids, times, products and the settings."""
