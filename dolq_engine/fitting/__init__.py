"""Fitting the constants of one candidate to the measurements."""
