import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy

import dolq_engine

FEW = "--plugin few.py --proposer few"
FIT = ("fit decay.csv --out run --equation", "dx/dt = -k*x")


def slope(equation, state="x"):
    return float(sympy.sympify(equation) / sympy.Symbol(state))


def test_help_imports_nothing_heavy():
    script = (
        "import sys\nfrom dolq_engine.cli.main import invoke\n"
        "codes = [invoke([*c, '--help']) for c in ([], ['run'], ['bench'], ['plugins'])]\n"
        "heavy = {'numpy', 'scipy', 'sympy', 'pandas', 'dolq_plugins'}\n"
        "print(codes, sorted(heavy & sys.modules.keys()))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines()[-1] == "[0, 0, 0, 0] []"


def test_a_bare_run_finds_the_glider_and_keeps_a_folder(cli):
    outcome = cli("run --json")
    assert "built-in glider example" in outcome.err
    assert "Round 1" in outcome.err
    v, theta = sympy.symbols("v theta")
    truth = {"v": -0.2 * v**2 - sympy.sin(theta), "theta": v - sympy.cos(theta) / v}
    for state, text in outcome.json["equations"].items():
        error = (sympy.sympify(text) - truth[state]).subs({v: 1.3, theta: 0.7})
        assert abs(error) < 1e-3
    assert outcome.json["llm"]["calls"] == 0
    [folder] = Path("dolq-runs").iterdir()
    assert json.loads((folder / "result.json").read_text()) == outcome.json
    assert "<html" in (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run missing.csv", "missing.csv"),
        ("run timeless.csv", "--time"),
        ("run decay.csv --optimizer hybird", "Did you mean 'hybrid'"),
        ("run decay.csv --backend olama", "Did you mean 'ollama'"),
        ("run decay.csv --optimiser de", "--optimizer"),
        ("run decay.csv --set iteration=3", "Did you mean 'iterations'"),
        ("run decay.csv --example glider", "not both"),
        ("run --state x", "your own data"),
        ("run --config missing.toml", "missing.toml"),
        ("run --config decay.csv", "not valid TOML"),
        ("run decay.csv --out few.py", "never overwritten"),
        ("run wells.csv --each --test decay.csv", "one problem"),
        ("fit decay.csv", "--equation"),
        ("fit decay.csv --equation x=__import__('os')", "Cannot read"),
        ("fit decay.csv --equations missing.txt", "missing.txt"),
        ("fit decay.csv --equations empty.txt", "holds no equations"),
        ("run empty.txt", "empty"),
        ("show .", "not a run folder"),
        ("resume nowhere", "not a run folder"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_run(cli, words, message):
    Path("timeless.csv").write_text(
        "x,y\n" + "".join(f"{i * 7 % 5},{i * 3 % 7}\n" for i in range(20))
    )
    Path("empty.txt").touch()
    outcome = cli(words)
    assert (outcome.code, outcome.out, outcome.err.count("Error")) == (2, "", 1)
    assert message in outcome.err
    assert not list(Path().glob("dolq-runs/*"))


def test_flags_win_over_the_config(cli):
    Path("dolq.toml").write_text(
        'data = "decay.csv"\nproposer = "few"\nseed = 1\njson = true\n'
        '[few]\nterms = "x"\n[equations]\nx = "-k*x**2"\n'
    )
    found = cli("run --seed 2 --plugin few.py").json
    assert found["run"]["settings"]["seed"] == 2
    assert slope(found["equations"]["x"]) == pytest.approx(-0.5, rel=0.01)
    assert "x**2" in cli("fit --plugin few.py").json["equations"]["x"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_fit_takes_a_file_of_equations_and_a_time_limit(cli, encoding):
    text = "# Each well decays, at 37 °C.\n\nb' = -kb*b  # the slower\n"
    Path("model.txt").write_text(text, encoding=encoding, newline="\r\n")
    result = cli("fit wells.csv --equations model.txt --time-limit 60 --json --equation a'=-k*a")
    slopes = {state: slope(rate, state) for state, rate in result.json["equations"].items()}
    assert slopes == pytest.approx({"a": -0.5, "b": -0.25}, rel=0.01)
    assert result.json["run"]["settings"]["time_limit"] == 60


def test_a_test_file_is_predicted(cli):
    pd.read_csv("wells.csv").rename(columns={"b": "x"}).to_csv("slower.csv", index=False)
    same, slower = (
        cli(f"run decay.csv {FEW} --json --test {file}").json["predictions"][-1]["r2"]["x"]
        for file in ("decay.csv", "slower.csv")
    )
    assert slower < 0.9 < 0.999 < same


def test_simulate_follows_the_exact_solution(cli):
    assert cli(*FIT).code == 0
    outcome = cli("simulate run --start x=10 --until 4 --points 5 --plot x.svg")
    table = pd.read_csv(io.StringIO(outcome.out))
    assert table.x.to_numpy() == pytest.approx(10 * np.exp(-0.5 * np.arange(5)), rel=0.01)
    assert "<svg" in Path("x.svg").read_text(encoding="utf-8")
    for bad in ("--start y=1", "--start x=much", "--until -1", "--out decay.csv", "--inputs a.csv"):
        assert cli(f"simulate run {bad}").code == 2


def test_a_plot_is_checked_before_the_work_and_replaces_no_file(cli):
    assert cli(*FIT, "--plot", "fit.bmp").code == 2
    assert not Path("run").exists()
    assert cli(*FIT, "--plot", "fit.png").code == 0
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")
    assert "--force" in cli("show run --plot fit.png").err
    assert cli("show run --plot fit.pdf").code == 0
    assert Path("fit.pdf").read_bytes().startswith(b"%PDF")


def test_simulate_takes_inputs_from_a_flag_or_a_file(cli):
    t = np.linspace(0, 6, 31)
    pd.DataFrame({"t": t, "x": 2 * (1 - np.exp(-t)), "u": 2.0}).to_csv("driven.csv", index=False)
    assert cli("fit driven.csv --input u --out run --equation", "x' = k*(u - x)").code == 0
    pd.DataFrame({"t": t, "u": np.where(t < 2.9, 0.0, 5.0)}).to_csv("step.csv", index=False)
    held, stepped = (
        pd.read_csv(io.StringIO(cli(f"simulate run {flags}").out)).x.iloc[-1]
        for flags in ("--input u=5", "--inputs step.csv")
    )
    assert [held, stepped] == pytest.approx(5 * (1 - np.exp([-6, -3])), rel=1e-3)


def test_show_and_export_read_the_folder(cli):
    printed = cli(*FIT).out
    assert cli("show run").out == printed
    assert cli("export run --to python --out model.py").code == 0
    assert "solve_ivp" in Path("model.py").read_text(encoding="utf-8")
    assert cli("export run --to python --out model.py").code == 2
    assert cli("export run --to fortran").code == 2


def test_python_takes_a_path_a_frame_or_arrays_and_writes_nothing(cli):
    frame = pd.read_csv("decay.csv")
    before = set(Path().iterdir())
    few = {"plugin": "few.py", "proposer": "few"}
    found = [
        dolq_engine.discover(data, **few).answer.equations
        for data in ("decay.csv", frame, (frame.t.to_numpy(), {"x": frame.x.to_numpy()}))
    ]
    fitted = dolq_engine.fit(frame, {"x": "-k*x"})
    assert set(Path().iterdir()) == before
    assert found == [cli(f"run decay.csv {FEW} --json").json["equations"]] * 3
    assert isinstance(fitted, dolq_engine.Result)
    assert slope(fitted.answer.equations["x"]) == pytest.approx(-0.5, rel=0.01)
