"""Fitting one model to the measurements: noise, objective, shooting and uncertainty."""
