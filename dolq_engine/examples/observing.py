"""The measurements that a method is given."""

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Dataset, Experiment, Variable
from dolq_engine.examples.solving import solve
from dolq_engine.examples.systems import System, state_names

# An outlier is off by this many of its state's standard deviations.
OUTLIER_SIZE = 3.0


def observe(
    system: System, noise: float = 0.0, drop: float = 0.0, seed: int = 0, start: int = 0
) -> tuple[Array, Array]:
    """Times and measured states: `x * (1 + noise * N(0, 1))`, less a share of rows."""
    rng = np.random.default_rng([seed, system.id, start])
    clean = solve(system.rhs, system.starts[start], system.times)
    states = clean * (1 + noise * rng.standard_normal(clean.shape))
    rows = np.sort(rng.choice(system.points, round(system.points * (1 - drop)), replace=False))
    for row in rng.choice(rows, min(system.outliers, len(rows)), replace=False):
        column = rng.integers(len(system.rhs))
        states[row, column] += rng.choice([-1, 1]) * OUTLIER_SIZE * clean[:, column].std()
    return system.times[rows], states[rows][:, system.columns]


def as_dataset(system: System, times: Array, states: Array, described: bool) -> Dataset:
    """The measurements with the system's setting in words, or as bare `t`, `x0`, `x1`, ..."""
    variables = system.variables if described else ()
    named = variables or tuple(map(Variable, state_names(len(system.columns))))
    return Dataset(
        time=Variable("t", "t", system.time_unit if described else ""),
        states=tuple(Variable(v.name, v.name, v.unit, v.description) for v in named),
        inputs=(),
        experiments=(Experiment("", times, states, np.empty((len(times), 0))),),
        description=system.description if described else "",
    )
