import numpy as np
import pytest

from dolq_engine import discover, fit


def test_clear_data_determine_the_model(predation):
    answer = discover(predation(noise=0.005), test=predation(start=(4, 5), noise=0.005)).answer
    assert answer.verdict == "determined"
    assert min(term.support for term in answer.terms) > 0.95
    assert [prediction.on for prediction in answer.predictions][-1] == "the test data"
    assert min(score for p in answer.predictions for score in p.r2.values()) > 0.995
    assert answer.noise["x0"].proportional == pytest.approx(0.005, rel=0.25)


@pytest.mark.filterwarnings("ignore:Left")
@pytest.mark.parametrize("kind", ["white", "walk", "shuffled"])
def test_no_law_is_found_in_noise(predation, kind):
    rng, (times, states) = np.random.default_rng(0), predation(rows=80)
    steps = rng.standard_normal((80, 1))
    values = {"white": steps, "walk": steps.cumsum(0), "shuffled": rng.permutation(states[:, :1])}
    assert discover((times, values[kind])).answer.verdict != "determined"


def test_the_suggested_experiment_settles_an_ambiguity(measure, terms):
    def hypercycle(t, x, y):
        return [x * y - 1.61 * x**2 * y, x * y - 1.61 * x * y**2]

    first = measure(hypercycle, [0.3, 0.04], 10)
    open_ = discover(first).answer
    assert open_.verdict == "ambiguous"
    assert open_.rivals

    settled = discover([first, measure(hypercycle, list(open_.next_experiment.values()), 10)])
    assert settled.answer.verdict == "determined"
    assert terms(settled)["x0"] == pytest.approx({"x0*x1": 1, "x0**2*x1": -1.61}, rel=1e-4)


def test_intervals_cover_the_truth_as_often_as_they_claim(measure):
    truth, hits = {"r": 0.8, "c": 0.04}, []
    for seed in range(40):
        data = measure(lambda t, x: [0.8 * x - 0.04 * x**2], [1], 10, 40, noise=0.03, seed=seed)
        for term in fit(data, {"x0": "r*x0 - c*x0**2"}).answer.terms:
            low, high = term.constants[0].interval
            hits.append(low < truth[term.constants[0].name] < high)
    assert 0.87 <= np.mean(hits) < 1


def test_correlated_residuals_widen_the_intervals(measure):
    times, states = measure(lambda t, x: [-0.3 * x], [10], 5, rows=200)
    white = np.random.default_rng(0).normal(0, 0.05, 219)
    drifting = np.convolve(white, np.ones(20) / 20**0.5, "valid")
    widths = [
        np.ptp(
            fit((times, states + e[:200, None]), {"x0": "-k*x0"})
            .answer.terms[0]
            .constants[0]
            .interval
        )
        for e in (white, drifting)
    ]
    assert widths[1] > 2 * widths[0]


def test_two_exact_laws_of_one_trajectory_are_rivals():
    """Here `y' = 1 + x - y` and `y' = x*log(x) + x` both hold, because `t = -log(x)`."""
    times = np.linspace(0, 5, 60)
    states = np.column_stack([np.exp(-times), 1 + times * np.exp(-times)])
    assert discover((times, states)).answer.verdict == "ambiguous"
