import io
from dataclasses import replace

from rich.console import Console

from dolq_engine.data.dataset import Variable
from dolq_engine.report import terminal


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
        "u input, held u 0 to 1",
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
