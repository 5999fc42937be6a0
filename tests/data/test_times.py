import numpy as np
import pandas as pd
import pytest

from dolq_engine.data.layout import Layout
from dolq_engine.data.reading import read, read_like
from dolq_engine.errors import InputError


def table(heading, times):
    return f"{heading};x\n" + "".join(f"{time};{n * n}.5\n" for n, time in enumerate(times))


def times(dataset):
    return dataset.columns()["t"].tolist()


def test_numbers_keep_their_origin(load):
    assert times(load(table("Year", range(1900, 1905)))) == [1900, 1901, 1902, 1903, 1904]


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y%m%d"]
)
def test_dates_count_days(load, form):
    dataset = load(table("date", pd.date_range("1999-12-29", periods=6).strftime(form)))
    assert (times(dataset), dataset.time.unit) == ([0, 1, 2, 3, 4, 5], "d")


@pytest.mark.parametrize(
    ("heading", "form"),
    [
        ("when", "%Y-%m-%dT%H:%M"),
        ("when", "%m/%d/%Y %I:%M %p"),
        ("when", "%H:%M"),
        ("when", "%I:%M:%S %p"),
        ("Date;Time", "%Y-%m-%d;%H:%M"),
    ],
)
def test_clocks_pass_midnight(load, heading, form):
    moments = pd.date_range("2024-01-30 20:00", periods=6, freq="2h")
    dataset = load(table(heading, moments.strftime(form)))
    assert (times(dataset), dataset.time.unit) == ([0, 2, 4, 6, 8, 10], "h")


def test_daylight_saving_adds_no_hour(load):
    moments = pd.date_range("2024-03-31", periods=6, freq="h", tz="Europe/Berlin")
    assert times(load(table("when", moments))) == [0, 1, 2, 3, 4, 5]


def test_durations(load):
    durations = pd.to_timedelta(np.arange(5) * 10, "h")
    text = pd.DataFrame({"elapsed": durations, "x": [1, 4, 2, 8, 5]}).to_csv(index=False)
    assert times(load(text)) == [0, 10, 20, 30, 40]
    stopwatch = load(table("time", [f"00:{n:02}.5" for n in range(0, 25, 5)]))
    assert (times(stopwatch), stopwatch.time.unit) == ([0, 5, 10, 15, 20], "s")


@pytest.mark.parametrize(
    ("cells", "unit", "expected"),
    [
        ("50:00 55:00 57:30 1:00:00 1:02:30", "min", [0, 5, 7.5, 10, 12.5]),
        ("50:00 55:00 57:30 00:00 02:30", "min", [0, 5, 7.5, 10, 12.5]),
        ("59:50.5 59:55.5 00:00.5 00:05.5 00:10.5", "s", [0, 5, 10, 15, 20]),
        ("0:00 10:00 20:00 30:00:00 40:00:00", "h", [0, 10, 20, 30, 40]),
        ("10:30 10:30:30 10:31 10:31:30 10:32", "s", [0, 30, 60, 90, 120]),
        ("00:00:00 12:00:00 23:15:00 1.00:45:00 2.00:00:00", "h", [0, 12, 23.25, 24.75, 48]),
    ],
)
def test_clocks_change_their_form(load, cells, unit, expected):
    dataset = load(table("Time", cells.split()))
    assert (times(dataset), dataset.time.unit) == (expected, unit)


def test_a_single_date_places_its_clock_times(write):
    days = [
        write(table("Date;Time", [f"2024-06-0{day};1{n}:00" for n in range(5)]), f"{day}.csv")
        for day in (1, 2)
    ]
    [first] = read(days[:1], Layout())
    assert times(read_like(days[1:], Layout(), first)) == [24, 25, 26, 27, 28]


@pytest.mark.parametrize("form", ["%H:%M", "%Y-%m-%dT%H:%M+02:00"])
def test_files_that_cannot_share_a_clock_are_refused(write, form):
    moments = pd.date_range("2024-01-01", periods=5, freq="h")
    files = [write(table("when", m), n) for n, m in (("a", moments), ("b", moments.strftime(form)))]
    with pytest.raises(InputError, match="Write them alike"):
        read(files, Layout())


def test_an_unclear_order_of_day_and_month_is_asked_for(load):
    text = table("date", [f"01/0{n}/2023" for n in range(1, 6)])
    with pytest.raises(InputError, match="--dates day-first"):
        load(text)
    assert times(load(text, dates="month-first")) == [0, 1, 2, 3, 4]
    assert times(load(text, dates="day-first")) == [0, 31, 59, 90, 120]
    with pytest.raises(InputError, match="'Jan-24' on line 2 is not a whole date"):
        load(table("date", [f"Jan-2{n}" for n in range(4, 9)]))


