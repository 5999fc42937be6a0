"""Divided differences, which cancel a smooth signal and leave its noise."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dolq_engine.arrays import Array


def stencils(times: Array, order: int) -> Array:
    """For each run of `order + 1` times, the unit-length weights that cancel lower degrees."""
    windows = sliding_window_view(times, order + 1, axis=-1)
    places = np.moveaxis(windows, -1, 0)
    scaled = np.ascontiguousarray(places - places[0]) / (places[-1] - places[0])
    products = np.ones_like(scaled)
    for k, own in enumerate(scaled):
        gaps = scaled - own
        gaps[k] = 1
        products *= gaps
    weights: Array = 1 / products
    weights /= np.linalg.norm(weights, axis=0)
    return np.moveaxis(weights, 0, -1)


def differences(weights: Array, values: Array) -> Array:
    windows = sliding_window_view(values, weights.shape[-1], axis=-1)
    return np.asarray(np.einsum("...k,...k->...", weights, windows))


def evened(times: Array, at: Array | None = None) -> Array:
    """A clock on which the rising `times` are about even: itself, or else a logarithm.

    Its reading and its first two derivatives, `at` other times or at those.
    """
    at, steps = times if at is None else at, np.diff(times)
    if len(steps) > 2 and (uneven := np.log(steps).std()) > 1:
        first = steps[:2].min()
        if uneven > 2 * np.log(np.diff(np.log(times - times[0] + first))).std():
            since = at - times[0] + first
            return np.array([np.log(since), 1 / since, -1 / since**2])
    return np.array([at, np.ones_like(at), np.zeros_like(at)])
