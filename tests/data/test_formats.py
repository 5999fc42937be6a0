"""However a table was saved, the same numbers come out, or a message that names the cause."""

import bz2
import datetime
import gzip
import lzma
import random
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openpyxl
import pandas as pd
import pytest

from dolq_engine.data.layout import Layout
from dolq_engine.data.limits import LIMITS
from dolq_engine.data.reading import read
from dolq_engine.errors import InputError

ROWS = [
    [0, 1500, -9.25],
    [0.5, 2250, 7.5],
    [1, 4125, 6.5],
    [1.5, 5500, -3.5],
    [2, 7750, 2.25],
    [2.5, 8625, 1.5],
]
BODY = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
PLAIN = "t,x,y\n" + BODY
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")
WITH_UNITS = "Time (s),x (°C),y [µm]\n" + BODY

SAVINGS = {
    "plain": PLAIN,
    "windows": PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "tabs": PLAIN.replace(",", "\t"),
    "spaces": PLAIN.replace(",", "   ").replace("\n", "\n  "),
    "spaces and units": WITH_UNITS.replace(",", "  "),
    "spaces and decimal commas": EUROPEAN.replace(";", " "),
    "decimal commas": EUROPEAN,
    "thousands points": "t;x;y\n"
    + "".join(f"{t};{x:_};{y}\n".replace(".", ",").replace("_", ".") for t, x, y in ROWS),
    "thousands commas": "t,x,y\n" + "".join(f'{t},"{x:,}",{y}\n' for t, x, y in ROWS),
    "units in cells": "t,x,y\n" + "".join(f"{t} min,{x}%,{y}\n" for t, x, y in ROWS),
    "minus sign": PLAIN.replace("-", "−"),
    "title": 'A 5" dish, run 2\nOperator,Jane\nDate,2024-01-01\n\n' + PLAIN,
    "comments": "# one, two\n" + PLAIN.replace("\n1,", '\n# "bumped", a, b, c, d\n1,'),
    "numpy": "# t x y\n" + BODY.replace(",", " "),
    "comment and trailing tabs": ("# " + PLAIN).replace(",", "\t").replace("\n", "\t\r\n"),
    **{packer.__name__: packer.compress(PLAIN.encode()) for packer in (gzip, bz2, lzma)},
    "units row": "t,x,y\ns,mg/L,-\n" + BODY,
    "group row": "Setup,Values,\n" + PLAIN,
    "wrapped headings": '"Time\n(s)","x\n(°C)",y\n' + BODY,
    "blank rows": PLAIN.replace("\n1,", "\n,,\n\n1,") + ",,\n",
    "trailing commas": PLAIN.replace("\n", ",\n"),
    "total": PLAIN + "Total,29750,5\n",
    "r row names": "t,x,y\n" + "".join(f"{n},{r}\n" for n, r in enumerate(BODY.split(), 1)),
    "shuffled with index": pd.DataFrame(ROWS, columns=list("txy"))
    .iloc[[3, 0, 5, 1, 4, 2]]
    .to_csv(),
    "on its side": pd.DataFrame(ROWS, columns=list("txy")).T.to_csv(header=False),
    **{code: WITH_UNITS.encode(code) for code in ("utf-8-sig", "utf-16", "cp1252")},
}


def numbers(dataset):
    return np.column_stack(list(dataset.columns().values())).tolist()


@pytest.mark.parametrize("saving", SAVINGS)
def test_every_saving_gives_the_same_data(load, saving):
    dataset = load(SAVINGS[saving])
    assert (dataset.variables, numbers(dataset)) == (("t", "x", "y"), ROWS)


@pytest.mark.parametrize(
    ("saving", "units"),
    [
        ("cp1252", ["s", "°C", "µm"]),
        ("utf-8-sig", ["s", "°C", "µm"]),
        ("units row", ["s", "mg/L", ""]),
        ("units in cells", ["min", "%", ""]),
    ],
)
def test_units(load, saving, units):
    dataset = load(SAVINGS[saving])
    assert [variable.unit for variable in (dataset.time, *dataset.states)] == units


@pytest.mark.parametrize(
    ("heading", "row"),
    [("t x", "{0},00 {0},25"), ("t;x;note", "{0};{0},25{1}"), ("t,x,note", "{0},{0}.25,ok; mixed")],
)
def test_a_mark_in_every_row_need_not_be_the_delimiter(load, heading, row):
    text = "\n".join([heading, *(row.format(n, ";ok" * (n % 2)) for n in range(8))])
    assert numbers(load(text, ignore=["note"] * ("note" in heading))) == [
        [n, n + 0.25] for n in range(8)
    ]


