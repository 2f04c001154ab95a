"""A hand-held camera's burst: its files, and how its frames lie on the first."""
