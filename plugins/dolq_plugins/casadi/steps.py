"""One step of each method, in symbols: its end, its error over `scale`, and its stiffness.

The states have a row for each hop.
"""

from collections.abc import Callable
from typing import Any

import casadi
import numpy as np
from scipy.integrate import DOP853

from dolq_engine.api import Array

Rates = Callable[[Any, Any], Any]
Mixture = tuple[list[int], Any]  # some stages, and their weights


def _mixture(weights: Array) -> Mixture:
    return np.flatnonzero(weights).tolist(), casadi.DM(weights[weights != 0])


_STAGES = [(_mixture(DOP853.A[k]), DOP853.C[k]) for k in range(1, DOP853.n_stages)]
_WEIGHTS = _mixture(DOP853.B)
_ERRORS = [_mixture(DOP853.E5), _mixture(DOP853.E3)]

# Steinebach's RODASP. Plain RODAS loses its order where a fast state follows a slow one.
GAMMA = 0.25
_NODES = (0, 0.75, 0.21, 0.63, 1, 1)
_IN_TIME = (0.25, -0.5, -0.023504, -0.0362, 0, 0)
_LAST = (-7.170454962423024, -4.741636671481785, -16.31002631330971, -1.062004044111401)
_A = (
    (),
    (3.0,),
    (1.831036793486759, 0.4955183967433795),
    (2.304376582692669, -0.05249275245743001, -1.176798761832782),
    _LAST,
    (*_LAST, 1),
)
_C = (
    (),
    (-12.0,),
    (-8.791795173947035, -2.207865586973518),
    (10.81793056857153, 6.780270611428266, 19.5348594464241),
    (34.19095006749676, 15.49671153725963, 54.7476087596413, 14.16005392148534),
    (34.62605830930532, 15.30084976114473, 56.99955578662667, 18.40807009793095, -40 / 7),
)
_DENSE = (
    (25.09876703708589, 11.62013104361867, 28.49148307714626, -5.664021568594133),
    (1.638054557396973, -0.7373619806678748, 8.47791821923899, 15.9925314877952, -32 / 17),
)


def dormand_prince(
    rates: Rates, state: Any, time: Any, step: Any, scale: Any
) -> tuple[Any, Any, Any]:
    stages, steps = [casadi.vec(rates(state, time))], casadi.repmat(step, 1, state.size2())

    def mixed(mixture: Mixture) -> Any:
        used = casadi.horzcat(*(stages[k] for k in mixture[0]))
        return casadi.reshape(casadi.mtimes(used, mixture[1]), state.shape)

    def squared(change: Any) -> Any:
        return casadi.sum2((change / scale) ** 2)

    for mixture, node in _STAGES:
        inner = state + steps * mixed(mixture)
        stages.append(casadi.vec(last := rates(inner, time + step * node)))
    end = state + steps * mixed(_WEIGHTS)
    fifth, third = (squared(mixed(mixture)) for mixture in _ERRORS)
    # The last stage and the end share their time, so they give the fastest rate at work.
    apart = squared(rates(end, time + step) - last)
    stiffness = step * casadi.sqrt(apart / (squared(end - inner) + 1e-300))
    error = step * fifth / casadi.sqrt(fifth + 0.01 * third + 1e-300)
    # The quotient says nothing of a step that went wild, and is zero once its divisor overflows.
    return end, casadi.if_else(step**2 * third < 1, error, step * casadi.sqrt(third)), stiffness


def rosenbrock(rates: Rates, state: Any, time: Any, step: Any, scale: Any) -> tuple[Any, Any, Any]:
    """Of one hop alone."""
    now, size, scale = rates(state, time), state.numel(), scale.T
    slopes = casadi.diag(1 / scale) @ casadi.jacobian(now, state) @ casadi.diag(scale)
    basis, triangle = casadi.qr(casadi.SX.eye(size) / (GAMMA * step) - slopes)

    def solve(side: Any) -> Any:
        return scale * casadi.solve(triangle, basis.T @ (side / scale))

    end, miss, _ = rosenbrock_cubic(lambda x, t: rates(x.T, t).T, state.T, time, step, solve)
    return end.T, casadi.norm_2(miss / scale), 0


def rosenbrock_cubic(
    rates: Rates, state: Any, time: Any, step: Any, solve: Callable[[Any], Any]
) -> tuple[Any, Any, list[Any]]:
    """The end, its error and the cubic on the way. `solve` divides by `1/(GAMMA*step) - slopes`."""
    drift, stages = casadi.jacobian(rates(state, time), time), list[Any]()
    for node, in_time, a, c in zip(_NODES, _IN_TIME, _A, _C, strict=True):
        inner = state + sum(x * stage for x, stage in zip(a, stages, strict=True))
        side = rates(inner, time + node * step) + step * in_time * drift
        side += sum(x * stage for x, stage in zip(c, stages, strict=True)) / step
        stages.append(solve(side))
    end = inner + stages[-1]
    bend, twist = (sum(x * stage for x, stage in zip(d, stages, strict=False)) for d in _DENSE)
    return end, stages[-1], [state, end - state + bend, twist - bend, -twist]


def next_step(step: Any, excess: Any, order: int) -> Any:
    """After a step whose error was `excess` times the tolerance."""
    return step * casadi.fmin(casadi.fmax(0.8 * excess ** (-1 / order), 0.1), 5)
