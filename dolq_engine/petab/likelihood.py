"""Minus the log of a PEtab problem's likelihood and priors, its gradient and its information.

A vector holds the estimated parameters, as natural logarithms for those on a log scale. A prior is
one more row after the measurements.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import casadi
import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.errors import InputError
from dolq_engine.model.functions import TIME
from dolq_engine.petab.courses import Courses, Solution, dynamics
from dolq_engine.petab.problem import Problem, Scale, base
from dolq_engine.petab.symbols import Compiled, Scope, column
from dolq_engine.plugin.roles.integrator import Integrator

# The integrator's tolerance while optima are sought, for ranking them, and for what is reported.
ROUGH, CLOSE, FINE = 1e-3, 1e-5, 1e-9
# Laplace's density has a corner, which a step sees as rounded over this share of the spread.
CORNER = 1e-3


@dataclass(frozen=True, eq=False)
class Point:
    """`errors` are the rows' misses over their `spreads`, and `losses` what each costs."""

    vector: Array
    loss: float = math.inf
    solution: Solution | None = None
    errors: Array = field(default_factory=lambda: np.empty(0))
    spreads: Array = field(default_factory=lambda: np.empty(0))
    losses: Array = field(default_factory=lambda: np.empty(0))


class Likelihood:
    """`profiled` has the rows of each parameter that is only their spread, and so at its best.

    `check` is called before each evaluation, and raises once the work must stop.
    """

    def __init__(
        self, problem: Problem, integrator: Integrator, check: Callable[[], None] = lambda: None
    ) -> None:
        self.problem, self._check, parameters = problem, check, problem.parameters
        self.log = np.array([p.log for p in parameters], dtype=bool)
        self.lower = self.scaled(np.array([p.low for p in parameters]))
        self.upper = self.scaled(np.array([p.high for p in parameters]))
        model = dynamics(problem)
        if (follow := integrator.follower(model)) is None:
            raise InputError(
                f"The integrator {type(integrator).__name__} cannot fit PEtab problems."
            )
        self.symbols = vector = casadi.SX.sym("vector", len(parameters))
        natural = [casadi.exp(vector[k]) if p.log else vector[k] for k, p in enumerate(parameters)]
        known = {p.name: x for p, x in zip(parameters, natural, strict=True)} | {TIME: casadi.SX(0)}
        self.scopes = {
            name: Scope(known, problem.rules | problem.initial | own)
            for name, own in problem.conditions.items()
        }
        self.courses = Courses(problem, model, follow, self.scopes, vector)

        self.values = np.array([m.value for m in problem.measurements])
        self.count = len(self.values)
        states = casadi.SX.sym("states", len(model.states), self.count)
        rows = [self._measured(k, states[:, k]) for k in range(self.count)]
        tilt = casadi.SX(0)
        for parameter, value in zip(parameters, natural, strict=True):
            if prior := parameter.prior:
                rows.append(
                    (_on(prior.scale, value), prior.numbers[1], prior.numbers[0], prior.shape, 0)
                )
                tilt += casadi.log(value) if prior.of_value else 0
        means, spreads, targets, shapes, units = zip(*rows, strict=True)
        self.targets, self.laplace = np.array(targets, dtype=float), np.array(shapes) == "laplace"
        self._constants = units + np.where(self.laplace, math.log(2), math.log(2 * math.pi) / 2)
        both, flat = (column(means), column(spreads)), casadi.vec(states)
        by_vector = [casadi.jacobian(part, vector) for part in both]
        by_states = [casadi.gradient(casadi.sum1(part), states).T for part in both]
        self._rows = Compiled([vector, flat], [*both, tilt])
        self._slopes = Compiled(
            [vector, flat], [*by_vector, *by_states, casadi.jacobian(tilt, vector)]
        )
        self.profiled: dict[int, Indices] = {}
        for k in set(range(len(parameters))).difference(self.courses.dynamic):
            own = by_vector[1][:, k].sparsity().row()
            alone = own and not by_vector[0][:, k].nnz() and not self.laplace[own].any()
            if alone and all(casadi.is_equal(both[1][row], natural[k]) for row in own):
                self.profiled[k] = np.array(own)

    def scaled(self, natural: Array) -> Array:
        return np.where(
            self.log, np.log(np.where(self.log, np.maximum(natural, 1e-300), 1)), natural
        )

    def natural(self, vector: Array) -> Array:
        return np.where(self.log, np.exp(np.where(self.log, vector, 0)), vector)

    def at(
        self,
        vector: Array,
        tolerance: float = ROUGH,
        solution: Solution | None = None,
        profile: bool = True,
    ) -> Point:
        """The loss is infinite where the model fails. A `solution` may be used again."""
        self._check()
        if (solution := solution or self.courses.solve(vector, tolerance)) is None:
            return Point(vector)
        means, spreads, tilt = (x.ravel() for x in self._rows(vector, solution.states))
        misses, vector = means - self.targets, vector.copy()
        for k, rows in self.profiled.items() if profile else ():
            parameter, own = self.problem.parameters[k], misses[rows]
            best = min(max(math.sqrt(own @ own / len(own)), parameter.low, 1e-300), parameter.high)
            spreads[rows], vector[k] = best, math.log(best) if parameter.log else best
        errors = misses / spreads
        losses = np.where(self.laplace, np.abs(errors), errors**2 / 2)
        losses += np.log(spreads) + self._constants
        loss = float(losses.sum() + tilt[0])
        return Point(
            vector, loss if math.isfinite(loss) else math.inf, solution, errors, spreads, losses
        )

    def predicted(self, point: Point) -> Array:
        """What the model gives for each measurement, in its own units."""
        means = (point.errors * point.spreads + self.targets)[: self.count]
        scales = [self.problem.observables[m.observable].scale for m in self.problem.measurements]
        logged = np.exp(means * np.array([base(scale) for scale in scales]))
        return np.asarray(np.where(np.array(scales) == "lin", means, logged))

    def r2(self, point: Point, rows: Sequence[int]) -> dict[str, float | None]:
        """Of each observable among these measurements."""
        scores, misses = dict[str, float | None](), self.values - self.predicted(point)
        for name in self.problem.observables:
            if own := [k for k in rows if self.problem.measurements[k].observable == name]:
                score = 1 - np.mean(misses[own] ** 2) / self.values[own].var()
                scores[name] = float(score) if np.isfinite(score) else None
        return scores

    def explains(self, point: Point) -> bool:
        """Whether the model follows some observable, as a level line would not."""
        scores = [x for x in self.r2(point, range(self.count)).values() if x is not None]
        return max(scores, default=1) > 0.5

    def slopes(
        self, point: Point, dynamic: bool = True, expected: bool = False
    ) -> tuple[Array, Array]:
        """The gradient, and a root of Fisher's information. Unless `dynamic`, the states are held.

        Unless `expected`, a Laplace row is weighed by its error, which makes a better step.
        """
        assert point.solution
        *parts, tilt = self._slopes(point.vector, point.solution.states)
        if dynamic:
            states = self.courses.slopes(point.vector, point.solution)
            for direct, by_states in zip(parts[:2], parts[2:], strict=True):
                direct[: self.count, self.courses.dynamic] += (by_states[:, None] @ states)[:, 0]
        of_means, of_spreads = (part / point.spreads[:, None] for part in parts[:2])
        for part in (of_means, of_spreads):
            part[~np.isfinite(part)] = 0
        errors = point.errors
        weights = np.where(self.laplace, 1 / np.maximum(np.abs(errors), CORNER), 1)
        gradient = (weights * errors) @ of_means + (1 - weights * errors**2) @ of_spreads + tilt[0]
        of_means *= 1 if expected else np.sqrt(weights)[:, None]
        of_spreads *= np.where(self.laplace, 1, math.sqrt(2))[:, None]
        return gradient, np.concatenate([of_means, of_spreads])

    def _measured(self, row: int, states: Any) -> tuple[Any, Any, float, str, float]:
        """Its mean, spread, value and shape, and the log of the factor that its scale brings."""
        problem = self.problem
        m = problem.measurements[row]
        observable, time = problem.observables[m.observable], math.inf if m.time is None else m.time
        known = dict(zip(self.courses.model.states, states.nonzeros(), strict=True))
        formulas = problem.definitions | m.overrides | m.noise
        scope = Scope(known | {TIME: casadi.SX(time)}, formulas, self.scopes[m.condition])
        scale = observable.scale
        unit = 0 if scale == "lin" else math.log(m.value * base(scale))
        mean, spread = _on(scale, scope[m.observable]), scope.evaluate(observable.noise)
        return mean, spread, float(_on(scale, m.value)), observable.shape, unit


def _on(scale: Scale, value: Any) -> Any:
    return value if scale == "lin" else casadi.log(value) / base(scale)
