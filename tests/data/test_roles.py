import random

import numpy as np
import pandas as pd
import pytest

from dolq_engine.data.layout import Layout
from dolq_engine.data.names import identifiers
from dolq_engine.data.reading import read
from dolq_engine.errors import InputError
from dolq_engine.model.functions import symbol
from dolq_engine.model.language import parse_expression

T = np.linspace(0, 6, 60)


def frame(**columns):
    return pd.DataFrame({"time": T, "x": np.sin(T)} | columns)


def curves(**levels):
    """A decay for each combination of the levels, at a rate of its own."""
    keys = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    return pd.concat(
        pd.DataFrame({**key, "time": T[::10], "y": np.exp(-(n + 1) * T[::10] / 9)})
        for n, key in enumerate(keys.to_dict("records"))
    )


def test_names(load):
    names = {"N": "N", "S": "S", "I": "I", "E": "E", "lambda": "lambda_", "a.pin": "a_pin"}
    names |= {"Temp (°C)": "Temp", "t": "t_", "pi": "pi_", "Abs": "Abs_", "_a__b": "a_b"}
    names |= {"2x": "x2x", "µ": "μ", "y[0]": "y0", "OD (A)": "OD_A", "OD (B)": "OD_B"}
    columns = {heading: np.sin((n + 2) * T) for n, heading in enumerate(names)}
    dataset = load(frame(**columns), ignore=["x"])
    assert {state.column: state.name for state in dataset.states} == names
    chosen = load(frame(**columns), state=["a_pin", "lambda", "temp", "R=Temp (°C)"])
    assert chosen.state_names == ("a_pin", "lambda_", "Temp", "R")


def test_any_heading_gives_a_distinct_name_that_the_term_language_reads():
    generator = random.Random(0)
    pieces = [*"_.-( )[]²π·µé1tex=\n'ͺ½", "sin", "if", "lambda", "Max", "温"]
    headings = {"".join(generator.choices(pieces, k=generator.randint(1, 4))) for _ in range(500)}
    names = identifiers(sorted(headings))
    assert len(set(names.values())) == len(headings)
    for name in names.values():
        assert name != "t" and not name.startswith("_") and "__" not in name
        assert parse_expression(name, [name]) == symbol(name)


def test_an_unknown_column(load):
    with pytest.raises(InputError, match="Did you mean 'hare'"):
        load(frame(hare=T**2), state=["hares"])


def test_units_and_descriptions(load):
    about = {"x": {"unit": "m", "description": "height"}, "t": {"unit": "s"}}
    dataset = load(frame(), variables=about)
    assert (dataset.time.unit, dataset.states[0].unit) == ("s", "m")
    assert dataset.states[0].description == "height"
    with pytest.raises(InputError, match="Unknown variable 'z'"):
        load(frame(), variables={"z": {"unit": "m"}})


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("x_t", np.cos(T)),
        ("X T gt", np.cos(T)),
        ("dx/dt", np.cos(T)),
        ("growth rate", np.cos(T)),
        ("w", np.gradient(np.sin(T), T).round(6)),
        ("w", np.diff(np.sin(T), prepend=np.nan) / T[1]),
        ("frame", np.arange(60) + 100),
        ("sample id", np.arange(60) ** 2),
        ("Minutes", T / 60),
        ("k", 3.0),
        ("remark", "fine"),
    ],
)
def test_what_is_not_a_state_is_named(load, heading, cells):
    dataset = load(frame(**{heading: cells}))
    assert dataset.state_names == ("x",)
    assert f": {heading}." in dataset.notes[0]


@pytest.mark.parametrize(
    ("heading", "cells"),
    [("v", np.cos(T)), ("dx", T**2), ("heart rate", 60 + T**2), ("number", np.arange(60) ** 2)],
)
def test_what_only_resembles_a_rate_or_an_index_is_a_state(load, heading, cells):
    assert [state.column for state in load(frame(**{heading: cells})).states] == ["x", heading]


def test_a_constant_is_a_state_if_asked_for(load):
    assert load(frame(k=3.0), state=["x", "k"]).state_names == ("x", "k")


def test_a_switched_column_is_an_input(load):
    dataset = load(frame(heater=50.0 * (T > 2)))
    assert (dataset.state_names, dataset.input_names) == (("x",), ("heater",))


