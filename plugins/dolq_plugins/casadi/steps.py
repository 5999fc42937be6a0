"""One step of each method, in symbols: its end, its error relative to `scale`, and its stiffness."""

from collections.abc import Callable
from typing import Any

import casadi
from scipy.integrate import DOP853

Rates = Callable[[Any, Any], Any]

_STAGES = [(casadi.DM(DOP853.A[k, :k]), DOP853.C[k]) for k in range(1, DOP853.n_stages)]
_WEIGHTS = casadi.DM(DOP853.B)
_ERRORS = [casadi.DM(weights[:-1]) for weights in (DOP853.E5, DOP853.E3)]

# RODAS, of Hairer and Wanner, Solving Ordinary Differential Equations II, section VI.4.
_GAMMA = 0.25
_NODES = (0, 0.386, 0.21, 0.63, 1, 1)
_IN_TIME = (0.25, -0.1043, 0.1035, -0.0362, 0, 0)
_LAST = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895)
_A = (
    (),
    (1.544,),
    (0.9466785280815826, 0.2557011698983284),
    (3.314825187068521, 2.896124015972201, 0.9986419139977817),
    _LAST,
    (*_LAST, 1),
)
_C = (
    (),
    (-5.6688,),
    (-2.430093356833875, -0.2063599157091915),
    (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
    (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616),
    (
        8.083246795921522,
        -7.981132988064893,
        -31.52159432874371,
        16.31930543123136,
        -6.058818238834054,
    ),
)


def dormand_prince(
    rates: Rates, state: Any, time: Any, step: Any, scale: Any
) -> tuple[Any, Any, Any]:
    stages = rates(state, time)
    for weights, node in _STAGES:
        inner = state + step * casadi.mtimes(stages, weights)
        stages = casadi.horzcat(stages, rates(inner, time + step * node))
    end = state + step * casadi.mtimes(stages, _WEIGHTS)
    fifth, third = (casadi.sumsqr(casadi.mtimes(stages, e) / scale) for e in _ERRORS)
    # The last stage and the end share their time, so they give the fastest rate at work.
    apart = casadi.sumsqr((rates(end, time + step) - stages[:, -1]) / scale)
    stiffness = step * casadi.sqrt(apart / (casadi.sumsqr((end - inner) / scale) + 1e-300))
    return end, step * fifth / casadi.sqrt(fifth + 0.01 * third + 1e-300), stiffness


def rosenbrock(rates: Rates, state: Any, time: Any, step: Any, scale: Any) -> tuple[Any, Any, Any]:
    now, size = rates(state, time), state.numel()
    slopes = casadi.diag(1 / scale) @ casadi.jacobian(now, state) @ casadi.diag(scale)
    basis, triangle = casadi.qr(casadi.SX.eye(size) / (_GAMMA * step) - slopes)
    drift, stages = casadi.jacobian(now, time), list[Any]()
    for node, in_time, a, c in zip(_NODES, _IN_TIME, _A, _C, strict=True):
        inner = state + sum(x * stage for x, stage in zip(a, stages, strict=True))
        side = rates(inner, time + node * step) + step * in_time * drift
        side += sum(x * stage for x, stage in zip(c, stages, strict=True)) / step
        stages.append(scale * casadi.solve(triangle, basis.T @ (side / scale)))
    return inner + stages[-1], casadi.norm_2(stages[-1] / scale), 0