def test_the_order_is_asked_for_below_an_iso_date_too(load):
    text = table("date", ["2024-01-31", *(f"0{n}/02/2024" for n in range(1, 5))])
    with pytest.raises(InputError, match=r"'01/02/2024' on line 3.*--dates"):
        load(text)
    assert times(load(text, dates="day-first")) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("form", ["%y-%m-%d", "%y/%m/%d %H:%M", "%y.%m.%d", "%d-%m-%y", "%m/%d/%y"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_short_year_is_placed_by_the_run_of_the_dates(load, form, step):
    dataset = load(table("date", pd.date_range("2024-01-29", periods=6).strftime(form)[::step]))
    assert (times(dataset), dataset.origin) == ([0, 1, 2, 3, 4, 5], "2024-01-29T00:00:00")


@pytest.mark.parametrize("mark", "-/.")
def test_an_unclear_place_of_the_year_is_asked_for(load, mark):
    text = table("date", [f"24{mark}01{mark}{day}" for day in range(10, 15)])
    with pytest.raises(InputError, match=r"on line 2 .*--dates day-first or --dates year-first"):
        load(text)
    assert times(load(text, dates="year-first")) == [0, 1, 2, 3, 4]
    assert times(load(text, dates="day-first")) == [0, 365, 730, 1096, 1461]


def test_a_slip_in_one_date_does_not_settle_the_order(load):
    text = table("date", ["24-02-27", "24-02-28", "24-02-30", "24-03-01", "24-03-02"])
    with pytest.raises(InputError, match="--dates year-first"):
        load(text)
    with pytest.raises(InputError, match="'24-02-30' on line 4 is not a whole date"):
        load(text, dates="year-first")
    with pytest.raises(InputError, match="'01/01/2024' on line 2 is not a whole date"):
        load(table("date", [f"0{n}/01/2024" for n in range(1, 6)]), dates="year-first")


@pytest.mark.parametrize(
    "dates",
    [
        ["01/02/23", "08/02/23", "15/02/23", "22/02/23", "29/02/23"],
        [f"{day}.04.24" for day in range(26, 32)],
    ],
)
def test_an_impossible_day_does_not_turn_days_into_years(load, dates):
    with pytest.raises(InputError, match="--dates day-first"):
        load(table("date", dates))


def test_short_dates_may_begin_again_for_each_subject(load):
    dates = ["25/03/24", "30/03/24", "04/04/24", "09/04/24", "14/04/24"]
    rows = (f"{who},{date},{0.7**n}" for who in "ab" for n, date in enumerate(dates))
    dataset = load("\n".join(["who,date,x", *rows]), group=("who",))
    assert [list(e.times) for e in dataset.experiments] == [[0, 5, 10, 15, 20]] * 2


def test_dates_that_lost_their_format_are_pointed_out(load):
    dataset = load(table("Date", range(45301, 45306)))
    assert times(dataset) == [45301, 45302, 45303, 45304, 45305]
    assert "spreadsheet's dates" in dataset.notes[0]


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("", range(6)),
        ("rownames", range(1, 7)),
        ("a", [0, 2, 4, 6, 8]),
        ("T", [20, 25, 28, 29, 29.5]),
    ],
)
def test_no_usable_time(load, heading, cells):
    with pytest.raises(InputError, match=r"no column that is plainly time.*--time.*--step"):
        load(table(heading, cells))


def test_two_times_are_asked_about(load):
    text = "t,x,t,y\n" + "".join(f"{n},{n}.5,{n * n},{-n}.5\n" for n in range(6))
    with pytest.raises(InputError, match=r"t, t_2.*--time"):
        load(text)
    with pytest.raises(InputError, match=r"other times in 't_2'.*--state"):
        load(text, time="t")
    assert times(load(text, time="t_2", state=["y"])) == [0, 1, 4, 9, 16, 25]


def test_a_step_in_place_of_time(load):
    assert times(load("x,Ts\n3,4\n1,\n4,\n1,\n5,\n", step="Ts")) == [0, 4, 8, 12, 16]
    with pytest.raises(InputError, match="one positive number"):
        load("x\n3\n1\n4\n1\n5\n", step=-1)


@pytest.mark.parametrize("text", ["x\n3\n\n1\n4\n1\n5\n", "x,y\n3,1\nNA,NA\n1,2\n4,7\n1,1\n5,8\n"])
def test_a_missed_measurement_still_takes_its_step(load, text):
    assert times(load(text, step=0.5)) == [0, 1, 1.5, 2, 2.5]


def test_a_window(load):
    dataset = load(table("t", range(9)), since=2, until=6)
    assert times(dataset) == [2, 3, 4, 5, 6]
    assert "4 rows outside" in dataset.notes[0]


def test_further_data_take_the_same_unit_and_order(load):
    def frame(freq, names):
        moments = pd.date_range("2024-01-01", periods=5, freq=freq)
        return pd.DataFrame({"when": moments} | {name: np.arange(5) * ord(name) for name in names})

    further = read_like([frame("6h", "ba")], Layout(), load(frame("D", "ab")))
    assert times(further) == [0, 0.25, 0.5, 0.75, 1]
    assert further.experiments[0].states[1].tolist() == [ord("a"), ord("b")]


def test_further_arrays_take_the_names_in_order(load):
    like = load(table("Year", range(1900, 1905)))
    further = read_like([(range(5), [3, 1, 4, 1, 5])], Layout(time="Year"), like)
    assert further.columns()["x"].tolist() == [3, 1, 4, 1, 5]
    with pytest.raises(InputError, match=r"2 columns\. Give one for each of x"):
        read_like([(range(5), np.ones((5, 2)))], Layout(), like)
