"""Many states, progress while a round lasts, and a problem that memory cannot hold."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp

from dolq_engine import cores, discover, fit
from dolq_engine.api import Leading, RoundFinished, triangle_of
from dolq_engine.errors import InputError
from dolq_engine.search import clock, memory


@pytest.mark.parametrize(("count", "rows", "seed"), [(20, 200, 0), (30, 400, 121)])
def test_a_ring_of_many_states_has_no_term_to_spare(terms, count, rows, seed):
    def rates(t, x):
        return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8

    rng, times = np.random.default_rng(seed), np.linspace(0, rows / 40, rows)
    start = rng.normal(2, 3, count)
    states = solve_ivp(rates, times[[0, -1]], start, "DOP853", times, rtol=1e-10, atol=1e-12).y.T
    found = terms(discover((times, states * rng.normal(1, 0.01, states.shape))))

    assert len(found) == count
    for own in found.values():
        assert sorted(own.values()) == pytest.approx([-1, -1, 1, 8], rel=0.05)


def test_the_best_model_is_told_before_a_round_ends(predation, monkeypatch):
    monkeypatch.setattr(clock, "PULSE", 0)
    events = []

    discover(predation(noise=0.01), observe=events.append)

    first = next(event for event in events if isinstance(event, Leading | RoundFinished))
    assert isinstance(first, Leading)
    assert list(first.equations) == ["x0", "x1"]


def test_a_lack_of_memory_is_told_before_the_search(predation, monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 10_000)
    events = []

    with pytest.raises(InputError, match="120 rows of 2 states needs over"):
        discover(predation(), observe=events.append)
    assert not events


def test_the_answer_is_the_same_on_any_number_of_cores(measure, monkeypatch):
    def rates(t, *x):
        return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8

    data = measure(rates, np.random.default_rng(0).normal(2, 3, 17), 2, rows=80, noise=0.01)
    statements = [
        f"x{k}' = a{k}*(x{(k + 1) % 17} - x{(k - 2) % 17})*x{(k - 1) % 17} - b{k}*x{k} + c"
        for k in range(17)
    ]
    monkeypatch.setattr(cores, "GRAIN", 5000)
    found = []
    for count in (1, 3):
        monkeypatch.setattr(cores, "cores", lambda count=count: count)
        found.append(fit(data, statements).constants)

    assert found[0] == found[1]
    assert found[0]["c"].value == pytest.approx(8, rel=0.02)


def test_a_wide_search_is_the_same_on_any_number_of_cores(predation, monkeypatch):
    monkeypatch.setattr("dolq_engine.search.frame.WIDE_SYSTEM", 1)
    found = []
    for count in (1, 3):
        monkeypatch.setattr(cores, "cores", lambda count=count: count)
        found.append(discover(predation(noise=0.01)).answer)

    assert found[0] == found[1]


@pytest.mark.parametrize("seed", range(5))
def test_pieces_cover_the_work_once(seed):
    count, numbers, least = np.random.default_rng(seed).integers(1, [500, 10**6, 20]).tolist()
    cuts = cores.pieces(count, numbers, least)

    assert [k for cut in cuts for k in range(count)[cut]] == list(range(count))
    assert min(cut.stop - cut.start for cut in cuts) >= min(least, count)


def test_the_triangle_of_a_tall_matrix_is_that_of_the_whole():
    matrix = np.random.default_rng(0).normal(size=(100_003, 11))

    assert abs(triangle_of(matrix)) == pytest.approx(abs(np.linalg.qr(matrix)[1]), abs=1e-9)


def test_many_experiments_are_simulated_as_each_would_be():
    rng = np.random.default_rng(0)
    runs = []
    for run in range(30):
        t = np.linspace(0, 3, 6 + run % 5) + run % 2
        x = rng.uniform(1, 9) * np.exp(-0.7 * t) + rng.normal(0, 0.01, len(t))
        runs.append(pd.DataFrame({"run": run, "t": t, "x": x}))

    result = fit(pd.concat(runs), ["x' = -k*x"], group="run", constants="shared")

    for run, own in zip(runs, result.answer.experiments, strict=True):
        exact = own.start["x"] * np.exp(-result.constants["k"].value * (run.t - run.t[0]))
        assert own.r2["x"] == pytest.approx(1 - np.mean((run.x - exact) ** 2) / np.var(run.x))
