"""A model's rates in CasADi, and compiled steps that advance many hops in one call."""

import operator
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import casadi
import numpy as np

from dolq_engine.api import Array, Constant, Hops, Model, side_by_side
from dolq_plugins.casadi.steps import Rates, dormand_prince, next_step, rosenbrock

# Each number of hops needs a buffer of its own, whose memory grows with it. So many are kept.
ROWS_A_CALL, BUFFERS = 3072, 64


class Stepping(NamedTuple):
    """Each instruction of a step acts on so many hops, its `lanes`."""

    implicit: bool
    lanes: int

    @property
    def kind(self) -> Any:
        return casadi.MX if self.lanes > 1 else casadi.SX

    def symbol(self, width: int) -> Any:
        return self.kind.sym("x", self.lanes, width)


# CasADi's virtual machine spends most of its time between instructions, so lanes save that.
WIDE, NARROW, IMPLICIT = Stepping(False, 64), Stepping(False, 1), Stepping(True, 1)


class System:
    """The rates over a hop, as functions of the share of it that is done."""

    def __init__(self, model: Model, variables: tuple[str, ...]) -> None:
        self._model, self._variables = model, variables
        self._step = cache(self._new_step)
        self._buffer = lru_cache(BUFFERS)(self._new_buffer)

    def step(self, stepping: Stepping, work: Array, given: Array, steps: int) -> Array:
        """The rows of `work` after so many attempts."""
        cuts = [slice(k, k + ROWS_A_CALL) for k in range(0, len(work), ROWS_A_CALL)]
        calls = [
            self._call(stepping, work[own], given[own], steps, number)
            for number, own in enumerate(cuts)
        ]
        return np.concatenate(side_by_side(operator.call, calls))

    def _call(
        self, stepping: Stepping, work: Array, given: Array, steps: int, number: int
    ) -> Callable[[], Array]:
        """Calls that differ in their `number` may run at once."""
        blocks = -(-len(work) // stepping.lanes)
        buffer, evaluate = self._buffer(stepping, blocks, number)

        def call() -> Array:
            padded = np.arange(blocks * stepping.lanes)
            before, fixed = (table.take(padded, axis=0, mode="clip") for table in (work, given))
            after = np.empty(before.shape)
            buffer.set_arg(0, before.data)
            buffer.set_arg(1, fixed.data)
            buffer.set_res(0, after.data)
            for _ in range(steps):
                evaluate()
                before[:] = after
            return after[: len(work)]

        return call

    def _new_buffer(self, stepping: Stepping, blocks: int, number: int) -> Any:
        return self._step(stepping).map(blocks).buffer()

    def _rates(self, stepping: Stepping) -> Any:
        """Of the states, the share that is done, and what is given. Each has a row a lane."""
        model, variables, size = self._model, self._variables, len(self._model.states)
        inputs = len(variables) - 1 - size
        state, done = stepping.symbol(size), stepping.symbol(1)
        given = stepping.symbol(1 + len(variables) + inputs + len(model.constants))
        span, *parts = casadi.horzsplit(given)
        start, slopes = parts[: len(variables)], parts[len(variables) :][:inputs]
        elapsed = done * span
        drive = [u + slope * elapsed for u, slope in zip(start[1 + size :], slopes, strict=True)]
        point = [start[0] + elapsed, *casadi.horzsplit(state), *drive]
        values = parts[len(variables) + inputs :]
        rates = model.rates(dict(zip(variables, point, strict=True)), values, casadi)
        scaled = casadi.densify(casadi.horzcat(*(span * rate for rate in rates)))
        return casadi.Function("rates", [state, done, given], [scaled])

    def _new_step(self, stepping: Stepping) -> Any:
        rates, size = self._rates(stepping), len(self._model.states)
        width = rates.size2_in(2)
        tables = [stepping.kind.sym("table", size + n, stepping.lanes) for n in (3, width + 1)]
        work = casadi.horzsplit(tables[0].T, [0, *range(size, size + 4)])
        given, *accuracy = casadi.horzsplit(tables[1].T, [0, width, width + size, width + size + 1])
        if stepping.implicit:
            after = _attempt(stepping, lambda x, s: rates(x, s, given), *work, *accuracy)
        else:
            (*points, outcome), stages = _blank(stepping, size), list[Any]()
            for point in points:
                stages += rates.call([*point.call(work + stages, True), given], True)
            (after,) = outcome.call(work + accuracy + stages, True)
        return casadi.Function("step", tables, [after.T])


def _attempt(stepping: Stepping, rates: Rates, state: Any, *rest: Any) -> Any:
    """Try one step, keep it if its error allows, and choose the next."""
    done, wish, last, floors, tolerance = rest
    step, scale = casadi.fmin(wish, 1 - done), casadi.fabs(state) + floors
    scheme, order = (rosenbrock, 4) if stepping.implicit else (dormand_prince, 8)
    end, error, stiffness = scheme(rates, state, done, step, scale)
    good = error <= tolerance
    return casadi.horzcat(
        casadi.if_else(casadi.repmat(good, 1, state.size2()), end, state),
        casadi.if_else(good, casadi.if_else(wish >= 1 - done, 1, done + step), done),
        next_step(step, error / tolerance, order),
        casadi.if_else(good, stiffness, last),
    )


@lru_cache(maxsize=16)
def _blank(stepping: Stepping, size: int) -> list[Any]:
    """An explicit step with blanks for the rates, which is far quicker to fill in than to write.

    Where each stage lies, given those before it; and last, the outcome.
    """
    work = [stepping.symbol(width) for width in (size, 1, 1, 1)]
    accuracy, stages, parts = [stepping.symbol(size), stepping.symbol(1)], list[Any](), []

    def rates(state: Any, done: Any) -> Any:
        parts.append(casadi.Function("point", work + stages, [state, done]))
        stages.append(stepping.symbol(size))
        return stages[-1]

    after = _attempt(stepping, rates, *work, *accuracy)
    return [*parts, casadi.Function("outcome", work + accuracy + stages, [after])]


def system_of(hops: Hops) -> System:
    model = hops.candidate
    return _system(model.states, model.processes, tuple(model.constants), hops.variables)


@lru_cache(maxsize=64)
def _system(
    states: tuple[str, ...], processes: Any, constants: tuple[str, ...], variables: tuple[str, ...]
) -> System:
    return System(Model(states, processes, dict.fromkeys(constants, Constant())), variables)
