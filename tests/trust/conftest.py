"""These tests use the engine as its users do, on data made by SciPy or from closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")


@pytest.fixture
def cli(outcome_of):
    """Run a command in this process. Its first argument is split at spaces."""

    def run(words, equations=()):
        stated = [word for equation in equations for word in ("--equation", equation)]
        return outcome_of([*words.split(), *stated])

    return run


@pytest.fixture(scope="session")
def scatter():
    """Values with seeded Gaussian noise of one size."""

    def scatter(values, sd, seed=0):
        return values + np.random.default_rng(seed).normal(0, sd, np.shape(values))

    return scatter


@pytest.fixture(scope="session")
def lagged():
    """The exact solution of x' = drive - rate*x from 0, with the drive held between rows."""

    def lagged(rate, drive, step):
        kept = np.exp(-rate * step)
        return lfilter([0, (1 - kept) / rate], [1, -kept], drive)

    return lagged


@pytest.fixture(scope="session")
def hare_lynx(measure):
    """Counts with 10% noise, from two constants that nearly agree: 0.028 and 0.026."""

    def rates(t, hare, lynx):
        return [0.55 * hare - 0.028 * hare * lynx, 0.026 * hare * lynx - 0.84 * lynx]

    def draw(seed=0, rows=100, noise=0.1):
        times, states = measure(rates, [30, 4], 25, rows, noise, seed)
        return pd.DataFrame({"year": 1900 + times, "hare": states[:, 0], "lynx": states[:, 1]})

    return draw


@pytest.fixture(scope="session")
def check_constants():
    """Each true value is within `rel` of its estimate, and within twice its 95% interval."""

    def check(result, rel, **truth):
        for name, true in truth.items():
            found = result.constants[name]
            assert found.value == pytest.approx(true, rel=rel), name
            assert found.interval is not None, f"{name} is open"
            low, high = found.interval
            assert 2 * low - found.value <= true <= 2 * high - found.value, (name, found)

    return check


@pytest.fixture(scope="session")
def check_terms():
    """The equations have just these terms, given as `{state: {shape: coefficient}}`."""

    def check(result, rel, **truth):
        for state, terms in truth.items():
            parts = result.equations[state].expand().as_coefficients_dict()
            found = {str(shape): float(value) for shape, value in parts.items()}
            assert found == pytest.approx(terms, rel=rel), result.equations

    return check
