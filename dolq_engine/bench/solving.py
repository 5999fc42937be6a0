"""Reference solutions. They use SciPy alone, so that no plugin under test judges itself."""

import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from scipy.integrate import solve_ivp

from dolq_engine.arrays import Array
from dolq_engine.bench.systems import state_names
from dolq_engine.model.parsing import parse_system

# A model that needs more evaluations than this has stalled.
MAX_EVALUATIONS = 200_000

Field = Callable[[Array], Array]


@lru_cache(maxsize=256)
def field(rhs: tuple[str, ...]) -> Field:
    """The rates, a row for each state, at points with a row for time and for each state."""
    states = state_names(len(rhs))
    candidate = parse_system(dict(zip(states, rhs, strict=True)))

    def rates(points: Array) -> Array:
        result = np.empty_like(points[1:])
        for row, rate in enumerate(candidate.rates(dict(zip(("t", *states), points, strict=True)))):
            result[row] = rate
        return result

    return rates


def solve(rhs: Sequence[str], start: Sequence[float], times: Array) -> Array:
    """The states at `times`, a row each; all NaN if the solution blows up or stalls."""
    rates = field(tuple(rhs))
    budget = iter(range(MAX_EVALUATIONS))

    def guarded(time: float, state: Array) -> Array:
        slope = rates(np.array([time, *state]))
        if next(budget, None) is None or not np.isfinite(slope).all():
            raise FloatingPointError
        return slope

    failed = np.full((len(times), len(rhs)), np.nan)
    try:
        with warnings.catch_warnings(action="ignore"):
            span = (times[0], times[-1])
            solution = solve_ivp(guarded, span, start, "LSODA", times, rtol=1e-10, atol=1e-12)
    except FloatingPointError:
        return failed
    return solution.y.T if solution.success else failed
