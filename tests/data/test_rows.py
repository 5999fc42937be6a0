"""The user's rows are kept as they are, and whatever happens to one is listed."""

import numpy as np
import pandas as pd
import pytest

from dolq_engine.data.layout import Layout, Mentions
from dolq_engine.data.reading import read, read_like
from dolq_engine.errors import InputError

NAN = np.nan


def model(measured, driving="", dosing=""):
    return Mentions(*(frozenset(names.split()) for names in (measured, driving, dosing)))


def changes(dataset):
    return {change.what: change.lines for change in dataset.changes}


def test_replicates_and_steps_keep_their_rows_and_their_order(load):
    dataset = load("t,x,u\n2,5,1\n0,3,0\n0,1,7\n,9,9\n1,4,2\n4,7,\n3,6,3\n", input=["u"])
    columns = {name: values.tolist() for name, values in dataset.columns().items()}
    assert columns == {"t": [0, 0, 1, 2, 3, 4], "x": [3, 1, 4, 5, 6, 7], "u": [0, 7, 2, 1, 3, 3]}
    assert dataset.experiments[0].lines.tolist() == [3, 4, 6, 2, 8, 7]
    assert changes(dataset) == {
        "Left out, as rows without a time": "5",
        "Sorted by time": "2-4, 6-8",
        "Filled the input u from the rows around": "7",
    }


def test_changes_name_their_file_and_every_line(write):
    rows = [f"{t},{'inf' if t == 2 else -999 if t in (4, 5) else t * t}\n" for t in range(30)]
    files = [write("t,x\n" + "".join(rows[n:]), f"{n}.csv") for n in (0, 6)]
    [dataset] = read(files, Layout(missing=["-999"], until=19))
    assert [(change.source, change.lines) for change in dataset.changes] == [
        ("0.csv", "4"),
        ("0.csv", "6-7"),
        ("0.csv", "22-31"),
        ("0.csv", "4, 6-7"),
        ("6.csv", "16-25"),
    ]


def test_titles_and_rows_that_were_commented_out_are_listed(load):
    rows = [f"{'#' * (t in (0, 4, 5))}{t},{t * t}\n" for t in range(10)]
    [change] = load('Growth\n\nt,"x\n(g)"\n' + "".join(rows)).changes
    assert change.lines == "1, 5, 9-10"


def test_an_interpolated_input_keeps_its_step(load):
    dataset = load("t,x,u\n0,1,0\n1,2,\n2,3,2\n2,,8\n3,2,\n4,5,4\n", input=["u"], interpolate=True)
    assert dataset.columns()["u"].tolist() == [0, 1, 2, 8, 6, 4]


def test_a_long_layout_merges_variables_but_not_replicates(load):
    rows = [(x, t, 10 * t + r + (x == "b") / 2) for x in "ab" for t in range(6) for r in (1, 2)]
    dataset = load(pd.DataFrame(rows, columns=["name", "time", "value"]), names="name", until=4)
    [experiment] = dataset.experiments
    assert experiment.times.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    assert experiment.states[:3].tolist() == [[1, 1.5], [2, 2.5], [11, 11.5]]
    assert changes(dataset) == {"Left out, outside --since and --until": "11-12, 23-24"}


def test_a_dose_keeps_its_place_in_a_long_layout(write):
    rows = "".join(f"{t},{x},{t + 1.5},\n" for t in range(5) for x in "ab")
    path = write("t,name,value,D\n0,a,0,\n0,,,7\n" + rows)
    [dataset] = read([path], Layout(names="name"), mentions=model("a b", dosing="D"))
    [experiment] = dataset.experiments
    np.testing.assert_array_equal(experiment.doses[:4, 0], [NAN, 7, NAN, NAN])
    np.testing.assert_array_equal(experiment.states[:3], [[0, NAN], [NAN, NAN], [1.5, 1.5]])


@pytest.mark.parametrize("labelled", [True, False])
def test_replicates_within_a_group_are_experiments(labelled):
    table = pd.DataFrame(
        [(s, r, t, r * 1.5**t) for s in "AB" for r in (1, 2, 3) for t in range(6)],
        columns=["strain", "replicate", "t", "N"],
    ).drop(columns=[] if labelled else ["replicate"])
    [together] = read([table], Layout(group=["strain"]))
    assert [e.states[0, 0] for e in together.experiments] == [1, 2, 3, 1, 2, 3]
    apart = read([table], Layout(group=["strain"], each=True))
    assert [(d.name, len(d.experiments)) for d in apart] == [("strain=A", 3), ("strain=B", 3)]


TRIAL = "time,conc,Rate,Amt,K,other,junk\n0,,2,,5,1,a\n1,,2,10,5,4,1\n" + "".join(
    f"{t},{9 / t},{2 * (t < 4)},,5,{t * t},{t}\n" for t in range(2, 8)
)


def test_a_model_gives_the_columns_their_roles(write):
    path, layout = write(TRIAL), Layout(state=["C=conc"])
    [dataset] = read([path], layout, mentions=model("C P", "Rate K k Other", "Amt V K"))
    for data in (dataset, read_like([path], layout, dataset)):
        assert (data.variables, data.dose_names) == (("t", "C", "Rate", "K"), ("Amt",))
        [experiment] = data.experiments
        assert experiment.times.tolist() == list(range(8))
        np.testing.assert_array_equal(experiment.doses[:3, 0], [NAN, 10, NAN])
    assert "Left out as not in the model: other, junk." in dataset.notes
    further = read_like([(range(5), np.arange(20.0).reshape(5, 4))], layout, dataset)
    assert further.experiments[0].doses[:, 0].tolist() == [3, 7, 11, 15, 19]


def test_a_model_that_names_no_column_changes_nothing(write):
    [dataset] = read([write(TRIAL)], Layout(ignore=["junk"]), mentions=model("z", "K"))
    assert (dataset.state_names, dataset.input_names) == (("conc", "Rate", "other"), ())


def test_a_model_cannot_take_the_time_column_for_a_constant(write):
    with pytest.raises(InputError, match="In equations, time is t"):
        read([write(TRIAL)], Layout(), mentions=model("conc", "time"))


def dated(start, freq="h"):
    return pd.DataFrame(
        {"when": pd.date_range(start, periods=6, freq=freq), "x": np.arange(6) ** 2}
    )


def test_dated_files_share_one_clock():
    [dataset] = read([dated("2024-07-01 06:00"), dated("2024-06-01 06:00")], Layout())
    assert (dataset.origin, dataset.time.unit) == ("2024-06-01T06:00:00", "h")
    assert [e.times[0] for e in dataset.experiments] == [720, 0]
    earlier = read_like([dated("2024-05-31 18:00", "30min")], Layout(), dataset)
    assert earlier.experiments[0].times[:2].tolist() == [-12, -11.5]
