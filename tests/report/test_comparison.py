import numpy as np
import pandas as pd
import pytest

import dolq_engine

LAWS = {"logistic": "x' = r*x*(1 - x/K)", "gompertz": "x' = r*x*log(K/x)"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rivals")
    t = np.linspace(0, 12, 30)
    x = 10 / (1 + 19 * np.exp(-0.7 * t)) + np.random.default_rng(0).normal(0, 0.05, 30)
    table = pd.DataFrame({"t": t, "x": x})
    for name, law in LAWS.items():
        dolq_engine.fit(table, [law], out=folder / name)
    dolq_engine.fit(table[:-2], [LAWS["logistic"]], out=folder / "shorter")
    return folder


def test_the_true_law_ranks_first_in_the_table_and_both_are_drawn(runs, outcome_of, monkeypatch):
    monkeypatch.chdir(runs)
    shown = outcome_of(["compare", "gompertz", "logistic"])
    assert [line.split()[0] for line in shown.out.splitlines()[1:3]] == ["logistic", "gompertz"]
    assert "The data favour logistic" in shown.out
    [plot] = runs.glob("dolq-runs/*.svg")
    assert all(name in plot.read_text(encoding="utf-8") for name in LAWS)

    best, other = outcome_of(["compare", *LAWS, "--json", "--plot", "both.png"]).json["runs"]
    assert other["behind"] == pytest.approx(other["score"] - best["score"])
    assert (best["constants"], best["weight"]) == (2, pytest.approx(1))
    assert outcome_of(["compare", *LAWS, "--plot", "both.png"]).code == 2


@pytest.mark.parametrize(
    ("other", "said"),
    [
        ("shorter", "logistic and shorter were not fitted to the same data: they have 30 and 28"),
        ("./logistic", "only one run"),
        ("nowhere", "nowhere is not a run folder"),
    ],
)
def test_what_does_not_compare_is_named(runs, outcome_of, monkeypatch, other, said):
    monkeypatch.chdir(runs)
    refused = outcome_of(["compare", "logistic", other])
    assert (refused.code, refused.out) == (2, "")
    assert said in refused.err
