"""How often do the 95% intervals of `fit`, with no flag, hold the true constants?

    python contrib/intervals/coverage.py [DRAWS [FIRST_SEED [CASE ...]]]

The data are made here from closed forms and plain loops, with nothing of the engine's.
"""

import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

import dolq_engine

Draw = Callable[[np.random.Generator], pd.DataFrame]
DECAY, LOGISTIC = "x' = -k*x", "x' = r*x*(1 - x/K)"
TIMES = np.linspace(0, 20, 41)


def logistic(times: np.ndarray, start: float = 2, capacity: float = 100) -> np.ndarray:
    return np.asarray(capacity / (1 + (capacity / start - 1) * np.exp(-0.6 * times)))


def white(rng: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame({"t": TIMES, "x": logistic(TIMES) + rng.normal(0, 2, len(TIMES))})


def correlated(rng: np.random.Generator) -> pd.DataFrame:
    errors = [rng.normal()]
    for _ in TIMES[1:]:
        errors.append(0.6 * errors[-1] + 0.8 * rng.normal())
    return pd.DataFrame({"t": TIMES, "x": logistic(TIMES) + 2 * np.array(errors)})


def process(rng: np.random.Generator) -> pd.DataFrame:
    """dx = r x (1 - x/K) dt + 0.05 x dW, measured with 1% noise."""
    x, step = [2.0], 0.005
    for shock in rng.normal(0, 0.05 * step**0.5, 4000):
        x.append(x[-1] * (1 + 0.6 * (1 - x[-1] / 100) * step + shock))
    return pd.DataFrame({"t": TIMES, "x": x[::100] * rng.normal(1, 0.01, len(TIMES))})


def survivors(rng: np.random.Generator) -> pd.DataFrame:
    lives, times = rng.exponential(1 / 0.2, 500), np.arange(15)
    return pd.DataFrame({"t": times, "x": (lives > times[:, None]).sum(1)})


def cumulative(rng: np.random.Generator) -> pd.DataFrame:
    """The running total of Poisson counts."""
    times = np.arange(21)
    expected = np.diff(logistic(times, 20, 2000), prepend=0)
    return pd.DataFrame({"t": times, "x": rng.poisson(expected).cumsum()})


def subjects(rng: np.random.Generator) -> pd.DataFrame:
    """Six subjects, whose rates differ by 15%."""
    subject, times = np.repeat(np.arange(6), 15), np.tile(np.linspace(0, 10, 15), 6)
    rates = 0.5 * np.exp(rng.normal(0, 0.15, 6))
    x = 10 * np.exp(-rates[subject] * times) * rng.normal(1, 0.03, 90)
    return pd.DataFrame({"subject": subject, "t": times, "x": x})


def censored(rng: np.random.Generator) -> pd.DataFrame:
    """A fifth of the values lie below the limit, on average."""
    times = np.linspace(0, 10, 30)
    x = 10 * np.exp(-0.3 * times) + rng.normal(0, 0.25, 30)
    return pd.DataFrame({"t": times, "x": [f"{value}" if value > 0.85 else "<0.85" for value in x]})


CASES: dict[Draw, tuple[str, dict[str, float]]] = {
    white: (LOGISTIC, {"r": 0.6, "K": 100}),
    correlated: (LOGISTIC, {"r": 0.6, "K": 100}),
    process: (LOGISTIC, {"r": 0.6, "K": 100}),
    survivors: (DECAY, {"k": 0.2}),
    cumulative: (LOGISTIC, {"r": 0.6, "K": 2000}),
    subjects: (DECAY, {"k": 0.5}),
    censored: (DECAY, {"k": 0.3}),
}


def measure(draw: Draw, seeds: range) -> str:
    """An open constant counts as a miss. A width is the median, over that which would just do."""
    (equation, truth), began = CASES[draw], time.process_time()
    results = [dolq_engine.fit(draw(np.random.default_rng(seed)), [equation]) for seed in seeds]
    cells = []
    for name, true in truth.items():
        found = [result.constants[name] for result in results]
        low, high = np.array([x.interval or (np.nan, np.nan) for x in found]).T
        needed = 2 * 1.96 * np.sqrt(np.mean([(x.value - true) ** 2 for x in found]))
        covered = np.mean((low <= true) & (true <= high))
        cells.append(f"{name} {covered:.1%} (width {np.nanmedian(high - low) / needed:.2f})")
    sources = Counter(x.answer.errors.source for x in results if x.answer.errors)
    seconds = (time.process_time() - began) / len(seeds)
    return f"{draw.__name__:11}{', '.join(cells)}; {dict(sources)}; {seconds:.2f} s a fit"


if __name__ == "__main__":
    count, first = (int(x) for x in [*sys.argv[1:3], *["200", "0"][len(sys.argv[1:3]) :]])
    warnings.simplefilter("ignore")
    for case in CASES:
        if case.__name__ in (sys.argv[3:] or [case.__name__]):
            print(measure(case, range(first, first + count)), flush=True)
