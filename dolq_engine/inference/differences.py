"""Divided differences, which cancel a smooth signal and leave its noise."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dolq_engine.arrays import Array


def stencils(times: Array, order: int) -> Array:
    """For each run of `order + 1` times, the unit-length weights that cancel lower degrees."""
    windows = sliding_window_view(times, order + 1, axis=-1)
    scaled = (windows - windows[..., :1]) / (windows[..., -1:] - windows[..., :1])
    gaps = scaled[..., :, None] - scaled[..., None, :] + np.eye(order + 1)
    weights = 1 / gaps.prod(-1)
    return np.asarray(weights / np.linalg.norm(weights, axis=-1, keepdims=True))


def differences(weights: Array, values: Array) -> Array:
    windows = sliding_window_view(values, weights.shape[-1], axis=-1)
    return np.asarray((weights * windows).sum(-1))


def evened(times: Array, at: Array | None = None, order: int = 0) -> Array:
    """A clock on which the rising `times` are about even: itself, or else a logarithm.

    Its reading, or its derivative of this `order`, `at` other times or at those.
    """
    at, steps = times if at is None else at, np.diff(times)
    if len(steps) > 2:
        first = steps[:2].min()
        uneven, logged = (
            np.log(steps).std(),
            np.log(np.diff(np.log(times - times[0] + first))).std(),
        )
        if uneven > max(1, 2 * logged):
            since = at - times[0] + first
            return np.asarray([np.log(since), 1 / since, -1 / since**2][order])
    return [at, np.ones_like(at), np.zeros_like(at)][order]
