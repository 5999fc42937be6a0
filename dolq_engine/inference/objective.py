"""The likelihood of the measurements, as the optimizer is given it, and the fit that comes back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Dataset
from dolq_engine.errors import OutOfTime
from dolq_engine.inference import guessing
from dolq_engine.inference.noise import Weights, independent_share
from dolq_engine.inference.parameters import Parameters
from dolq_engine.inference.record import Record
from dolq_engine.inference.shooting import is_plain
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.inference.steps import Tangent, Task
from dolq_engine.model.model import Model
from dolq_engine.plugin.roles.problems import Objective, Problem, Step
from dolq_engine.simulation.hops import Advance
from dolq_engine.simulation.signals import Signal

# A fit that only ranks a model has converged when a step gains less than this many nats. That bar
# rises by a factor with each step, since a fit that crawls along a valley gains little.
SETTLED, IMPATIENCE = 0.05, 1.5
# A final fit goes on while it gains this many nats an observation.
FINAL = 1e-7
# A path is a trajectory once it moves by less than this share of the states' spread.
STILL = 0.1
# The most linearisations that an optimizer may use to rank a model, and for any other fit.
EFFORT = {"rank": 300, "final": 20_000}


@dataclass(frozen=True, eq=False)
class Fit:
    """`model` holds the mean over experiments of the table `values`, whose parameters are `vector`.

    `path` has the states at the record's rows; unless `converged`, it is not quite a trajectory.
    `others` are further optima that the optimizer came upon.
    """

    model: Model
    vector: Array
    values: Array
    path: Array
    residuals: Array
    converged: bool
    smooth: Smooth
    tangent: Tangent
    others: tuple[Fit, ...] = ()

    @property
    def record(self) -> Record:
        return self.smooth.record

    @property
    def parameters(self) -> Parameters:
        return self.tangent.task.parameters

    @property
    def weights(self) -> Weights:
        return self.tangent.task.weights

    @cached_property
    def points(self) -> dict[str, Array]:
        """Every variable at a sample of the rows; for a delayed one, its source stands in."""
        rows = 1 + self.record.left[:: 1 + len(self.record.left) // guessing.MOST_ROWS]
        points = {name: column[rows] for name, column in self.record.at_rows.items()}
        points |= dict(zip(self.model.states, self.path[rows].T, strict=True))
        return points | {delay.name: points[delay.source] for delay in self.model.delays}

    @cached_property
    def misfit(self) -> float:
        """χ² an observation."""
        return float(np.mean(self.residuals**2))

    @cached_property
    def misfits(self) -> Array:
        """The same for each column."""
        return np.array([np.mean(self.residuals[own] ** 2) for own in self.record.columns.values()])

    @cached_property
    def independent(self) -> list[float]:
        """For each column, the effective share of its residuals."""
        return [independent_share(self.residuals[own]) for own in self.record.columns.values()]

    @cached_property
    def predicted(self) -> Array:
        return self.tangent.task.shooting(self.vector, self.path).predicted()

    @cached_property
    def starts(self) -> Array:
        """Each experiment's first state; those that are given, to the last digit."""
        return self.tangent.task.shooting(self.vector, self.path).starts()

    @cached_property
    def jacobian(self) -> Array:
        return np.nan_to_num(self.tangent.problem.jacobian(self.vector))

    @cached_property
    def impacts(self) -> dict[str, float]:
        """By term id, the factor by which the loss grows if the term is zeroed, with no refit."""
        try:
            problem = self.tangent.rate_problem(self.model, self.parameters, self.residuals)
        except np.linalg.LinAlgError, OutOfTime:
            return {}
        problem.start = self.vector
        problem.aim(self.residuals)
        return problem.impacts(self.vector, self.weights.floor * len(self.residuals))

    @property
    def spent(self) -> int:
        """How many numbers were fitted, starts included."""
        return len(self.vector) + self.tangent.smoother.starts

    def path_on(self, record: Record) -> Array | None:
        """The path at the rows of another record, if that lies within this one."""
        parts = []
        for ours, theirs in zip(self.record.stretches, record.stretches, strict=False):
            known, times = self.record.times[ours], record.times[theirs]
            if known[0] <= times[0] and times[-1] <= known[-1]:
                signals = (Signal.of(known, x, "smooth") for x in self.path[ours].T)
                parts.append(np.column_stack([signal.at(times) for signal in signals]))
        return np.vstack(parts) if len(parts) == len(record.stretches) else None

    def record_of(self, data: Dataset) -> Record:
        """The record of data that span the same times as the fit's, with other observations."""
        counts = (np.isfinite(experiment.states).sum() for experiment in data.experiments)
        same = sum(counts) == len(self.record.value)
        return self.record if same else Record.of(data, self.record.timing, self.model.origin)

    def predicted_on(self, record: Record) -> Array:
        if record is self.record or (path := self.path_on(record)) is None:
            return self.predicted
        return replace(self.tangent.task.shooting(self.vector, path), record=record).predicted()

    def values_for(self, model: Model) -> Array:
        """A table for a model whose constants may vary otherwise. New ones have its own values."""
        table = np.tile(model.values, (len(self.values), 1))
        for k, (name, constant) in enumerate(model.constants.items()):
            if constant.varies and name in self.model.constants:
                table[:, k] = self.values[:, list(self.model.constants).index(name)]
        return table if any(c.varies for c in model.constants.values()) else table[:1]

    def of_experiment(self, number: int) -> Model:
        return self.model.with_values(self.values[number % len(self.values)])


