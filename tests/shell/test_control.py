"""Ctrl-C, closed pipes, scarce memory, encodings and threads lose no result."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from pkgutil import resolve_name

import pytest
from threadpoolctl import threadpool_info

import dolq_engine

QUICK = "run decay.csv --plugin few.py --proposer few --out run"
FEW = {"plugin": "few.py", "proposer": "few"}
SEARCH = "dolq_engine.run.engine.assemble"
STORING = ["dolq_engine.run.engine.RunInfo", "dolq_engine.results.folder.Folder.store"]
REPORT = "dolq_engine.report.page.render"
SHOWING = "dolq_engine.cli.session.present"


@pytest.fixture
def before(monkeypatch):
    """Have something happen just before each call of a function."""

    def patch(name, happening):
        original = resolve_name(name)
        monkeypatch.setattr(name, lambda *a, **k: (happening(), original(*a, **k))[1])

    return patch


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


def exhaust():
    raise MemoryError("Unable to allocate 3.2 GiB for an array")


@pytest.mark.parametrize("moment", [*STORING, REPORT, SHOWING])
def test_ctrl_c_after_the_search_keeps_and_shows_its_result(cli, before, moment):
    before(moment, ctrl_c)
    assert cli(f"{QUICK} --json").json == json.loads(Path("run/result.json").read_text())
    assert Path("run/report.html").exists() == (moment == SHOWING)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("moment", [*STORING, REPORT])
def test_ctrl_c_after_the_search_gives_python_its_result(before, moment):
    before(moment, ctrl_c)
    result = dolq_engine.discover("decay.csv", out="run", **FEW)
    assert dolq_engine.Result.load("run").equations == result.equations


def test_ctrl_c_that_c_code_turns_into_an_error_is_still_a_stop(cli, before):
    def disguised():
        try:
            ctrl_c()
        except KeyboardInterrupt:
            raise ImportError("initialization failed") from None

    before(SEARCH, disguised)
    outcome = cli(QUICK)
    assert (outcome.code, outcome.err.splitlines()[-1]) == (1, "Stopped.")


def run_with(startup, flags=""):
    """The command as a process, in which each Python first runs `startup`."""
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(f"import signal, sys, time\n{startup}")
    command = [sys.executable, "-m", "dolq_engine", *f"{QUICK} {flags}".split()]
    variables = os.environ | {"PYTHONPATH": str(Path("site").resolve())}
    return subprocess.run(command, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize("module", ["typer", "numpy", "dolq_plugins.library"])
@pytest.mark.parametrize("place", ["__init__", "__del__"])
def test_ctrl_c_during_start_up_is_a_stop(module, place):
    done = run_with(f"""
class Press:
    def {place}(self):
        signal.raise_signal(signal.SIGINT)

class Finder:
    def find_spec(name, *_):
        if name == {module!r}:
            Press()
            for _ in range(3000):
                time.sleep(0.01)

sys.meta_path.insert(0, Finder)
""")
    assert (done.returncode, done.stderr.strip()) == (1, "Stopped.")


@pytest.mark.skipif(sys.platform == "win32", reason="has no signal masks")
def test_a_starting_worker_leaves_ctrl_c_to_its_parent():
    startup = "if '--process-name' in sys.argv: signal.raise_signal(signal.SIGINT)"
    done = run_with(startup, "--repeats 2 --jobs 1")
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr


def test_show_writes_the_summary_that_ctrl_c_cancelled(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(f"{REPORT}_summary", lambda results: ctrl_c())
        assert "dolq-engine show run" in cli(f"{QUICK} --repeats 2 --jobs 1").err
    assert (cli("show run").code, Path("run/report.html").exists()) == (0, True)


@pytest.mark.parametrize(
    ("moment", "code", "kept"),
    [
        ("dolq_engine.data.reading.read", 1, False),
        (SEARCH, 1, False),
        (REPORT, 0, True),
        (SHOWING, 1, True),
    ],
)
def test_too_little_memory_is_one_message(cli, before, moment, code, kept):
    before(moment, exhaust)
    outcome = cli(QUICK)
    assert (outcome.code, outcome.err.count("too little memory")) == (code, 1)
    assert Path("run").exists() == Path("run/result.json").exists() == kept


@pytest.mark.parametrize("flags", ["", "--json"])
def test_a_closed_pipe_stops_no_run(flags):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "dolq_engine", *f"{QUICK} {flags}".split()]
    code = subprocess.call(command, stdout=writer, stderr=writer)
    os.close(writer)
    assert (code, Path("run/result.json").exists(), Path("run/report.html").exists()) == (0, 1, 1)


@pytest.fixture
def greek(cli):
    text = Path("decay.csv").read_text().replace("x", "ΔT")
    Path("greek.csv").write_text(text, encoding="utf-8")
    assert cli("fit greek.csv --out run --equation ΔT=-k*ΔT").code == 0


def test_redirected_output_is_utf_8(greek):
    def output(words):
        command = [sys.executable, "-m", "dolq_engine", *words.split()]
        narrow = os.environ | {"PYTHONIOENCODING": "cp1252"}
        return subprocess.run(command, env=narrow, capture_output=True)

    script = output("export run --to python").stdout
    assert "ΔT".encode() in script
    compile(script, "m.py", "exec")
    assert "ΔT".encode() in output("simulate run --start y=1").stderr


def test_greek_names_reach_latex_as_commands(cli, greek):
    lines = [line for line in cli("export run --to latex").out.splitlines() if line[:1] != "%"]
    assert r"\mathrm{\Delta T}'" in "".join(lines)
    assert "".join(lines).isascii()


def test_overlapping_runs_share_one_blas_thread_until_the_last_ends():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    first_began, second_began, seen = threading.Event(), threading.Event(), set()

    def first(event):
        first_began.set()
        assert second_began.wait(60)

    def second(event):
        second_began.set()
        earlier.result(60)
        seen.update(threads())

    dolq_engine.discover("decay.csv", **FEW)  # which loads every BLAS
    usual = threads()
    with ThreadPoolExecutor() as pool:
        earlier = pool.submit(dolq_engine.discover, "decay.csv", observe=first, **FEW)
        assert first_began.wait(60)
        dolq_engine.discover("decay.csv", observe=second, **FEW)
        assert (seen <= {1}, threads()) == (True, usual)


def test_threads_may_be_the_first_to_load_the_engine_and_a_plugin_file():
    script = f"""
import dolq_engine
from concurrent.futures import ThreadPoolExecutor

def solve(number):
    source = {{"example": "glider"}} if number % 2 else {{"data": "decay.csv"}}
    brief = {{"few": {{"terms": "x"}}, "order": 1, "iterations": 1}}
    return str(dolq_engine.discover(**source, **{FEW}, **brief).equations)

print(len(set(ThreadPoolExecutor(4).map(solve, range(4)))))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "2\n", done.stderr