def test_a_short_file_with_rare_letters_is_still_unicode(load):
    [state] = load("t,Δx (Å)\n" + "".join(f"{n},{n * 1.5}\n" for n in range(6))).states
    assert (state.name, state.unit) == ("Δx", "Å")


def test_no_digit_is_lost(load):
    generator = np.random.default_rng(0)
    values = generator.normal(size=200) * 10.0 ** generator.integers(-30, 30, 200)
    text = pd.DataFrame({"t": range(200), "x": values}).to_csv(index=False)
    for saved in (text, text.replace(",", ";").replace(".", ","), text + "200,n/a\n"):
        assert load(saved).columns()["x"].tolist() == values.tolist()


def test_parquet_without_its_extra_says_what_to_install(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match=r"dolq-engine\[parquet\]"):
        load(b"PAR1")


def test_parquet(load):
    assert (
        numbers(load(pd.DataFrame(ROWS, columns=list("txy")).set_index("t").to_parquet())) == ROWS
    )


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_is_read_from_its_only_table(load, tmp_path):
    table = [["Run 2"], [], *([None, *row] for row in [list("txy"), *ROWS])]
    path = workbook(tmp_path / "a.xlsx", notes=[["read me"]], data=table)
    assert numbers(load(path)) == ROWS
    path = workbook(tmp_path / "b.xlsx", first=table, second=table[:-1])
    with pytest.raises(InputError, match=r"first, second.*--sheet"):
        load(path)
    assert numbers(load(path, sheet="second")) == ROWS[:-1]


def test_a_workbook_clock_runs_past_a_day(load, tmp_path):
    clocks = [datetime.time(h) for h in (0, 10, 20)]
    clocks += [datetime.datetime(1900, 1, 1, 6), datetime.timedelta(hours=40)]
    rows = [["Read", "x"], *([clock, 1.125 * n] for n, clock in enumerate(clocks))]
    dataset = load(workbook(tmp_path / "a.xlsx", data=rows))
    assert numbers(dataset) == [[10 * n, 1.125 * n] for n in range(5)]
    assert dataset.time.unit == "h"


@pytest.mark.parametrize("epoch", ["WINDOWS_EPOCH", "MAC_EPOCH"])
@pytest.mark.parametrize("hours", [12, 480])
def test_a_workbook_clock_counts_from_either_calendar(load, tmp_path, epoch, hours):
    book = openpyxl.Workbook()
    book.epoch = getattr(openpyxl.utils.datetime, epoch)
    book.active.append(["Time", "x"])
    for n in (0, 1, 2, 4, 5):
        book.active.append([n * hours / 24, 1.5**n])
        book.active.cell(book.active.max_row, 1).number_format = "h:mm:ss"
    book.save(tmp_path / "a.xlsx")
    dataset = load(tmp_path / "a.xlsx", variables={"t": {"unit": "h"}})
    assert dataset.columns()["t"].tolist() == [n * hours for n in (0, 1, 2, 4, 5)]


def test_a_hidden_sheet_is_read_only_if_asked_for(load, tmp_path):
    path = workbook(tmp_path / "a.xlsx", old=[list("txy"), *ROWS[1:]], new=[list("txy"), *ROWS])
    book = openpyxl.load_workbook(path)
    book["old"].sheet_state = "hidden"
    book.save(path)
    assert (numbers(load(path)), numbers(load(path, sheet="old"))) == (ROWS, ROWS[1:])


@pytest.mark.parametrize(
    ("headings", "names", "units"),
    [
        ("x-axis,1,2\nsecond,Volt,Volt", ("x1", "x2"), ("second", "Volt")),
        ("Source,CH1,CH2\nSecond,Volt,Volt", ("CH1", "CH2"), ("Second", "Volt")),
        (",Prey,Predator\nTime,density,density", ("Prey_density", "Predator_density"), ("", "")),
        ("Gain,1,2\nt,x,y", ("x", "y"), ("", "")),
    ],
)
def test_two_rows_of_headings(load, headings, names, units):
    dataset = load(f"{headings}\n{BODY}")
    assert (dataset.state_names, numbers(dataset)) == (names, ROWS)
    assert (dataset.time.unit, dataset.states[0].unit) == units


def test_lines_count_a_wrapped_heading(load):
    assert load(SAVINGS["wrapped headings"]).experiments[0].lines[0] == 4


def test_threads_read_alike_and_leave_the_warnings_alone(write):
    paths = [write(saving, f"{n}.csv") for n, saving in enumerate(SAVINGS.values())]
    read(paths[:1], Layout())
    filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        datasets = list(pool.map(lambda path: read([path], Layout())[0], paths * 3))
    assert all(numbers(dataset) == ROWS for dataset in datasets)
    assert warnings.filters == filters