@pytest.mark.parametrize(
    ("interpolate", "filled"), [(False, [2, 2, 2, 2, 8]), (True, [2, 2, 4, 6, 8])]
)
def test_gaps_in_an_input(load, interpolate, filled):
    text = "t,x,u\n0,1,\n1,3,2\n2,,\n3,2,\n4,5,8\n"
    dataset = load(text, input=["u"], interpolate=interpolate)
    assert (dataset.columns()["u"].tolist(), dataset.hold_inputs) == (filled, not interpolate)


def test_ids_make_experiments_and_a_dose_is_a_condition(load):
    table = curves(Subject=[3, 1, 2]).assign(dose=lambda rows: 1.5 * rows.Subject)
    assert load(table).state_names == ("y",)
    experiments = load(table, input=["dose"]).experiments
    assert [e.name for e in experiments] == ["Subject=3", "Subject=1", "Subject=2"]
    assert [set(e.inputs[:, 0]) for e in experiments] == [{4.5}, {1.5}, {3}]


@pytest.mark.parametrize("seed", [None, 0])
def test_labelled_series_are_never_averaged(load, seed):
    table = curves(strain=["a", "none"], conc=[0, 0.5, 2])
    table = table if seed is None else table.sample(frac=1, random_state=seed)
    for given in ([], ["strain"]):
        with pytest.raises(InputError, match="--group strain --group conc"):
            load(table, group=given)
    assert len(load(table, group=["strain", "conc"]).experiments) == 6
    kept = load(table.to_csv(), where={"strain": "none", "conc": "2.0"})
    np.testing.assert_allclose(kept.columns()["y"], np.exp(-6 * T[::10] / 9))


def test_series_that_take_turns_are_not_one_series(load):
    table = pd.DataFrame({"time": T, "sensor": ["a", "b"] * 30, "level": T + [0, 9] * 30})
    with pytest.raises(InputError, match="told apart by sensor"):
        load(table)
    assert load(frame(operator=["a", "b"] * 30)).state_names == ("x",)


def test_runs_are_experiments_even_if_time_goes_on(load):
    table = frame(run=np.repeat([1, 2, 3], 20))
    for dataset in (load(table), load(table.drop(columns="time"), step=1)):
        assert [len(experiment.times) for experiment in dataset.experiments] == [20, 20, 20]


def test_time_that_starts_again_starts_an_experiment(load):
    experiments = load(pd.concat([frame(), frame(x=np.cos(T))])).experiments
    assert [e.states[0, 0] for e in experiments] == [0, 1]


def test_long_layout(load):
    wide = frame(y=np.cos(T))
    dataset = load(wide.melt("time", var_name="species").iloc[:-1], names="species")
    wide.loc[59, "y"] = np.nan
    assert dataset.state_names == ("x", "y")
    np.testing.assert_array_equal(dataset.experiments[0].states, wide[["x", "y"]])


def test_columns_side_by_side(load):
    dataset = load(frame(z=T**2, u=-T), state=["y=x", "y=z"], input=["u"])
    assert dataset.variables == ("t", "y", "u")
    np.testing.assert_array_equal([e.states[:, 0] for e in dataset.experiments], [np.sin(T), T**2])


def test_files_line_up_by_heading(write):
    first = write(frame(y=T**2).to_csv(), "first.csv")
    second = write(frame(y=T**2)[["y", "x", "time"]].to_csv(), "second.csv")
    [dataset] = read([first, second], Layout())
    assert [e.name for e in dataset.experiments] == ["first", "second"]
    np.testing.assert_array_equal(*(e.states for e in dataset.experiments))
    with pytest.raises(InputError, match=r"y is only in first\.csv"):
        read([first, frame()], Layout())


def test_each():
    by_group = read([curves(strain=["a", "b"])], Layout(group=["strain"], each=True), "decay")
    assert [(d.name, d.description) for d in by_group] == [
        ("strain=a", "decay"),
        ("strain=b", "decay"),
    ]
    wells = frame(**{f"A{n}": np.cos(n * T) for n in range(1, 70)})
    with pytest.raises(InputError, match=r"70 states.*--each"):
        read([wells], Layout())
    by_column = read([wells], Layout(each=True, ignore=["x"]))
    assert [d.state_names for d in by_column] == [(f"A{n}",) for n in range(1, 70)]
    np.testing.assert_array_equal(by_column[-1].columns()["A69"], np.cos(69 * T))


def test_each_names_the_groups_that_are_too_short():
    [kept] = read([curves(strain=["a", "b"]).iloc[:-3]], Layout(group=["strain"], each=True))
    assert kept.notes[-1] == "Left out for too few measurements: strain=b."
