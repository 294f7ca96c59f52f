"""The steps of the active-learning loop, written against protocols."""
