"""Reference solutions. They use SciPy alone, so that no plugin under test judges itself."""

import math
import warnings
from collections.abc import Sequence
from threading import Lock

import numpy as np
import sympy
from scipy.integrate import solve_ivp

from dolq_engine.arrays import Array
from dolq_engine.examples.systems import read
from dolq_engine.model.functions import numeric, symbol

# A model that needs more evaluations than this has stalled.
MAX_EVALUATIONS = 200_000
# The warning filters are the whole process's.
_ONE_AT_A_TIME = Lock()


def solve(rhs: Sequence[str], start: Sequence[float], times: Array) -> Array:
    """The states at `times`, a row each; all NaN if the solution blows up or stalls."""
    candidate = read(tuple(rhs))
    # One function for each whole rate is several times quicker than going term by term.
    constants = {name: symbol(name) for name in candidate.constants}
    sums = dict.fromkeys(candidate.states, sympy.S.Zero)
    for process in candidate.processes:
        [state] = process.states
        sums[state] += constants[process.coefficient] * process.law.expression(constants)
    rates = [numeric(rate) for rate in sums.values()]
    values = candidate.by_name(candidate.values)
    budget = iter(range(MAX_EVALUATIONS))

    def slope(time: float, state: Array) -> list[float]:
        values.update(zip(candidate.states, state, strict=True), t=np.float64(time))
        result = [rate(values) for rate in rates]
        if next(budget, None) is None or not math.isfinite(sum(result)):
            raise FloatingPointError
        return result

    failed = np.full((len(times), len(rhs)), np.nan)
    try:
        with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"):
            span = (times[0], times[-1])
            solution = solve_ivp(slope, span, start, "LSODA", times, rtol=1e-10, atol=1e-12)
    except FloatingPointError:
        return failed
    return solution.y.T if solution.success else failed
