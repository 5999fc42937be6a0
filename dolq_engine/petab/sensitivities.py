"""The derivatives of a finished path by the parameters: `S' = (df/dx) S + df/dp`, on its steps.

The equation is linear, so all steps of the two-stage Radau method are solved for at once.
"""

from typing import Any

import casadi
import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.petab.symbols import Compiled
from dolq_engine.simulation.paths import Path

_NODES = np.array([1 / 3, 1])
_INVERSE = np.linalg.inv([[5 / 12, -1 / 12], [3 / 4, 1 / 4]])
POINTS_A_CALL = 32
# Steps solved at once, which bounds the memory.
BATCH = 512


class Sensitivities:
    """For `rates` of `time`, `state` and `values`, of which those at the places `moving` vary."""

    def __init__(self, rates: Any, time: Any, state: Any, values: Any, moving: list[int]) -> None:
        self._moving, size = moving, state.numel()
        by = casadi.vertcat(state, *(values[k] for k in moving))
        point = casadi.vertcat(time, state, values)
        self._slopes = Compiled([point], [casadi.jacobian(rates, by)], POINTS_A_CALL)
        self._coupling = np.kron(_INVERSE, np.eye(size))
        self._carried = np.kron(_INVERSE.sum(1)[:, None], np.eye(size))

    def along(self, path: Path, times: Array, values: Array, chain: Array, first: Array) -> Array:
        """At the `times` and at the end, from `first`. `chain` has the derivatives of `values`."""
        mesh = np.union1d(path.times, times)
        size, count = first.shape
        found = np.empty((len(mesh), size + count, count))
        found[:, size:], found[0, :size] = np.eye(count), first
        for at in range(0, len(mesh) - 1, BATCH):
            maps = self._maps(path, mesh[at : at + BATCH + 1], values, chain[self._moving])
            for step, before, after in zip(maps, found[at:], found[at + 1 :, :size], strict=False):
                step.dot(before, after)
        return found[np.append(np.searchsorted(mesh, times), -1), :size]

    def _maps(self, path: Path, mesh: Array, values: Array, chain: Array) -> Array:
        """For each step, the `[A b]` of `S_after = A @ S_before + b`."""
        steps, size = np.diff(mesh), path.cubics.shape[2]
        nodes = (mesh[:-1, None] + steps[:, None] * _NODES).ravel()
        points = np.zeros((-(-len(nodes) // POINTS_A_CALL) * POINTS_A_CALL, 1 + size + len(values)))
        points[: len(nodes), 0], points[: len(nodes), 1 : 1 + size] = nodes, path.at(nodes)
        points[:, 1 + size :] = values
        calls = points.reshape(-1, POINTS_A_CALL, points.shape[1])
        slopes = np.concatenate([self._slopes(some)[0] for some in calls])[: len(nodes)]
        slopes[~np.isfinite(slopes)] = 0  # as that of a power by its exponent is, at zero
        slopes = slopes.reshape(len(steps), 2 * size, -1) * steps[:, None, None]
        matrix = self._coupling[None].repeat(len(steps), axis=0)
        matrix[:, :size, :size] -= slopes[:, :size, :size]
        matrix[:, size:, size:] -= slopes[:, size:, :size]
        # Only the second stage is wanted, so only those rows of the inverse are found.
        wanted = np.eye(2 * size)[None, :, size:]
        rows = np.linalg.solve(matrix.transpose(0, 2, 1), wanted).transpose(0, 2, 1)
        return np.concatenate([rows @ self._carried, rows @ slopes[..., size:] @ chain], axis=2)
