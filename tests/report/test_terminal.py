import io
from dataclasses import replace

from rich.console import Console

from dolq_engine.data.dataset import Change, Variable
from dolq_engine.report import terminal
from dolq_engine.results.answer import Noise, Slope, Value
from dolq_engine.simulation.course import Timing


def lines(show, subject, width=80):
    console = Console(file=io.StringIO(), width=width)
    show(subject, console)
    return [" ".join(line.split()) for line in console.file.getvalue().splitlines()]


def test_each_column_has_its_role(heater):
    states = (Variable("x", "Temp (°C)", "°C"),)
    data = replace(heater.data, states=states, notes=("Left out 2 rows.",))
    assert lines(terminal.show_data, data) == [
        "Read 33 rows from trial.csv",
        "column role name range",
        "time (s) time t 0 to 8",
        "Temp (°C) state x 0 to 2.993",
        "u input u 0 to 1",
        "Left out 2 rows.",
    ]


def test_a_result_is_told_in_whole_lines_however_narrow_the_screen(pendulum):
    answer = pendulum.answer.model_copy(update={"next_experiment": {"x": 3, "x_dot": 0.5}})
    shown = lines(terminal.show_result, replace(pendulum, answer=answer), width=20)
    expected = [
        "x'' = -0.1*x' - 9.81*sin(x)",
        "x'': -9.81*sin(x) keep 97% -9.82 to -9.8",
        "library: a simple term | scientist: It matches the mechanism.",
        "x'' = -0.1*x' + 0.001*x'^3 - 9.81*sin(x)",
        "From the fitted start x = 1, x' = 0.",
        "Verdict: determined",
        "The data single out these equations.",
        "Next experiment: Start from x = 3, x' = 0.5, where the rivals differ most.",
    ]
    assert [line for line in expected if line not in shown] == []


def test_a_low_r2_of_a_close_fit_is_explained(decay):
    drifted = replace(decay, answer=decay.answer.model_copy(update={"r2": {"x": 0.1}}))
    assert "chaotic" in " ".join(lines(terminal.show_result, drifted))
    assert "chaotic" not in " ".join(lines(terminal.show_result, decay))


def test_the_summary_has_a_row_for_each_problem(decay, heater):
    assert lines(terminal.show_summary, [decay, heater])[1:] == [
        "trial.csv determined 0.9900 x' = -0.5*x",
        "trial.csv determined 0.9900 x' = 3*u - x",
        "2 problems: 2 determined",
    ]


def test_a_fit_is_told_in_the_users_symbols_with_one_table(drug):
    shown = lines(terminal.show_result, drug, width=20)
    first = shown.index("Model") + 1
    assert shown[first : first + len(drug.model)] == drug.model
    table = shown[shown.index("name value 95% interval") + 1 : shown.index("Start, at t = 0") - 1]
    assert [row.split()[0] for row in table] == ["ka", "ke", "V", "CL"]
    assert table[0] == "ka 1.5 fixed"
    assert " to " in table[3] and table[3].endswith("derived")
    assert "G = 100, A = 0" in shown
    assert any(f"log-likelihood {drug.answer.log_likelihood:.2f}" in line for line in shown)
    assert not any("Terms" in line for line in shown)


def test_open_constants_stand_beside_the_combination_that_is_known(decay, restate):
    known = {"a - b": Value(value=0.5, interval=(0.4, 0.6))}
    result = restate(decay, ["x' = b*x - a*x"], {"x": 2}, {"a": 3, "b": 2.5}, combinations=known)
    shown = lines(terminal.show_result, result)
    assert {"a 3 open 1/s", "b 2.5 open 1/s", "a - b 0.5 0.4 to 0.6 combination"} <= set(shown)


def test_every_change_and_how_time_was_read_is_told(heater):
    rows = ", ".join(map(str, range(1, 3000, 2)))
    changes = {
        "changes": [Change("Sorted", "a.csv", "all"), Change("Left x out", "a.csv", rows)],
        "timing": Timing(inputs={"u": "smooth"}, own_clocks=True),
        "next_experiment": {"x": 1.0, "u": 0.5},
    }
    changed = replace(heater, answer=heater.answer.model_copy(update=changes))
    assert {
        "Sorted (a.csv, all lines).",
        f"Left x out (a.csv, lines {rows}).",
        "Between rows, u follows a smooth curve.",
        "Time counts from the first row of each experiment.",
        "Next experiment: Start from x = 1 and hold u = 0.5, where the rivals differ most.",
    } <= set(lines(terminal.show_result, changed))
    assert "How the data were used" not in lines(terminal.show_result, heater)


def test_a_population_has_its_spread_explained_and_a_shared_start_once(subjects):
    slope = Slope(value=-0.2424, interval=(-0.3787, -0.1062), power=False)
    k = Value(value=0.4, interval=(0.3, 0.5), spread=0.2, covariates={"Sex=Male": slope})
    fits = [x.model_copy(update={"start": {"x": 2}}) for x in subjects.answer.experiments]
    changes = {"constants": {"V": subjects.constants["V"], "k": k}, "experiments": fits}
    result = replace(subjects, answer=subjects.answer.model_copy(update=changes))
    text = "\n".join(lines(terminal.show_result, result))
    assert "slope -0.24 (-0.38 to -0.11) on Sex=Male\nV " in text  # in the statements' order
    assert "The spread is the SD between experiments." in text
    assert text.count("x = 2") == 1


def test_the_noise_is_a_standard_deviation_without_a_part_that_never_matters(decay):
    for additive, said in ((1e-6, "SD 2%"), (0.01, "SD 0.01 and 2%")):
        noise = {"x": Noise(additive=additive, proportional=0.02)}
        result = replace(decay, answer=decay.answer.model_copy(update={"noise": noise}))
        assert f"Noise: x {said}." in lines(terminal.show_result, result)
