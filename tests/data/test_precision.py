import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from dolq_engine.data.layout import Layout
from dolq_engine.data.reading import read
from dolq_engine.data.storage import from_json, to_json
from dolq_engine.errors import InputError

NAN = np.nan
TABLE = "t,E,E_sd,F\n5,>9,0.6,1\n0,<0.5,0.1,2\n1,1.5,0.2,4\n2,2.5,,3\n3,4,0.4,7\n4,7,0.5,5\n"


def test_limits_and_sds_follow_their_rows_and_are_stored(load):
    data = load(TABLE)

    assert data.state_names == ("E", "F")
    for [experiment] in (data.experiments, from_json(to_json(data)).experiments):
        assert_array_equal(experiment.states[:, 0], [0.5, 1.5, 2.5, 4, 7, 9])
        assert_array_equal(experiment.censored[:, 0], [-1, NAN, NAN, NAN, NAN, 1])
        assert_array_equal(experiment.sds.T, [[0.1, 0.2, NAN, 0.4, 0.5, 0.6], [NAN] * 6])
    assert data.arranged(["F", "G", "E"]).experiments[0].censored[0, 2] == -1


def test_an_sd_is_named_or_given_as_a_number(load):
    data = load(TABLE.replace("E_sd", "spread"), sd=["E=spread", "F=2"])
    assert_array_equal(data.experiments[0].sds[0], [0.1, 2])
    assert load(TABLE, state=["E", "E_sd"]).state_names == ("E", "E_sd")


def test_marks_in_a_long_layout_in_several_files_and_side_by_side(load, write):
    rows = [(t, x, f"{t * t}" if t or x == "b" else "<1", 1 + t) for t in range(6) for x in "ab"]
    long = pd.DataFrame(rows, columns=["t", "name", "value", "value_sd"])
    [experiment] = load(long, names="name").experiments
    assert_array_equal(experiment.censored[0], [-1, NAN])
    assert_array_equal(experiment.sds[2], [3, 3])

    plain = TABLE.replace("<", "").replace(">", "")
    [both] = read([write(plain, "a.csv"), write(TABLE, "b.csv")], Layout())
    assert [np.nansum(np.abs(e.censored)) for e in both.experiments] == [0, 2]

    wide = "time,x,time,x\n0,9,0,8\n1,5,1,4\n2,3,2,2\n3,2,3,1.5\n4,1.5,4,<1\n"
    assert_array_equal([e.censored[-1, 0] for e in load(wide).experiments], [NAN, -1])


def test_a_limit_that_names_a_group_is_a_label(load):
    rows = [(age, t, t * t) for age in ("<5", "5", ">5") for t in range(5)]
    data = load(pd.DataFrame(rows, columns=["age", "t", "x"]), group=["age"])
    assert [e.name for e in data.experiments] == ["age=<5", "age=5", "age=>5"]


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"input": ["E"]}, "limit such as '<1' on line 2"),
        ({"sd": ["E"]}, "COLUMN=SD_COLUMN"),
        ({"sd": ["E=E"]}, "its own"),
        ({"sd": ["E=-1"]}, "is -1 on line 2"),
        ({"sd": ["E=error"]}, "error"),
    ],
)
def test_misuse(load, layout, message):
    with pytest.raises(InputError, match=message):
        load(TABLE, **layout)
