"""The fit to the measurements, made linear in the rates along a path.

Over hop `i`, a change `u` in the rates moves the end state by `G u`, and a change `e` in the start
moves it by `Φ e`. Measurement noise with variance `R` then gives the defects `y[i+1] - Φ y[i]` the
block-tridiagonal covariance `S`, and `L = chol(S)` whitens them. The sum of squares of the whitened
defects equals that of the best trajectory, with its starting state free. Each hop is short, so
this is multiple shooting: chaos and long oscillations cannot derail it.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dpbtrf, dtbtrs

from dolq_engine.arrays import Array
from dolq_engine.fitting.series import NODES, Series

_POWERS = np.arange(1, len(NODES) + 1)
# Row `a` integrates, from the hop's start to node `a`, the polynomial through the nodes.
_COLLOCATION = (NODES[:, None] ** _POWERS / _POWERS) @ np.linalg.inv(
    NODES[:, None] ** (_POWERS - 1)
)


class Linearization:
    """`slopes[hop, node, i, j]` is the derivative of rate `i` by state `j`, for the `states` named.

    `variance` is that of each measurement, and `drift` that of errors that arise within each hop.
    Raises `LinAlgError` if the covariance is not finite and positive.
    """

    def __init__(
        self,
        series: Series,
        states: Sequence[str],
        slopes: Array,
        variance: Array,
        drift: Array | float = 0.0,
    ) -> None:
        self.states = tuple(states)
        self._left, self._variance = series.left, variance
        self._transition, self._response = _propagators(series.spans, slopes)
        band = self._covariance(drift)
        self._factor, failed = dpbtrf(band, lower=1)
        if failed or not np.isfinite(self._factor).all():
            raise np.linalg.LinAlgError

    @property
    def volume(self) -> float:
        """Half the log-determinant of `S`: what the freedom of the starting states costs."""
        return float(np.log(self._factor[0]).sum())

    def weigh(self, states: Sequence[str], columns: Array) -> Array:
        """The whitened effect of each row of `columns`, as a rate of its state or of one state."""
        hops, nodes = self._response.shape[1:3]
        response = self._response[[self.states.index(state) for state in states]]
        columns = columns.reshape(len(columns), hops, nodes)
        if len(states) == 1:
            moved = np.matmul(columns.transpose(1, 0, 2), response[0]).transpose(1, 0, 2)
        else:
            moved = np.einsum("khn,khnd->khd", columns, response)
        return self._whiten(moved.reshape(len(columns), -1))

    def weights(self, state: str, directions: Array) -> Array:
        """The matrix `W` with `columns @ W == weigh([state], columns) @ directions`."""
        response = self._response[self.states.index(state)]
        pull = dtbtrs(self._factor, directions, "L", "T")[0]
        weights = response @ pull.reshape(len(response), len(self.states), -1)
        return np.asarray(weights.reshape(-1, directions.shape[1]))

    def defects(self, measured: Array, starts: Array, ends: Array) -> Array:
        """The whitened misfit of a model whose hops from `starts` arrive at `ends`."""
        carried = np.einsum("hij,hj->hi", self._transition, measured[self._left] - starts)
        return np.asarray(
            self._whiten((measured[self._left + 1] - ends - carried).reshape(1, -1))[0]
        )

    def errors(self, defects: Array) -> Array:
        """The measurement errors that best explain whitened `defects`."""
        pull = dtbtrs(self._factor, defects[:, None], "L", "T")[0].reshape(len(self._left), -1)
        errors = np.zeros_like(self._variance)
        errors[self._left + 1] = pull
        errors[self._left] -= np.einsum("hij,hi->hj", self._transition, pull)
        return np.asarray(errors * self._variance)

    def _whiten(self, rows: Array) -> Array:
        return (
            np.asarray(dtbtrs(self._factor, rows.T, "L", overwrite_b=1)[0].T) if len(rows) else rows
        )

    def _covariance(self, drift: Array | float) -> Array:
        """`S` in LAPACK's lower band storage."""
        hops, size = self._transition.shape[:2]
        scaled = self._transition * self._variance[self._left, None, :]
        stack = np.zeros((hops, 3 * size, size))
        stack[:, :size] = scaled @ self._transition.transpose(0, 2, 1)
        own = np.arange(size)
        stack[:, own, own] += self._variance[self._left + 1] + drift
        stack[:-1, size : 2 * size] = -scaled[1:] * (np.diff(self._left) == 1)[:, None, None]
        band = stack[:, np.arange(2 * size)[:, None] + own, own]
        return np.asarray(band.transpose(1, 0, 2).reshape(2 * size, -1))


def _propagators(spans: Array, slopes: Array) -> tuple[Array, Array]:
    """`Φ[hop, i, j]` and `G[j, hop, node, i]`, by collocation of the linearised equation."""
    hops, nodes, size = slopes.shape[:3]
    steps = spans[:, None, None] * _COLLOCATION
    coupling = np.einsum("hab,hbij->hbjai", steps, slopes).reshape(hops, nodes * size, -1)
    identity = np.eye(nodes * size)
    last = np.linalg.solve(identity - coupling, identity[None, :, -size:])
    last = last.reshape(hops, nodes, size, size)
    return last.sum(1).transpose(0, 2, 1), np.einsum("haji,hab->jhbi", last, steps)
