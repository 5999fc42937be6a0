"""Fit the user's own equations."""


def fit_given(equations, settings, team, context, test=None):
    raise NotImplementedError
