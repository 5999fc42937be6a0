from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from dolq_engine import discover
from dolq_engine.api import Evaluator
from dolq_engine.testing import EvaluatorContract, candidate, sample_context


class TestContract(EvaluatorContract):
    @pytest.fixture(autouse=True)
    def choose(self, make):
        self.component = make(Evaluator, "stability")


@pytest.fixture
def evaluate(make):
    def run(rate, **options):
        notices = []
        context = sample_context()
        feedback = replace(context.feedback, adequate=True)
        context = replace(context, emit=notices.append, feedback=feedback)
        model = candidate({"x": "v", "v": rate}, ["force"])
        findings = make(Evaluator, "stability", **options).evaluate(model, context)
        return [(str(f.term), f.vote) for f in findings], len(notices)

    return run


def test_a_bounded_model_is_left_alone(evaluate):
    assert evaluate("-2.0*x - 0.3*v + 0.5*force + 0.01*x**2") == ([], 0)


def test_the_minor_term_that_blows_it_up_is_removed(evaluate):
    assert evaluate("-2.0*x - 0.3*v + 0.02*t*v + 0.001*x**2") == ([("t*v", "remove")], 0)


def test_a_blow_up_beyond_the_horizon_is_not_seen(evaluate):
    assert evaluate("-2.0*x - 0.3*v + 0.02*t*v", horizon=1) == ([], 0)


def test_a_leading_term_gets_a_warning_and_no_vote(evaluate):
    assert evaluate("2.0*x - 0.3*v") == ([], 1)


def test_it_changes_an_answer(files):
    """An oscillation that grows slowly fits best with negative friction."""
    times = np.linspace(0, 20, 100)
    path = solve_ivp(
        lambda t, s: [s[1], -s[0] + 0.06 * s[1]], (0, 20), [1, 0], t_eval=times, rtol=1e-9
    ).y.T
    data = (times, path + np.random.default_rng(0).normal(0, 0.01, path.shape))
    free = discover(data)
    held = discover(data, plugin=files["stability"], evaluator="stability")
    later = np.linspace(0, 200, 500)
    assert np.abs(free.simulate(times=later).to_numpy()[:, -2:]).max() > 200
    assert np.abs(held.simulate(times=later).to_numpy()[:, -2:]).max() < 200
