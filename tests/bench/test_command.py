import json

import pytest

from dolq_engine.bench import tables
from dolq_engine.bench.judging import Judgement
from dolq_engine.bench.outcomes import Checked, Outcome, attempt, judged
from dolq_engine.bench.running import run_trial
from dolq_engine.bench.summary import figures, shares
from dolq_engine.bench.trials import Condition, plan
from dolq_engine.cli.main import invoke
from dolq_engine.run.settings import configure

PLUGIN = '''
from dolq_engine.api import Proposer, hookimpl

class Given(Proposer):
    """Name the given terms."""

    terms: str = "x0 + x0**2"

    def propose(self, feedback, context):
        return context.parse(self.terms)

@hookimpl
def dolq_proposers():
    return {"given": Given}
'''


@pytest.fixture
def plugin(tmp_path):
    path = tmp_path / "given.py"
    path.write_text(PLUGIN)
    return str(path)


def trial(name, **condition):
    return plan(["paper", "odebench"], [name], [Condition(**condition)], [0])[0]


def run(plugin, trial, terms, described=False):
    settings = configure({"plugin": plugin, "proposer": "given", "given": {"terms": terms}})
    return run_trial(trial, settings, described)


def test_a_miss_for_want_of_a_term_is_the_searchs_fault(plugin):
    outcome = run(plugin, trial("logistic", noise=0.01), "x0 + x0**3")
    assert (outcome.judgement.exact, outcome.fault) == (False, "search")
    assert outcome.true_score < outcome.answer_score


def test_a_miss_of_a_term_that_noise_hides_is_not(plugin):
    outcome = run(plugin, trial("harvest-saturating", noise=0.05), "x0 + x0**2")
    assert (outcome.judgement.exact, outcome.fault) == (False, "score or data")


def test_rescaled_answers_are_judged_in_the_suites_units(plugin):
    rescaled = trial("logistic", noise=0.01, rescale="stretch")
    outcome = run(plugin, rescaled, "x0 + x0**2")
    assert outcome.judgement.exact
    assert outcome.judgement.generalizes
    (factor,) = rescaled.units.factors
    true = {"x0": 0.79 / 1000, "x0**2": -0.79 / 74.3 / 1000 / factor}
    assert {c.shape: c.true for c in outcome.constants} == pytest.approx(true, rel=1e-9, abs=0)


def test_true_constants_follow_the_answers_own_spelling(plugin):
    outcome = run(plugin, trial("gompertz"), "x0 + x0*log(x0)")
    true = {"x0": 0.032 * 0.828551817566, "x0*log(x0)": 0.032}  # log(2.29)
    assert {c.shape: c.true for c in outcome.constants} == pytest.approx(true)


def test_described_answers_are_judged_under_their_plain_names(plugin):
    outcome = run(plugin, trial("sir"), "infected + susceptible*infected", described=True)
    assert list(outcome.equations) == ["susceptible", "infected"]
    assert outcome.judgement.exact


def test_a_crash_and_an_answer_in_other_states_are_misses():
    logistic = trial("logistic")
    outcome, found = attempt(logistic, "test", logistic.data(), lambda data: 1 / 0)
    assert (found, outcome.failure) == (None, "ZeroDivisionError: division by zero")
    second_order = {"x0": "x0_dot", "x0_dot": "-x0"}
    assert not judged(outcome, logistic, logistic.data(), second_order).judgement.exact
    assert not judged(outcome, logistic, logistic.data(), {"x0": "-x0(t - 1.5)"}).answer


def test_an_unmeasured_state_is_judged_under_any_name_and_in_any_units():
    condition = Condition(rescale="stretch", experiments=2)
    [_, dying] = plan(["hidden"], ["catalyst-dying"], [Condition(), condition], [0])
    data = dying.data(described=True)
    outcome, _ = attempt(dying, "test", data, lambda data: None)
    equations = {"z": "-0.00018*z", "reactant": "-0.002*reactant*z"}
    assert judged(outcome, dying, data, equations, [{"z": 1.0}]).judgement.exact


def outcome(id, exact, verdict="determined", seed=0, covered=None, **condition):
    interval = {"name": "coefficient", "value": 1, "interval": (0, 2), "state": "x0", "shape": "x0"}
    return Outcome(
        **{"method": "m", "suite": "s", "system": "x", "rational": True, "seconds": 1},
        id=id,
        seed=seed,
        condition=Condition(**condition),
        cpu_seconds=id,
        verdict=verdict,
        judgement=Judgement(terms=[exact], generalization=1.0),
        constants=[] if covered is None else [Checked(**interval, true=1 if covered else 3)],
    )


def test_counts_are_means_over_seeds():
    found = figures([outcome(1, True), outcome(1, False, seed=1), outcome(2, True)])
    assert [found[name] for name in ("systems", "terms", "generalization")] == [2, 1.5, 2]
    assert found["median integral NMSE, extended"] is None


def test_shares_count_verdicts_intervals_and_rescalings():
    outcomes = [
        outcome(1, True, covered=False),
        outcome(2, True, "ambiguous", covered=True, noise=0.01),
        outcome(3, False),
        outcome(1, False, rescale="shift"),
        outcome(2, True, noise=0.01, rescale="shift"),
        outcome(3, True, rescale="shift"),
    ]
    assert list(shares(outcomes).values()) == [(2, 2), (1, 2), (1, 2), (1, 2), (1, 1), (1, 2)]
    stored = json.loads(tables.as_json(outcomes, {}))["outcomes"]
    assert [Outcome(**row) for row in stored] == outcomes


def test_the_command_prints_a_table_and_keeps_every_outcome(plugin, tmp_path, capsys):
    out = tmp_path / "bench.json"
    words = "bench --suite odebench --system logistic --system cubic-decay --noise 0.01 --jobs 1"
    assert invoke([*words.split(), "--proposer=given", f"--plugin={plugin}", f"--out={out}"]) == 0
    printed = capsys.readouterr()
    assert "cubic-decay" in printed.out
    assert "2/2" in printed.err
    stored = json.loads(out.read_text())
    assert [o["judgement"]["terms"] for o in stored["outcomes"]] == [[True], [False]]
    assert stored["summary"][0]["figures"]["1% noise"]["terms"] == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--suite odebnch", "Did you mean 'odebench'"),
        ("--system lorenz", "Unknown system"),
        ("--suite hidden --experiments 3", "at most 2"),
        ("--noise -1", "--noise"),
        ("--optimizer hybird", "Did you mean 'hybrid'"),
        ("--out taken.json", "Give --out a new file"),
    ],
)
def test_bad_usage_stops_it_before_any_work(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken.json").write_text("earlier")
    assert invoke(["bench", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / "taken.json").read_text() == "earlier"
