"""Could a system's constants be fitted at 1% noise, if its equations were given?

Only the true equations are used, so no method's success has a say in which systems are kept.
"""

import numpy as np

from dolq_engine.examples.solving import solve
from dolq_engine.examples.systems import System, read

NOISE = 0.01
# Proportional noise alone would make a value near zero infinitely informative.
NOISE_FLOOR = 0.001
# Every constant must stand five standard errors clear of zero.
MAX_RELATIVE_ERROR = 0.2
STEP = 1e-5


def worst_relative_error(system: System) -> float:
    """The largest Cramér-Rao bound over a constant's size, with the start fitted too."""
    truth = read(system.rhs)
    clean = solve(system.rhs, system.starts[0], system.times)
    sizes = np.abs(clean).max(axis=0)
    deviation = np.hypot(NOISE * clean, NOISE_FLOOR * sizes)
    count = len(truth.values)
    columns = []
    for step in STEP * np.eye(count + len(sizes)):
        moved = truth.with_values(truth.values * (1 + step[:count]))
        start = system.starts[0] + step[count:] * sizes
        change = solve(list(moved.equations().values()), start, system.times) - clean
        columns.append((change / deviation).ravel() / STEP)
    if not np.isfinite(columns).all():
        return np.inf
    _, strengths, directions = np.linalg.svd(np.column_stack(columns), full_matrices=False)
    return float(np.linalg.norm(directions / strengths[:, None], axis=0)[:count].max())
