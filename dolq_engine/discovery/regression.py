"""One equation's share of the fit, as a small linear regression on the pool's columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.fitting.linearization import Linearization
from dolq_engine.fitting.parameters import Parameters
from dolq_engine.fitting.problems import RateProblem
from dolq_engine.fitting.series import Series
from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Term

# The columns are smooth, so this many random blends of them span all that they can explain.
DIRECTIONS = 56
# One experiment among many counts as at least this many measurements, if it has them.
FEWEST = 20


@dataclass(frozen=True, eq=False)
class Regression:
    """A rate `f` at the `points` leaves the squared error `|f @ weights - target|²`.

    `count` is the effective number of measurements, `floor` the error that counts as none, and
    `rate` the typical size of the rate. An equation with more constants than `room` fits anything.
    """

    state: str
    points: dict[str, Array]
    weights: Array
    target: Array
    count: float
    floor: float
    rate: float
    room: int


def blends(columns: Array, costs: Array) -> Array:
    """Random mixtures of the columns, richer in the cheap ones."""
    mixing = np.random.default_rng(0).standard_normal((DIRECTIONS, len(columns)))
    sizes = np.sqrt(np.einsum("ij,ij->i", columns, columns))
    return np.asarray((mixing * np.exp(-costs / 2) / sizes) @ columns)


@dataclass(frozen=True, eq=False)
class Linearized:
    """A whole fit: the residuals are `linear.weigh(rates at the points) - target`."""

    series: Series
    points: dict[str, Array]
    linear: Linearization
    target: Array
    count: float
    floor: float

    def regression(
        self, state: str, rest: Sequence[Term], rates: Array, size: float, experiment: int | None
    ) -> Regression:
        """The regression for what `state`'s equation needs besides the terms `rest`.

        The constants of those can move, so their directions are projected out. What remains is
        compressed to the span of the target and of the given `rates`, within one `experiment`.
        """
        series, others = self.series, Candidate(self.series.data.state_names, tuple(rest))
        parameters = Parameters(others, others.values[None])
        problem = RateProblem(others, parameters, self.points, self.linear.weigh, self.target)
        target, free = -problem.residuals(problem.start), problem.jacobian(problem.start).T
        hops = (series.experiment[series.left] == experiment) | (experiment is None)
        rows = np.repeat(hops, len(self.linear.states))
        spanning = np.nan_to_num(np.vstack([free, target, self.linear.weigh([state], rates)]))
        basis = np.linalg.qr(spanning[:, rows].T)[0][:, len(free) :]
        directions = np.zeros((len(rows), basis.shape[1]))
        directions[rows] = basis
        weights, share = self.linear.weights(state, directions), float(hops.mean())
        index = others.states.index(state)
        room = int(series.seen[:, series.derivatives.get(index, index)].sum() * share) - 2
        count = max(self.count * share, min(self.count, series.seen.sum() * share, FEWEST))
        return Regression(
            state, self.points, weights, target @ directions, count, self.floor * share, size, room
        )
