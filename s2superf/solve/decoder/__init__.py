"""The learned step from the fit to one date's image. `s2superf.train` makes its weights."""
