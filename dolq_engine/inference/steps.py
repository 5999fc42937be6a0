"""The objective made linear about one path: the fast step that an optimizer may ask for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dolq_engine.arrays import Array, Mask
from dolq_engine.inference.collocation import Response
from dolq_engine.inference.linearization import Links, Sensors, Smoother
from dolq_engine.inference.noise import PRECISION, Weights
from dolq_engine.inference.parameters import Parameters
from dolq_engine.inference.rates import RateProblem
from dolq_engine.inference.record import Record
from dolq_engine.inference.shooting import DIFFERENCE, Shooting
from dolq_engine.model.model import Model
from dolq_engine.plugin.roles.problems import Problem
from dolq_engine.simulation.hops import Advance, Flow, attainable

# The integrator's error, as a share of what the fit leaves unexplained, and its limits.
TOLERANCE = 1e-4
TOLERANCE_RANGE = (PRECISION / 300, 1e-6)
# A linear approximation is believed this far in the logarithm of a constant.
LOG_REACH = 2.0
# Terms that cancel can grow without moving the path, but only this far is that believed.
RATE_REACH = 5.0
# An amount has sunk to zero when it is under this share of its next fall.
SUNK = 1e-4


@dataclass(frozen=True, eq=False)
class Task:
    """What stays the same throughout one fit.

    If `differenced`, derivatives come from the integrator and not from collocation. `amounts` marks
    the states that the model cannot carry below zero. `measured` is the smooth path, or NaN.
    """

    model: Model
    parameters: Parameters
    record: Record
    weights: Weights
    advance: Advance
    differenced: bool
    amounts: Mask
    measured: Array

    @cached_property
    def _least(self) -> Array:
        """The sizes and spreads that the data show. A path that fits badly may have far less."""
        return np.asarray(
            np.nan_to_num([np.sqrt(np.mean(self.measured**2, axis=0)), self.measured.std(0)])
        )

    def spreads(self, path: Array, sizes: Array) -> Array:
        return np.asarray(np.max([path.std(0), 1e-3 * sizes, self._least[1]], axis=0))

    def shooting(self, vector: Array, path: Array, misfit: float = 1.0) -> Shooting:
        sizes = np.maximum(np.sqrt(np.mean(path**2, axis=0)), self._least[0])
        sizes[sizes == 0] = 1
        least, most = TOLERANCE_RANGE
        wanted = TOLERANCE * self.weights.relative * np.sqrt(misfit)
        # Differences need a finer integration, down to the smallest seeds of growth.
        fine = self.differenced or self.weights.log
        tolerance = float(np.clip(wanted, least, most / 1e3 if fine else most))
        tolerance = attainable(tolerance, self.model, self.record.times)
        flow = Flow(
            self.model, self.advance, tolerance, (1e-8 if fine else 1e-3) * sizes, jointly=True
        )
        return Shooting(flow, self.record, path, self.parameters.values(vector), sizes)


class Linear(Problem):
    """Residuals that change in proportion to the values."""

    def __init__(
        self, parameters: Parameters, start: Array, residuals: Array, slopes: Array
    ) -> None:
        reach = np.where(parameters.log, LOG_REACH, np.inf)
        self.start = start
        self.lower = (start - reach).clip(min=parameters.lower)
        self.upper = (start + reach).clip(max=parameters.upper)
        self.linear, self.warm = np.ones(len(start), dtype=bool), True
        self._residuals, self._slopes = residuals, slopes

    def residuals(self, values: Array) -> Array:
        return np.asarray(self._residuals + self._slopes @ (values - self.start))

    def jacobian(self, values: Array) -> Array:
        return self._slopes

    def separate(self, trials: Array) -> tuple[Array, Array]:
        target = self._slopes @ self.start - self._residuals
        return np.tile(self._slopes, (len(trials), 1, 1)), np.tile(target, (len(trials), 1))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return np.tile(self.start, (count, 1))


class Tangent:
    """About `path` and the parameters `vector`. Raises `LinAlgError` if that cannot be integrated.

    With `slack`, each hop may miss the next row by so many times the variance of the noise.
    """

    def __init__(self, task: Task, vector: Array, path: Array, misfit: float, slack: float) -> None:
        self.task, self.vector, self.path, self._slack = task, vector, path, slack
        self._shooting = task.shooting(vector, path, misfit)
        self._predicted = self._shooting.predicted()
        self._errors = task.weights.errors(self._predicted)
        self.sizes, self.free = self._shooting.sizes, self._shooting.free
        self.spreads = task.spreads(path, self.sizes)
        self.problem, self._shift = self._differenced() if task.differenced else self._collocated()
        self.loss = self.problem.loss(vector)
        if self.loss == np.inf:
            raise np.linalg.LinAlgError
        self._last: tuple[bytes, Array] | None = None

    def shift(self, vector: Array) -> Array:
        """What makes the path the best trajectory for these parameters."""
        if self._last is None or self._last[0] != vector.tobytes():
            self._last = vector.tobytes(), self._shift(vector)
        return self._last[1]

    def distance(self, vector: Array) -> float:
        """How far the path would move, in spreads; or a rate, in multiples of `RATE_REACH`."""
        distance = np.abs(self.shift(vector) / self.spreads).max()
        if isinstance(problem := self.problem, RateProblem) and problem.states:
            before = problem.rates(self.vector)
            sizes, moves = (
                np.linalg.norm(x, axis=1) for x in (before, problem.rates(vector) - before)
            )
            same = np.equal.outer(problem.states, problem.states)
            largest = (same * (sizes + moves / 100)).max(1)
            distance = max(distance, np.nanmax(moves / largest, initial=0) / RATE_REACH)
        return float(np.nan_to_num(distance, nan=np.inf))

    def moved(self, vector: Array, share: float = 1.0) -> Array:
        """The path after a share of that shift. Amounts fall by a factor, and so stay positive."""
        path, shift = self.path, share * self.shift(vector)
        falling = self.task.amounts & (path > 0) & (shift < -path / 2)
        if not falling.any():
            return np.asarray(path + shift)
        # A free start that keeps falling is best below zero, and the path could never settle.
        record, sunk = self.task.record, path < np.maximum(-shift, 0) * SUNK
        falling &= ~(sunk & (sunk & self.free)[record.firsts][record.experiment])
        exponent = (2 * shift / path + 1).clip(-5)
        gentler = path / 2 * np.exp(exponent)
        return np.asarray(np.where(falling, gentler, path + shift))

    @cached_property
    def response(self) -> Response:
        points, _, _, gains = self._shooting.collocated()
        return Response(self.task.record, self.task.model.states, points, gains, self.smoother)

    def rate_problem(self, model: Model, parameters: Parameters, target: Array) -> RateProblem:
        """The part that `model`'s rates play in the residuals."""
        record, response = self.task.record, self.response
        experiments = record.node_experiment, record.experiment[self.smoother.rows]
        return RateProblem(model, parameters, response.points, target, response.weigh, experiments)

    def _collocated(self) -> tuple[Problem, Callable[[Array], Array]]:
        task, left = self.task, self.task.record.left
        points, ends, slopes, gains = self._shooting.collocated()
        smoother = self._smooth([Links(left + 1, left, slopes)])
        self.response = response = Response(task.record, task.model.states, points, gains, smoother)
        defects = np.zeros_like(self.path)
        defects[left + 1] = ends - self.path[left + 1]
        (residuals,), (shift,) = smoother.solve(defects[None], self._errors[None])
        problem = self.rate_problem(task.model, task.parameters, residuals)
        problem.start, problem.warm = self.vector, True
        problem.aim(residuals)

        def shifted(vector: Array) -> Array:
            change = problem.rates(vector) - problem.rates(problem.start)
            more = response.defects(problem.states, change).sum(0, keepdims=True)
            return np.asarray(shift + smoother.solve(more)[1][0])

        return problem, shifted

    def _differenced(self) -> tuple[Problem, Callable[[Array], Array]]:
        task, shooting, start = self.task, self._shooting, self.vector
        parameters, record, values = task.parameters, task.record, shooting.values
        free = np.unique(parameters.constant)
        sizes = DIFFERENCE * np.where(values == 0, 1, np.abs(values))
        steps = sizes * np.eye(values.shape[1])[free, None]
        arrivals, links, moved = shooting.differenced(steps)
        smoother = self._smooth(links)
        seen = [replace(shooting, values=values + step).predicted() for step in steps]
        errors = (
            np.reshape(seen, (len(steps), len(self._errors))) - self._predicted
        ) * task.weights.slopes(self._predicted)
        defects = np.where(shooting.free, 0, arrivals - self.path)
        residuals, shifts = smoother.solve(
            np.vstack([defects[None], moved]), np.vstack([self._errors, errors])
        )
        effects = np.zeros((values.shape[1], residuals.shape[1]))
        effects[free] = residuals[1:]
        experiment = record.experiment % len(values)
        effects /= sizes[experiment[smoother.rows]].T
        slopes = parameters.spread(effects, experiment[smoother.rows]) * parameters.chain(start)

        def shifted(vector: Array) -> Array:
            change = np.append((vector - start) * parameters.chain(start), 0)[parameters.index]
            shares = (change / sizes)[experiment][:, free]
            return np.asarray(shifts[0] + np.einsum("rc,crs->rs", shares, shifts[1:]))

        return Linear(parameters, start, residuals[0], slopes), shifted

    def _smooth(self, links: list[Links]) -> Smoother:
        record, shooting = self.task.record, self._shooting
        states, slopes = shooting.sensors()
        slopes = slopes * self.task.weights.slopes(self._predicted)[:, None]
        drift = None
        if self._slack:
            # A state that is not measured is as uncertain as the least certain one.
            weights = np.bincount(states.ravel(), slopes.ravel() ** 2, len(self.spreads))
            counts = np.bincount(states.ravel(), slopes.ravel() != 0, len(self.spreads))
            shares = counts / weights / self.spreads**2
            drift = np.zeros_like(self.path)
            drift[record.left + 1] = (
                self._slack * self.spreads**2 * np.nan_to_num(shares, nan=np.nanmax(shares))
            )
        self.links, self.sensors = links, Sensors(record.row, states, slopes)
        self.smoother = Smoother(links, self.sensors, self.sizes, self.free, drift)
        return self.smoother
