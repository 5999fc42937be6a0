"""The `casadi` integrator: adaptive Runge-Kutta steps on all hops at once, and CVODES if stiff."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

import casadi
import numpy as np
from pydantic import Field, PositiveInt
from scipy.integrate import DOP853

from dolq_engine.api import Array, Candidate, Hops, Integrator, Term, hookimpl

# A hop whose step has shrunk to this share of its span has met a pole.
STALLED = 1e-11
# Once this many stiff hops have failed, the rest are taken to fail too.
FAILURES = 4


class Casadi(Integrator):
    """Dormand-Prince steps of order 8 in CasADi's virtual machine; CVODES for stiff hops."""

    libraries = ("casadi",)

    explicit_steps: PositiveInt = Field(120, description="A hop that needs more counts as stiff.")
    stiff_steps: PositiveInt = Field(5000, description="A hop that needs more has failed.")

    def advance(self, hops: Hops) -> Array:
        candidate = hops.candidate
        terms = tuple((term.state, term.shape) for term in candidate.terms)
        system = _system(candidate.states, terms, hops.variables)
        count, size = len(hops.spans), len(candidate.states)
        # Each row holds the states, the share of the hop that is done and the next step's share.
        work = np.column_stack([hops.starts[:, 1 : 1 + size], np.zeros(count), np.ones(count)])
        given = np.column_stack([hops.spans, hops.starts, hops.slopes, hops.values])
        accuracy = np.append(hops.floors, hops.tolerance)
        active, taken = np.arange(count), 0
        while active.size and taken < self.explicit_steps:
            steps = 1 if taken < 2 and active.size > 16 else min(max(taken, 2), 16)
            rows = system.step(work[active], given[active], accuracy, steps)
            work[active] = rows
            active = active[(rows[:, -2] < 1) & (rows[:, -1] > STALLED)]
            taken += steps
        ends = np.where(work[:, -2:-1] < 1, np.nan, work[:, :size])
        if active.size:
            scale = np.abs(hops.starts[active, 1 : 1 + size]).max(0) + hops.floors
            solver = system.stiff(hops.tolerance, tuple(hops.floors / scale), self.stiff_steps)
            failures = 0
            for row in active:
                try:
                    start = hops.starts[row, 1 : 1 + size] / scale
                    end = solver(x0=start, p=np.append(given[row], scale))["xf"]
                    ends[row] = end.full()[:, 0] * scale
                except RuntimeError:
                    if (failures := failures + 1) == FAILURES:
                        break
        return ends


class _System:
    """The rates over a hop, as functions of the share of it that is done."""

    def __init__(self, candidate: Candidate, variables: tuple[str, ...]) -> None:
        size, inputs = len(candidate.states), len(variables) - 1 - len(candidate.states)
        self.state, self.done = casadi.SX.sym("x", size), casadi.SX.sym("s")
        self.given = casadi.SX.sym("p", 1 + len(variables) + inputs + len(candidate.values))
        span, *given = casadi.vertsplit(self.given)
        start, slopes = given[: len(variables)], given[len(variables) :][:inputs]
        elapsed = self.done * span
        drive = [u + slope * elapsed for u, slope in zip(start[1 + size :], slopes, strict=True)]
        point = [start[0] + elapsed, *casadi.vertsplit(self.state), *drive]
        values = given[len(variables) + inputs :]
        rates = candidate.rates(dict(zip(variables, point, strict=True)), values, casadi)
        self.rates = span * casadi.vertcat(*rates)
        self._mapped: dict[tuple[int, int], tuple[Any, Any]] = {}
        self.stiff = lru_cache(maxsize=4)(self._stiff)

    def step(self, work: Array, given: Array, accuracy: Array, steps: int) -> Array:
        count = len(work)
        if (count, steps) not in self._mapped:
            repeated = self._one_step.fold(steps) if steps > 1 else self._one_step
            self._mapped[count, steps] = repeated.map(count).buffer()
        buffer, evaluate = self._mapped[count, steps]
        fixed = np.column_stack([given, np.broadcast_to(accuracy, (count, len(accuracy)))])
        arguments = [np.ascontiguousarray(work), np.repeat(fixed, steps, axis=0)]
        result = np.empty(work.shape)
        for index, argument in enumerate(arguments):
            buffer.set_arg(index, argument.data)
        buffer.set_res(0, result.data)
        evaluate()
        return result

    @cached_property
    def _one_step(self) -> casadi.Function:
        """Try one step, keep it if its error allows, and choose the next."""
        rates = casadi.Function("rates", [self.state, self.done, self.given], [self.rates])
        wish, tolerance = casadi.SX.sym("h"), casadi.SX.sym("tolerance")
        floors = casadi.SX.sym("floors", self.state.numel())
        step = casadi.fmin(wish, 1 - self.done)
        stages = rates(self.state, self.done, self.given)
        for weights, node in _STAGES:
            inner = self.state + step * casadi.mtimes(stages, weights)
            stages = casadi.horzcat(stages, rates(inner, self.done + step * node, self.given))
        end = self.state + step * casadi.mtimes(stages, _WEIGHTS)
        allowed = tolerance * (casadi.fabs(self.state) + floors)
        fifth, third = (casadi.sumsqr(casadi.mtimes(stages, e) / allowed) for e in _ERRORS)
        error = step * fifth / casadi.sqrt(fifth + 0.01 * third + 1e-300)
        good = error <= 1
        growth = casadi.fmin(casadi.fmax(0.8 * error**-0.125, 0.1), 5)
        done = casadi.if_else(wish >= 1 - self.done, 1, self.done + step)
        after = casadi.vertcat(
            casadi.if_else(good, end, self.state),
            casadi.if_else(good, done, self.done),
            step * growth,
        )
        before = casadi.vertcat(self.state, self.done, wish)
        return casadi.Function(
            "step", [before, casadi.vertcat(self.given, floors, tolerance)], [after]
        )

    def _stiff(self, tolerance: float, floors: tuple[float, ...], steps: int) -> casadi.Function:
        scale = casadi.SX.sym("scale", self.state.numel())
        rates = casadi.substitute(self.rates, self.state, self.state * scale) / scale
        given = casadi.vertcat(self.given, scale)
        options = {
            "reltol": tolerance,
            "abstol": tolerance * min(floors),
            "max_num_steps": steps,
            "disable_internal_warnings": True,
            "show_eval_warnings": False,
        }
        problem = {"x": self.state, "t": self.done, "p": given, "ode": rates}
        return casadi.integrator("stiff", "cvodes", problem, 0, 1, options)


_STAGES = [(casadi.DM(DOP853.A[k, :k]), DOP853.C[k]) for k in range(1, DOP853.n_stages)]
_WEIGHTS = casadi.DM(DOP853.B)
_ERRORS = [casadi.DM(weights[:-1]) for weights in (DOP853.E5, DOP853.E3)]


@lru_cache(maxsize=64)
def _system(
    states: tuple[str, ...], terms: tuple[tuple[str, Any], ...], variables: tuple[str, ...]
) -> _System:
    return _System(
        Candidate(states, tuple(Term.of(shape, state) for state, shape in terms)), variables
    )


@hookimpl
def dolq_integrators() -> Mapping[str, type[Integrator]]:
    return {"casadi": Casadi}