def test_arrays_and_frames(load):
    times, states = np.array(ROWS)[:, 0], np.array(ROWS)[:, 1:]
    sources = [(times, states), (times, states.T), pd.DataFrame(states, index=times)]
    for source in sources:
        assert (load(source).state_names, numbers(load(source))) == (("x0", "x1"), ROWS)
    assert load((times, {"S": states[:, 0], "I": states[:, 1]})).state_names == ("S", "I")
    with pytest.raises(InputError, match="6 times and 5 rows"):
        load((times, states[:5]))


@pytest.mark.parametrize(
    "cell", ["", "NA", "n/a", "-", "#DIV/0!", "inf", "-Infinity", "ND", "-999"]
)
def test_missing_cells(load, cell):
    dataset = load(PLAIN.replace("2250", cell), missing=["ND", "-999"])
    np.testing.assert_array_equal(dataset.columns()["x"], [1500, np.nan, 4125, 5500, 7750, 8625])
    assert "1 missing value" in dataset.notes[-1]


def test_an_unclear_decimal_mark_is_asked_for(load):
    text = "t;x\n" + "".join(f"{n};{n + 1},250\n" for n in range(5))
    with pytest.raises(InputError, match=r"'1,250' on line 2.*--decimal"):
        load(text)
    assert load(text, decimal="comma").columns()["x"][0] == 1.25
    assert load(text, decimal="point").columns()["x"][0] == 1250


def test_points_among_semicolons_may_be_thousands(load):
    text = "t;x\n0;980\n" + "".join(f"{n};{n}.250\n" for n in range(1, 5))
    with pytest.raises(InputError, match=r"'1\.250' on line 3.*--decimal"):
        load(text)
    assert load(text, decimal="comma").columns()["x"][1] == 1250
    assert load(text, decimal="point").columns()["x"][1] == 1.25
    assert load(text.replace("980", "980,5")).columns()["x"][1] == 1250
    for settled in (text.replace("980", "0.980"), text.replace(";", ",")):
        assert load(settled).columns()["x"][1] == 1.25


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows of data"),
        ("t,x\n", "no rows of data"),
        ("t,x\n0,1\n", "1 row of data, and at least 5"),
        (PLAIN.replace("1500", "about 3"), "'about 3' on line 2 is not a number"),
        (PLAIN.replace("4125", "~0.1"), "'~0.1' on line 4 is not a number"),
        ("t,x\n" + "".join(f"{n},{n}.5-\n" for n in range(6)), "'0.5-' on line 2"),
        (PLAIN.replace("4125", "4,125"), "names 3 columns, but this row has more"),
        (PLAIN.replace("4125", '"4125'), "close every quote"),
        (PLAIN.replace("4125", "").replace(",", " "), "Line 4 .* 2 cells for 3 columns"),
        ("t,x\n" + "".join(f"{n},7\n" for n in range(6)), "as constant: x"),
        (b"\0\1\2", "not a table"),
        (b"PK\3\4 torn", "Cannot read"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-12], "Cannot read"),
        (b"PAR1 torn", "Cannot read"),
    ],
)
def test_bad_tables(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_a_bad_column_matters_only_if_used(load):
    text = PLAIN.replace("4125", "~0.1")
    assert load(text, ignore=["x"]).state_names == load(text, state=["y"]).state_names == ("y",)


def test_a_missing_file(load, tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv.*No such file"):
        load(tmp_path / "gone.csv")


@pytest.mark.parametrize("kind", ["bytes", "rows", "columns", "cells", "states"])
def test_limits(load, monkeypatch, kind):
    monkeypatch.setitem(LIMITS, kind, 1)
    with pytest.raises(InputError, match=f"{kind}; the limit is 1"):
        load(PLAIN)


def test_damaged_files_give_sound_data_or_a_message(write):
    generator = random.Random(0)
    pieces = [*',;\t \n"#-.:(٣', "", "NA", "inf", "time", "9" * 25]
    texts = [text for text in SAVINGS.values() if isinstance(text, str)]
    accepted = 0
    for _ in range(150):
        text = generator.choice(texts)
        for _ in range(generator.randint(1, 3)):
            at = generator.randrange(len(text))
            text = text[:at] + generator.choice(pieces) + text[at + generator.randrange(3) :]
        try:
            [dataset] = read([write(text)], Layout())
        except InputError:
            continue
        accepted += 1
        for experiment in dataset.experiments:
            assert (np.diff(experiment.times) >= 0).all()
            assert not np.isinf(experiment.states).any()
    assert accepted > 20