@dataclass(frozen=True)
class Fitter:
    """The run's optimizer, integrator and source of chance."""

    minimize: Callable[[Problem], Array]
    advance: Advance
    rng: np.random.Generator

    def held(self) -> Fitter:
        """One that leaves the constants as they are, and fits only the free starts."""
        return replace(self, minimize=lambda problem: problem.start)

    def fit(
        self,
        model: Model,
        smooth: Smooth,
        weights: Weights,
        path: Array | None = None,
        values: Array | None = None,
        ceiling: float = np.inf,
        final: bool = False,
        salvage: Callable[[Fit], object] | None = None,
    ) -> Fit | None:
        """From the model's constants or the table `values`, and from `path`, where they are known.

        None if the model cannot be integrated. A misfit above `ceiling` is not worth improving.
        If the work is cut short, `salvage` is given the best fit so far.
        """
        record = smooth.record
        parameters = Parameters(model, len(record.rows), values)
        differenced = not is_plain(model, record) or (
            parameters.log.any() and len(record.times) <= guessing.MOST_ROWS
        )
        known = guessing.amounts(model, smooth), smooth.path(model)
        task = Task(model, parameters, record, weights, self.advance, bool(differenced), *known)
        objective = Likelihood(task, smooth, self.rng, path, ceiling * len(record.value), final)
        vector = objective.start
        try:
            vector = self.minimize(objective) if vector.size else vector
        except _Spent:
            vector = objective.best.tangent.vector if objective.best else vector
        except BaseException:
            if salvage and objective.best:
                salvage(objective.outcome(objective.best, objective.best.tangent.vector))
            raise
        return objective.fit(np.clip(vector, objective.lower, objective.upper))


class _Spent(BaseException):
    """The optimizer has had its share of the time, so the best values that it tried count.

    Like an interrupt, it passes through an optimizer's `except Exception`.
    """


class Likelihood(Objective):
    """The starts that no statement gives are no parameters: they are always at their best."""

    def __init__(
        self,
        task: Task,
        smooth: Smooth,
        rng: np.random.Generator,
        path: Array | None,
        ceiling: float,
        final: bool,
    ) -> None:
        self.task, self.final, self.ceiling = task, final, ceiling
        self._smooth, self._path = smooth, path
        self.lower, self.upper = task.parameters.lower, task.parameters.upper
        self.linear = np.zeros(len(self.lower), dtype=bool)
        self.warm = not np.isnan(task.parameters.start).any()
        self.start = np.clip(task.parameters.start, self.lower, self.upper)
        if not self.warm:
            trials = self.draw(guessing.FIRST_TRIALS, rng)
            self.start = trials[np.argmin(self.rough_losses(trials))]
        self._effort = EFFORT["rank" if self.warm and not final else "final"]
        self.best: _Step | None = None
        self.latest: _Step | None = None
        self.optima: dict[bytes, tuple[_Step, Array]] = {}

    def residuals(self, values: Array) -> Array:
        step = self._profiled(values)
        return step.problem.residuals(values) if step else self.task.record.value * np.nan

    def jacobian(self, values: Array) -> Array:
        if (step := self._profiled(values)) is None:
            return np.full((len(self.task.record.value), len(values)), np.nan)
        slopes = step.problem.jacobian(values)
        if step.depth > 2 and step is self.best and np.isfinite(slopes).all():
            residuals = step.problem.residuals(values)
            basis = np.linalg.qr(slopes)[0]
            if step.loss - np.sum((residuals @ basis) ** 2) > self.ceiling:
                raise _Spent
        return slopes

    def separate(self, trials: Array) -> tuple[Array, Array]:
        targets = -np.array([self.residuals(trial) for trial in trials])
        return np.empty((*targets.shape, 0)), targets

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        trials = guessing.draw(self.task, self._smooth, count, rng)
        return np.asarray(np.clip(trials, self.lower, self.upper))

    def rough_losses(self, trials: Array) -> Array:
        return guessing.rough_losses(self.task, trials)

    def step(self, values: Array, slack: float = 0.0) -> _Step | None:
        path = self._path
        if path is None:
            path = guessing.first_path(self.task, values)
        return self.linearize(values, path, np.inf, 0, slack)

    def linearize(
        self, vector: Array, path: Array, promised: float, depth: int, slack: float
    ) -> _Step | None:
        self._effort -= 1
        if self._effort < 0:
            raise _Spent
        try:
            tangent = Tangent(
                self.task, vector, path, min(promised / len(self.task.record.value), 1), slack
            )
        except np.linalg.LinAlgError:
            return None
        step = _Step(self, tangent, promised, depth, slack)
        if not slack:
            self.latest = step
            if self.best is None or step.loss <= self.best.loss:
                self.best = step
        return step

    def fit(self, vector: Array) -> Fit | None:
        """The outcome at the values that the optimizer chose."""
        self._effort = EFFORT["final"]
        step = (
            self.optima[vector.tobytes()][0]
            if vector.tobytes() in self.optima
            else self._near(vector)
        )
        if step is None or not (step.holds(vector) or step.problem.loss(vector) > self.ceiling):
            step = self._profiled(vector, hasty=self.ceiling < np.inf) or step or self.latest
        if step is None or step.problem.loss(vector) == np.inf:
            return None
        others = (
            self.outcome(*pair) for key, pair in self.optima.items() if key != vector.tobytes()
        )
        return replace(self.outcome(step, vector), others=() if self.warm else tuple(others))

    def outcome(self, step: _Step, vector: Array) -> Fit:
        converged = step.holds(vector)
        if self.task.differenced and converged:
            vector = (
                step.tangent.vector
            )  # no worse, and a long way along a flat valley may leave it
        values = self.task.parameters.values(vector)
        model, path = self.task.model.with_values(values.mean(0)), step.tangent.moved(vector)
        residuals = step.problem.residuals(vector)
        return Fit(model, vector, values, path, residuals, converged, self._smooth, step.tangent)

    def _near(self, vector: Array) -> _Step | None:
        steps = (step for step in (self.latest, self.best) if step)
        scales = np.abs(vector) + 1e-300
        return min(
            steps, key=lambda s: np.sum(np.abs(s.tangent.vector - vector) / scales), default=None
        )

    def _profiled(self, vector: Array, hasty: bool = False) -> _Step | None:
        """A step at these very values, whose path has become a trajectory."""
        vector = np.array(vector, dtype=float)
        for step in (self._near(vector), None):
            step = step or self.step(vector)
            for _ in range(4 if hasty else 12):
                if step is None or (np.array_equal(step.tangent.vector, vector) and step.is_exact):
                    break
                path = step.tangent.moved(vector, 1 / max(1, step.distance(vector)))
                step = self.linearize(vector, path, step.problem.loss(vector), step.depth + 1, 0)
            if step is not None and (hasty or step.is_exact):
                return step
        return None


