import numpy as np
import pytest

from dolq_engine.bench.equations import Units, plainly, rates
from dolq_engine.bench.judging import box, judge
from dolq_engine.bench.matching import terms_match
from dolq_engine.bench.trials import PROTOCOL, Condition, Trial, conditions, plan
from dolq_engine.bench.unmeasured import judge_unmeasured
from dolq_engine.errors import InputError
from dolq_engine.examples.observing import observe
from dolq_engine.examples.solving import solve
from dolq_engine.examples.systems import SUITES, System, load_suite, read


def system(*rhs, **more):
    starts = [[2.0] * len(rhs), [0.5] * len(rhs)]
    return System(id=1, name="test", rhs=rhs, starts=starts, t_end=3, points=200, **more)


@pytest.mark.parametrize(
    ("truth", "answer", "same"),
    [
        ("0.8*x0*(1 - x0/5.0)", "0.81*x0 - 0.15*x0**2", True),
        ("0.8*x0*(1 - x0/5.0)", "0.81*x0", False),
        ("0.8*x0*(1 - x0/5.0)", "0.8*x0 - 0.16*x0**2 + 0.01", False),
        ("0.8*x0*(1 - x0/5.0)", "1.7*x0 - 0.16*x0**2", False),
        ("-x0/(1 + x0)", "-0.9*x0/(1.1 + x0)", True),
        ("-x0/(1 + x0)", "-1 + 1/(1 + x0)", True),
        ("-x0/(1 + x0)", "-0.7*tanh(x0)", False),
        ("-x0 + 1/(1 + exp(2.0*x0 - 1.4))", "0.5 - x0 - 0.5*tanh(1.05*x0 - 0.7)", True),
        ("-0.3*x0**1.5", "-0.3*x0**1.52", True),
        ("-0.3*x0**2", "-0.3*x0**2.05", False),
        ("-sin(x0)", "-sin(1.05*x0)", False),
        ("(1 - x0)*0.3 - 0.2*x0", "0.3 - 0.5*x0", True),
        ("-x0", "-x0 + 1e-9*log(x0 - 1)", False),
        ("-x0", "0", False),
    ],
)
def test_terms_match_up_to_constants_and_spelling(truth, answer, same):
    assert terms_match(system(truth), [answer], box(system(truth))) == [same]


def test_figures_agree_with_closed_forms():
    decay = system("-x0")
    judgement = judge(decay, ["-1.2*x0"])
    for errors, times in [(judgement.training, decay.times), (judgement.extended, 2 * decay.times)]:
        true, found = np.exp(-times), np.exp(-1.2 * times)
        assert errors.integral == pytest.approx(np.mean((found - true) ** 2) / true.var())
        assert errors.residual == pytest.approx(np.mean((0.2 * true) ** 2) / true.var())
    assert judgement.reconstruction == pytest.approx(1 - judgement.training.integral)
    assert (judgement.exact, judgement.generalizes, judgement.passes_nmse) == (True, True, False)


def test_an_answer_may_fit_the_seen_start_and_fail_the_other():
    judgement = judge(system("-x0"), ["-2.0*exp(-t)"])
    assert (judgement.reconstructs, judgement.generalizes, judgement.exact) == (True, False, False)


def test_an_answer_that_blows_up_has_no_trajectory_figures():
    judgement = judge(system("-x0"), ["exp(x0)"])
    assert (judgement.reconstruction, judgement.extended.integral) == (None, None)


def test_a_steady_rate_has_a_residual_error():
    assert judge(system("-2.0"), ["-2.2"]).training.residual == pytest.approx(0.01)


def test_noise_is_proportional_and_seeded_and_rows_are_dropped():
    times, states = observe(system("-x0"), noise=0.05, drop=0.25, seed=1)
    assert len(times) == 150
    assert np.std(states[:, 0] / (2 * np.exp(-times))) == pytest.approx(0.05, rel=0.15)
    assert np.array_equal(states, observe(system("-x0"), 0.05, 0.25, 1)[1])
    assert not np.array_equal(states, observe(system("-x0"), 0.05, 0.25, 2)[1])


def test_outliers_replace_that_many_values():
    times, states = observe(system("-x0", outliers=3))
    assert np.sum(np.abs(states[:, 0] - 2 * np.exp(-times)) > 0.5) == 3


@pytest.mark.parametrize("seed", range(5))
def test_equations_in_other_units_give_the_data_in_those_units(seed):
    rng = np.random.default_rng(seed)
    forced = system("x1 - 1e-1*x0*sin(t)", "-x0/(3.0 + x1**2)")
    units = Units(tuple((10 ** rng.uniform(-2, 2, 2)).tolist()), rng.uniform(0.1, 10), 1900.0)
    times, states = observe(forced)
    points = np.vstack([times, states.T])
    moved, rhs = units.points(points), units.equations(forced.rhs)
    assert solve(rhs, moved[1:, 0], moved[0]) == pytest.approx(moved[1:].T, rel=1e-5, abs=1e-6)
    back = units.inverse.equations(rhs)
    assert rates(read(back), points) == pytest.approx(rates(read(forced.rhs), points))


