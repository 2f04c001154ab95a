"""What sharpening gains on a tile: by its own dates, beside its rivals, and against a reference."""
