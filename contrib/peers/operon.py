"""Operon's genetic programming on spline rates, with a sweep along each Pareto front."""

from contextlib import suppress

import numpy as np
from choosing import choose, smoothed
from pyoperon.sklearn import SymbolicRegressor

from dolq_engine.api import Array, Dataset, ParseError
from dolq_engine.examples.systems import read

EVALUATIONS = 150_000  # for each equation
SYMBOLS = "add,sub,mul,div,square,sqrt,exp,log,sin,cos,constant,variable"
# Each price of one more node, in log MSE, picks a model from the front.
PRICES = (0.01, 0.03, 0.1, 0.3, 0.6, 1.0, 2.0)
DECIMALS = 20


def search(dataset: Dataset) -> dict[str, str]:
    (runs, states, slopes), names = smoothed(dataset), dataset.state_names
    picks = [_picks(states, slope, list(names)) for slope in slopes.T]
    sweep = []
    for rhs in dict.fromkeys(zip(*picks, strict=True)):
        with suppress(ParseError):  # a constant may be infinite
            sweep.append(read(rhs, names))
    return choose(sweep, runs)


def _picks(states: Array, slope: Array, names: list[str]) -> list[str]:
    """Operon's own choice by description length, and one for each price."""
    regressor = SymbolicRegressor(
        allowed_symbols=SYMBOLS,
        objectives=["r2", "length"],
        optimizer_iterations=5,
        population_size=500,
        max_length=20,
        max_depth=7,
        max_evaluations=EVALUATIONS,
        uncertainty=[0.01 * float(slope.std())],
        n_threads=1,
        random_state=0,
    ).fit(np.asfortranarray(states), slope.copy())
    front = regressor.pareto_front_
    errors = np.log([model["mean_squared_error"] + 1e-300 for model in front])
    lengths = np.array([model["complexity"] for model in front])
    trees = [front[np.nanargmin(errors + price * lengths)]["tree"] for price in PRICES]
    return [regressor.get_model_string(t, DECIMALS, names) for t in [regressor.model_, *trees]]
