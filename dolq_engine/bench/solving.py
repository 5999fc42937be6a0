"""Reference solutions. They use SciPy alone, so that no plugin under test judges itself."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.integrate import solve_ivp

from dolq_engine.arrays import Array
from dolq_engine.bench.equations import rates, read

# A model that needs more evaluations than this has stalled.
MAX_EVALUATIONS = 200_000


def solve(rhs: Sequence[str], start: Sequence[float], times: Array) -> Array:
    """The states at `times`, a row each; all NaN if the solution blows up or stalls."""
    candidate = read(tuple(rhs))
    budget = iter(range(MAX_EVALUATIONS))

    def slope(time: float, state: Array) -> Array:
        result = rates(candidate, np.array([time, *state]))
        if next(budget, None) is None or not np.isfinite(result).all():
            raise FloatingPointError
        return result

    failed = np.full((len(times), len(rhs)), np.nan)
    try:
        with warnings.catch_warnings(action="ignore"):
            span = (times[0], times[-1])
            solution = solve_ivp(slope, span, start, "LSODA", times, rtol=1e-10, atol=1e-12)
    except FloatingPointError:
        return failed
    return solution.y.T if solution.success else failed
