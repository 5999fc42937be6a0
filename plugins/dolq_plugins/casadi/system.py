"""A model's rates in CasADi, and compiled steps that advance many hops in one call."""

from functools import lru_cache
from typing import Any

import casadi
import numpy as np

from dolq_engine.api import Array, Constant, Hops, Model
from dolq_plugins.casadi.steps import dormand_prince, next_step, rosenbrock

# Each number of rows needs a function of its own, whose time and memory grow with it.
ROWS_A_CALL = 512


class System:
    """The rates over a hop, as functions of the share of it that is done."""

    def __init__(self, model: Model, variables: tuple[str, ...]) -> None:
        size, inputs = len(model.states), len(variables) - 1 - len(model.states)
        state, done = casadi.SX.sym("x", size), casadi.SX.sym("s")
        given = casadi.SX.sym("p", 1 + len(variables) + inputs + len(model.constants))
        span, *parts = casadi.vertsplit(given)
        start, slopes = parts[: len(variables)], parts[len(variables) :][:inputs]
        elapsed = done * span
        drive = [u + slope * elapsed for u, slope in zip(start[1 + size :], slopes, strict=True)]
        point = [start[0] + elapsed, *casadi.vertsplit(state), *drive]
        values = parts[len(variables) + inputs :]
        rates = model.rates(dict(zip(variables, point, strict=True)), values, casadi)
        self._symbols = state, done, given
        self._rates = casadi.Function("rates", self._symbols, [span * casadi.vertcat(*rates)])
        self._steps: dict[tuple[bool, int], Any] = {}
        self._mapped: dict[tuple[bool, int, int], tuple[Any, Any]] = {}

    def step(self, implicit: bool, work: Array, given: Array, steps: int) -> Array:
        if len(work) > ROWS_A_CALL:
            cuts = range(ROWS_A_CALL, len(work), ROWS_A_CALL)
            parts = zip(np.split(work, cuts), np.split(given, cuts), strict=True)
            return np.vstack([self.step(implicit, *part, steps) for part in parts])
        key = (implicit, steps, len(work))
        if key not in self._mapped:
            self._mapped[key] = self._repeated(implicit, steps).map(len(work)).buffer()
        buffer, evaluate = self._mapped[key]
        arguments = [np.ascontiguousarray(work), np.repeat(given, steps, axis=0)]
        result = np.empty(work.shape)
        for index, argument in enumerate(arguments):
            buffer.set_arg(index, argument.data)
        buffer.set_res(0, result.data)
        evaluate()
        return result

    def _repeated(self, implicit: bool, steps: int) -> Any:
        if (implicit, steps) not in self._steps:
            made = self._repeated(implicit, 1).fold(steps) if steps > 1 else self._one(implicit)
            self._steps[implicit, steps] = made
        return self._steps[implicit, steps]

    def _one(self, implicit: bool) -> Any:
        """Try one step, keep it if its error allows, and choose the next."""
        state, done, given = self._symbols
        wish, last, tolerance = (casadi.SX.sym(name) for name in ("h", "stiffness", "tolerance"))
        floors = casadi.SX.sym("floors", state.numel())
        step, scale = casadi.fmin(wish, 1 - done), casadi.fabs(state) + floors
        method, order = (rosenbrock, 4) if implicit else (dormand_prince, 8)
        end, error, stiffness = method(
            lambda x, s: self._rates(x, s, given), state, done, step, scale
        )
        good = error <= tolerance
        after = casadi.vertcat(
            casadi.if_else(good, end, state),
            casadi.if_else(good, casadi.if_else(wish >= 1 - done, 1, done + step), done),
            next_step(step, error / tolerance, order),
            casadi.if_else(good, stiffness, last),
        )
        before = casadi.vertcat(state, done, wish, last)
        return casadi.Function("step", [before, casadi.vertcat(given, floors, tolerance)], [after])


def system_of(hops: Hops) -> System:
    model = hops.candidate
    return _system(model.states, model.processes, tuple(model.constants), hops.variables)


@lru_cache(maxsize=64)
def _system(
    states: tuple[str, ...], processes: Any, constants: tuple[str, ...], variables: tuple[str, ...]
) -> System:
    return System(Model(states, processes, dict.fromkeys(constants, Constant())), variables)