@pytest.mark.parametrize(
    ("text", "inner"),
    [
        ("3.0*x0/(2.0 + 4.0*x0)", [0.5]),
        ("x0**2/(2.0**2 + (0.5*x0)**2)", [16]),
        ("x0/(1 + x0**2)", []),
        ("(3.0*x0)**1.2", [1.2]),
        ("sqrt(1 - 0.1*x0)", [10]),
        ("x0*exp(-0.5*x0)/(1 + 0.25*x0**2)", [0.5, 4]),
    ],
)
def test_a_plain_spelling_keeps_the_values_and_drops_spare_constants(text, inner):
    points = np.array([[0, 0, 0], [0.5, 1, 3]])
    plain = read((plainly(read((text,)).terms[0]),))
    assert rates(plain, points) == pytest.approx(rates(read((text,)), points))
    assert sorted(plain.terms[0].inner) == pytest.approx(inner)


def test_without_descriptions_the_data_hold_no_hint():
    trial = Trial("paper", load_suite("paper")[7], Condition(), 0)
    data = trial.data()
    assert data.variables == ("t", "x0", "x1", "x2", "x3")
    assert not (data.name or data.description or data.experiments[0].name)
    assert not any(v.unit or v.description for v in (data.time, *data.states))
    assert trial.data(described=True).state_names == ("v", "theta", "x", "y")


@pytest.mark.parametrize(
    ("suite", "size"), list(zip(SUITES, [8, 63, 53, 16, 10, 30, 30, 16], strict=True))
)
def test_suites_are_whole(suite, size):
    systems = load_suite(suite)
    assert len({s.id for s in systems}) == len({s.name for s in systems}) == size
    for s in systems:
        assert len(s.variables) in (0, len(s.columns))
        assert np.all(np.diff(s.times) > 0)
        starts = np.vstack([np.zeros(len(s.starts)), np.transpose(s.starts)])
        assert np.isfinite(rates(read(s.rhs), starts)).all(), s.name


def test_experiments_leave_out_the_test_start_and_the_unmeasured_states():
    starts = [[1, 2], [3, 4], [5, 6], [7, 8]]
    decays = system("-x0", "-2*x1", measured=[1]).model_copy(update={"starts": starts})
    data = Trial("test", decays, Condition(experiments=3), 0).data()
    assert data.variables == ("t", "x0")
    for experiment, first in zip(data.experiments, [2, 6, 8], strict=True):
        assert experiment.states[:, 0] == pytest.approx(first * np.exp(-2 * experiment.times))


@pytest.mark.parametrize(
    ("answer", "found", "spare"),
    [
        (["x1 - 0.5*x0", "-2.0*x1"], True, (0, 0)),
        (["40.0*x1 - 2.0*x0", "-0.5*x1"], True, (0, 0)),  # flip-flop, in another unit
        (["x1 - 0.9*x0", "-2.0*x1"], False, (0, 0)),
        (["x1 - 0.5*x0 + 1e-9*x0/(2.5 + x0**2)", "-2.0*x1"], False, (0, 2)),
        (["x1 - 0.5*x0", "-2.0*x1", "-x2"], False, (1, 1)),
        (["-0.3*x0"], False, (-1, -2)),
    ],
)
def test_an_unmeasured_state_may_be_written_in_any_plain_way(answer, found, spare):
    absorption = system("-2.0*x0", "2.0*x0 - 0.5*x1", measured=[1])
    judgement = judge_unmeasured(absorption, answer, [[1.0] * (len(answer) - 1)])
    assert judgement.exact == found
    assert (judgement.spare_states, judgement.spare_constants) == spare


def test_the_fields_suite_is_split_by_parity():
    assert {s.id % 2 for s in load_suite("fields-tune")} == {1}
    assert {s.id % 2 for s in load_suite("fields-report")} == {0}


def test_clean_data_get_one_seed_and_noisy_data_all():
    trials = plan(["paper"], ["sir"], conditions([], [], True, []), [4, 5])
    assert [t.seed for t in trials] == [4, 4, 5, 4, 5, 4, 5]
    assert {t.condition for t in trials} == set(PROTOCOL.values())


@pytest.mark.parametrize(
    "given", [([-0.1], [], False, []), ([], [1.0], False, []), ([], [], False, ["warp"])]
)
def test_a_bad_condition_is_refused(given):
    with pytest.raises(InputError, match="Bad value"):
        conditions(*given)
