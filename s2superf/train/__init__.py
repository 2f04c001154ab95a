"""Train the decoder on ground that this package draws. No image of any kind is read."""
