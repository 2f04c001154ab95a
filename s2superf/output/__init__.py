"""An output as a whole: what it holds, whose its files are, and the overview of its results."""