class _Step(Step):
    """`promised` is the loss that the step before expected here, and `depth` counts the steps."""

    def __init__(
        self, objective: Likelihood, tangent: Tangent, promised: float, depth: int, slack: float
    ) -> None:
        self._objective, self.tangent, self._slack = objective, tangent, slack
        self._promised, self.depth = promised, depth
        self.problem, self.loss = tangent.problem, tangent.loss
        self._last: tuple[bytes | None, float] = None, 0.0

    def distance(self, values: Array) -> float:
        if self._last[0] != values.tobytes():
            self._last = values.tobytes(), self.tangent.distance(values)
        return self._last[1]

    def take(self, values: Array, share: float = 1.0, slack: float = 0.0) -> _Step | None:
        start, path = self.tangent.vector, self.tangent.moved(values, share)
        vector = values.copy() if share == 1 else start + share * (values - start)
        depth = self.depth + 1 if slack == self._slack else 0
        return self._objective.linearize(vector, path, self.problem.loss(values), depth, slack)

    def settled(self, values: Array) -> bool:
        objective, count = self._objective, len(self.tangent.task.record.value)
        if not self.holds(values):
            return False
        if objective.final and self._nats(values, self.loss) > FINAL * count:
            return False
        if not objective.warm and self._nats(values, self.loss) > SETTLED**2:
            return False
        if not self._slack:
            objective.optima[values.tobytes()] = self, values
        return True

    def holds(self, values: Array) -> bool:
        """Whether the approximation can be believed at these values."""
        count = len(self.tangent.task.record.value)
        # If the model is wrong or the data exact, the last digits of the loss mean nothing.
        weighed = 1 / 3 < self._level(values) < 3 and not self._slack
        bar = max(SETTLED * IMPATIENCE ** min(self.depth, 12), 0 if weighed else count / 50)
        if self.tangent.task.differenced and self._nats(values, self.loss) > SETTLED:
            return False
        change = max(self._nats(values, self.loss), self._nats(values, self._promised))
        return change < bar and self.distance(values) < STILL

    @cached_property
    def is_exact(self) -> bool:
        """Whether the loss at the step's own values is that of a trajectory, to many digits."""
        vector = self.tangent.vector
        return self.holds(vector) and self.distance(vector) < STILL**3

    def _level(self, values: Array) -> float:
        task = self.tangent.task
        return self.problem.loss(values) / len(task.record.value) + task.weights.floor

    def _nats(self, values: Array, loss: float) -> float:
        return abs(self.problem.loss(values) - loss) / 2 / self._level(values)
