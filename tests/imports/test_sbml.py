import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dolq_engine
from dolq_engine.errors import InputError
from dolq_engine.model.reading import read_model
from dolq_engine.sbml.importing import imported

CHAIN = {"A": 10, "B": 0}, {"k": 2.0, "m": 0.1}


def read(path):
    lines, guesses = imported(Path(path))
    model = read_model(lines)
    return model.with_values(guesses.get(name, x) for name, x in model.named.items())


@pytest.fixture
def chain():
    """A -> B at 0.8, and B is lost at 0.3."""
    t = np.linspace(0, 10, 40)
    a, b = 10 * np.exp(-0.8 * t), 16 * (np.exp(-0.3 * t) - np.exp(-0.8 * t))
    noise = np.random.default_rng(0).normal(0, 0.02, (2, 40))
    pd.DataFrame({"t": t, "A": a + noise[0], "B": b + noise[1]}).to_csv("data.csv", index=False)
    return "data.csv"


def test_amounts_concentrations_functions_and_local_parameters(sbml):
    def more(add, model):
        add("FunctionDefinition", "lambda(x, K, x/(K + x))", Id="saturated")
        add("LocalParameter", to=model.getReaction(1).getKineticLaw(), Id="k", Value=7)

    species = {
        "A": {"InitialAmount": 6},
        "N": {"InitialConcentration": 4, "Compartment": "core", "HasOnlySubstanceUnits": True},
        "C": {"InitialConcentration": 1, "Compartment": "core"},
        "S": {"InitialConcentration": 5, "BoundaryCondition": True},
    }
    reactions = [("A A S", "N C", "cell*k*S*A^2"), ("C", "", "k*saturated(C + t, e^2) + a0")]
    parameters = {"k": 0.1, "t": 2, "e": 3, "a0": 0}
    sizes = {"cell": 2, "core": 0.5}
    model = read(sbml(species, parameters, reactions, (), {"a0": "A"}, sizes, more))

    rates = dict(zip(model.states, model.rates({"A": 1.5, "N": 9, "C": 2}), strict=True))
    first, second = 2 * 0.1 * 5 * 1.5**2, 7 * 4 / 13 + 3
    assert rates == pytest.approx({"A": -first, "N": first, "C": (first - second) / 0.5})
    starts = {x: start.evaluate({}, model.named) for x, start in model.starts.items()}
    assert starts == pytest.approx({"A": 3, "N": 2, "C": 1})


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("piecewise(1, time < 2, 5, time <= 3, 7)", [1, 5, 5, 7]),
        ("piecewise(2, time >= 2 && time != 3, 0)", [0, 2, 0, 2]),
        ("piecewise(2 + 1, time == 1 || !(time > 1 && time < 4), -1)", [3, -1, -1, 3]),
        ("log(2, time) - ln(time)/ln(2) - (1 - sqrt(time^2))", [0, 1, 2, 3]),
    ],
)
def test_formulas_keep_their_meaning(sbml, formula, expected):
    model = read(sbml({"A": 1}, {}, rules={"A'": formula}))
    assert model.rates({"t": np.arange(1.0, 5)})[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("more", "named"),
    [
        (lambda add, _: add("Event", Id="feed"), "the event feed"),
        (lambda add, _: add("AlgebraicRule", "A - k"), "algebraic rule"),
        (lambda add, _: add("RateRule", "k", Variable="cell"), "compartment cell"),
        (lambda add, _: add("RateRule", "delay(A, 1)", Variable="m"), "rule for m.*delay"),
        (lambda add, _: add("RateRule", "floor(A)", Variable="m"), "rule for m.*floor"),
        (lambda add, _: add("RateRule", "A^A^A^A^A^A^99", Variable="m"), "rule for m"),
        (lambda add, _: add("RateRule", "ghost", Variable="m"), "ghost"),
        (lambda _, model: model.getReaction(0).setFast(True), "fast reaction r0"),
        (lambda _, model: model.setConversionFactor("k"), "conversion factor"),
        (
            lambda add, _: (
                add("FunctionDefinition", "lambda(x, f(x) + f(x))", Id="f"),
                add("RateRule", "f(A)", Variable="m"),
            ),
            "too large",
        ),
    ],
)
def test_what_cannot_be_imported_is_named(sbml, more, named):
    with pytest.raises(InputError, match=named):
        read(sbml(*CHAIN, [("A", "B", "k*A")], more=more))


@pytest.mark.parametrize("text", ["", "x' = -x", "<html></html>", "<sbml><model>"])
def test_a_file_that_is_not_sbml(text):
    Path("model.xml").write_text(text)
    with pytest.raises(InputError, match=r"Cannot import model\.xml"):
        read("model.xml")


def test_fit_frees_the_parameters_and_takes_a_start_of_ones_own(sbml, chain):
    path = sbml({"A": 3, "B": 0}, CHAIN[1], [("A", "B", "cell*k*A"), ("B", "", "m*B")])
    result = dolq_engine.fit(chain, [Path(path), "A(0) = dose"])
    values = {name: result.constants[name].value for name in ("k", "m", "dose")}
    assert values == pytest.approx({"k": 0.8, "m": 0.3, "dose": 10}, rel=0.01)


def test_run_finds_the_reaction_that_a_file_lacks(sbml, chain, outcome_of):
    path = sbml(*CHAIN, [("A", "B", "cell*k*A")])
    found = outcome_of(["run", chain, "--equations", path, "--json"]).json
    assert [(x["action"], x["process"][:7]) for x in found["edits"]] == [("add", "B -> ; ")]


def test_ones_own_guesses_win_over_the_files(sbml, chain, outcome_of):
    path = sbml(*CHAIN, [("A", "B", "cell*k*A"), ("B", "", "m*B")])
    Path("dolq.toml").write_text(f'data = "{chain}"\nknowledge.guesses.k = 0.7\n')
    dolq_engine.fit(chain, [path], config="dolq.toml", out="python")
    outcome_of(["fit", "--equations", path, "--out", "shell"])
    for out in ("python", "shell"):
        settings = json.loads(Path(out, "run.json").read_text())["settings"]
        assert settings["knowledge"]["guesses"] == {"k": 0.7, "m": 0.1}
