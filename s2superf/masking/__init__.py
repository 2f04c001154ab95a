"""From a tile's pixels to a burst: stacked, with clouds masked and a date chosen."""
