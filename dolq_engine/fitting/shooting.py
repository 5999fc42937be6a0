"""Fit a whole system to the measurements, by Gauss-Newton multiple shooting."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.fitting.linearization import Linearization
from dolq_engine.fitting.noise import PRECISION, Noise
from dolq_engine.fitting.parameters import Parameters
from dolq_engine.fitting.problems import STEP, RateProblem
from dolq_engine.fitting.series import NODES, Series
from dolq_engine.fitting.simulation import attainable
from dolq_engine.fitting.smoothing import Path
from dolq_engine.model.systems import Candidate
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.integrator import Hops
from dolq_engine.plugin.roles.optimizer import Optimizer

MAX_STEPS = 12
SETBACKS = 1
# In a loose fit each hop may miss by this many times the noise variance.
LOOSE = 3.0
# An unmeasured value counts as measured where it is now, with this many times the usual error.
UNMEASURED = 300.0
# A fit has converged when a step changes the log-likelihood by less than this.
SETTLED = 0.05
# That bar rises by this factor with each step: a fit that crawls along a valley gains little.
IMPATIENCE = 1.5
# The integrator's error, as a share of what the fit leaves unexplained.
TOLERANCE = 1e-4
TOLERANCE_RANGE = (PRECISION / 300, 1e-6)
# No step moves a state by more than this share of its spread, nor the last by more than this.
REACH, STILL = 1.0, 0.1


@dataclass(frozen=True, eq=False)
class Fit:
    """`candidate` holds the mean over experiments of `values`. `misfit` is χ² per measurement,
    and `misfits` is each state's part of the whole χ².

    `problem` is the last linearisation, and `solution` its optimum. `errors` are the measurements
    less the path. If not `converged`, the path is not quite a trajectory of the candidate.
    """

    candidate: Candidate
    values: Array
    path: Path
    misfit: float
    misfits: Array
    problem: RateProblem
    solution: Array
    linearization: Linearization
    separate: Collection[str] | None
    converged: bool


class Shooting:
    """Fits candidates to one series under one noise model, whose `path` sets the states' sizes."""

    def __init__(
        self,
        series: Series,
        noise: Noise,
        path: Path,
        optimizer: Optimizer | None,
        context: Context,
    ) -> None:
        self.series, self.noise = series, noise
        self.optimizer, self.context = optimizer, context
        self.count = int(series.seen.sum())
        self.sizes = np.sqrt(np.mean(path.rows**2, axis=0))
        self.sizes[self.sizes == 0] = 1
        self.spreads = np.maximum(path.rows.std(0), 1e-3 * self.sizes)
        variance = noise.variance(path.rows)
        measured = series.is_measured
        self.relative = float(np.sqrt((variance.mean(0) / self.sizes**2)[measured].min()))
        # An unmeasured state is as uncertain as the one whose rate it is, or as the least certain.
        shares = variance.mean(0) / self.spreads**2
        for hidden in np.flatnonzero(~measured).tolist():
            like = series.derivatives.get(hidden, measured)
            variance[:, hidden] = shares[like].max() * self.spreads[hidden] ** 2
        self.variance = np.where(series.seen, variance, UNMEASURED**2 * variance)
        self._usual = variance[series.left]
        # The misfit of errors as small as the precision floor.
        self.floor = float(np.mean(((PRECISION * self.sizes) ** 2 / variance)[series.seen]))

    def fit(
        self,
        candidate: Candidate,
        rows: Array,
        values: Array | None = None,
        separate: Collection[str] | None = None,
        hopeless: Callable[[float], bool] = lambda misfit: False,
    ) -> Fit | None:
        """Start from the states `rows`. None if the candidate cannot be integrated there.

        A fit that goes astray is tried again from constants fitted to each hop by itself.
        """
        values = candidate.values[None] if values is None else values
        fit, astray = self._iterate(candidate, rows, values, separate, hopeless, 0.0)
        if astray:
            loose, _ = self._iterate(candidate, rows, values, separate, hopeless, LOOSE)
            if loose is not None and not hopeless(loose.misfit):
                again, _ = self._iterate(
                    candidate, loose.path.rows, loose.values, separate, hopeless, 0.0
                )
                if again is not None and (
                    fit is None or again.converged or again.misfit < fit.misfit
                ):
                    return again
        return fit

    def _iterate(
        self,
        candidate: Candidate,
        rows: Array,
        values: Array,
        separate: Collection[str] | None,
        hopeless: Callable[[float], bool],
        drift: float,
    ) -> tuple[Fit | None, bool]:
        """The last step's fit, and whether the steps went astray."""
        fit, last, setbacks, pace, before = None, np.inf, 0, 1.0, (rows, values)
        for number in range(MAX_STEPS):
            step = self._step(candidate, rows, values, separate, min(last, 1.0), drift)
            if step is None and fit is None:
                return None, False
            if step is None or step[0].misfit > 1.5 * last + self.floor:
                setbacks += 1
            if setbacks > SETBACKS:
                break
            if step is None:
                rows, values = (before[0] + rows) / 2, (before[1] + values) / 2
                continue
            fit, gain = step
            level = fit.misfit + self.floor
            change = self.count / 2 * max(gain, abs(fit.misfit - last)) / level
            # If the model is wrong or the data exact, the misfit's last digits mean nothing.
            usual = SETTLED if 0.3 < level < 3 and not drift else 0.02 * self.count
            scales = np.where(
                self.series.is_measured, self.spreads, np.abs(rows).max(0) + self.spreads
            )
            move = np.abs((fit.path.rows - rows) / scales).max()
            if change < max(usual, SETTLED * IMPATIENCE**number) and move < STILL:
                return replace(fit, converged=True), False
            if hopeless(level) and (last < np.inf or hopeless(level / 2)):
                return fit, False
            # Large residuals can make whole steps overshoot back and forth.
            pace = 0.5 if number > 2 and fit.misfit > last else pace
            last, before = fit.misfit, (rows, values)
            stride = pace / max(1, move / REACH)
            rows = rows + stride * (fit.path.rows - rows)
            values = values + stride * (fit.values - values)
        return fit, setbacks > 0

    def _linearize(
        self, candidate: Candidate, values: Array, nodes: Array, drift: float
    ) -> Linearization:
        points = self.series.points(nodes)
        local = values[self.series.node_experiment].T if len(values) > 1 else values[0]
        states = candidate.states
        steps = STEP * (np.abs(nodes.reshape(-1, len(states))) + 1e-3 * self.sizes).T
        unit = np.eye(len(states) + 1)[1:, :, None]
        points.update({s: points[s] + unit[i] * steps[i] for i, s in enumerate(states)})
        rates = np.empty((len(states), len(states) + 1, steps.shape[1]))
        for row, rate in zip(rates, candidate.rates(points, local), strict=True):
            row[:] = rate
        slopes = ((rates[:, 1:] - rates[:, :1]) / steps).transpose(2, 0, 1)
        slopes = slopes.reshape(*nodes.shape, len(states))
        return Linearization(self.series, states, slopes, self.variance, drift * self._usual)

    def _step(
        self,
        candidate: Candidate,
        rows: Array,
        values: Array,
        separate: Collection[str] | None,
        misfit: float,
        drift: float,
    ) -> tuple[Fit, float] | None:
        """One Gauss-Newton step, and by how much its new constants lower the misfit."""
        series = self.series
        nodes = self._integrate(candidate, rows, values, misfit)
        if not np.isfinite(nodes).all():
            return None
        try:
            linear = self._linearize(candidate, values, nodes, drift)
        except np.linalg.LinAlgError:
            return None
        measured = np.where(series.seen, series.measured, rows)
        defects = linear.defects(measured, rows[series.left], nodes[:, -1])
        parameters = Parameters(candidate, values, separate)
        problem = RateProblem(
            candidate,
            parameters,
            series.points(nodes),
            linear.weigh,
            defects,
            series.node_experiment,
        )
        problem.aim(defects)
        solution = problem.start
        if solution.size and self.optimizer:
            solution = self.optimizer.minimize(problem, self.context)
        residuals = problem.residuals(solution)
        misfit = float(residuals @ residuals) / self.count
        if not np.isfinite(misfit):
            return None
        values = parameters.values(solution)
        errors = linear.errors(-residuals)
        path, misfits = Path(measured - errors, nodes), (errors**2 / self.variance).sum(0)
        fitted = candidate.with_values(values.mean(0))
        fit = Fit(
            fitted,
            values,
            path,
            misfit,
            misfits,
            problem,
            solution,
            linear,
            separate,
            converged=False,
        )
        return fit, float(defects @ defects) / self.count - misfit

    def _integrate(self, candidate: Candidate, rows: Array, values: Array, misfit: float) -> Array:
        series = self.series
        tolerance = np.clip(TOLERANCE * self.relative * np.sqrt(misfit), *TOLERANCE_RANGE)
        left = np.repeat(series.left, len(NODES))
        hops = Hops(
            candidate,
            series.data.variables,
            np.column_stack([series.times, rows, series.inputs])[left],
            series.offsets.ravel(),
            np.repeat(series.slopes, len(NODES), axis=0),
            values[series.node_experiment % len(values)],
            attainable(float(tolerance), candidate, series.times),
            1e-3 * self.sizes,
        )
        return self.context.integrator.advance(hops).reshape(len(series.left), len(NODES), -1)
