import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest

# A proposer with one right term among wrong ones keeps these runs short.
FEW = """
from dolq_engine.api import Proposer, hookimpl

class Few(Proposer):
    '''Name three terms.'''

    terms: str = "x + x**2 + sin(t)"

    def propose(self, feedback, context):
        for state in context.data.state_names:
            yield from context.parse(self.terms.replace("x", state), state)

@hookimpl
def dolq_proposers():
    return {"few": Few}
"""

# An LLM that logs each paid reply, and fails or stalls at the call that the environment names.
PAID = """
import os, time
from pathlib import Path
from dolq_engine.api import LLMError, hookimpl
from dolq_engine.testing.scripted import Scripted

class Paid(Scripted):
    def complete(self, request):
        bill = Path("bill.txt")
        paid = len(bill.read_text().splitlines()) if bill.exists() else 0
        if str(paid) == os.environ.get("DIE_AT"):
            raise LLMError("The server has gone.")
        if str(paid) == os.environ.get("STALL_AT"):
            Path("stalled").touch()
            time.sleep(60)
        with bill.open("a") as file:
            print(request.name, request.seed, file=file)
        return Scripted(proposals=[{"x": ["x", "x**2"]}]).complete(request)

@hookimpl
def dolq_llm_backends():
    return {"paid": Paid}
"""


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    """A working folder with x' = -0.5*x in decay.csv, and no way to an outside LLM."""
    monkeypatch.chdir(tmp_path)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OLLAMA_API_KEY", "DOLQ_MODEL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("COLUMNS", "200")
    times = np.linspace(0, 6, 40)
    noise = np.random.default_rng(0).normal(0, 1e-3, (3, 40))
    tables = {
        "decay.csv": {"t": times, "x": 2 * np.exp(-0.5 * times) + noise[0]},
        "wells.csv": {
            "t": times,
            "a": 2 * np.exp(-0.5 * times) + noise[1],
            "b": 3 * np.exp(-0.25 * times) + noise[2],
        },
    }
    for name, table in tables.items():
        rows = np.column_stack(list(table.values()))
        np.savetxt(name, rows, "%.6f", delimiter=",", header=",".join(table), comments="")
    Path("few.py").write_text(FEW)
    Path("paid.py").write_text(PAID)
    return tmp_path


@pytest.fixture
def cli(outcome_of):
    """Run a command in this process. Its first argument is split at spaces."""

    def run(words, *more):
        return outcome_of([*words.split(), *map(str, more)])

    return run


@pytest.fixture
def spawn():
    """Start a Python module as a process, which is killed when the test ends."""
    started = []

    def start(words, module="dolq_engine", cwd=None, **variables):
        started.append(
            subprocess.Popen(
                [sys.executable, "-m", module, *words.split()],
                env=os.environ | variables,
                cwd=cwd,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def wait_for():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not (value := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return value

    return wait


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make a package with one entry point look installed."""

    def add(package, entry, source):
        module = f"{package.replace('-', '_')}_{abs(hash(tmp_path))}"
        site = tmp_path / "site"
        about = site / f"{package.replace('-', '_')}-1.0.dist-info"
        about.mkdir(parents=True)
        (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
        (about / "entry_points.txt").write_text(f"[dolq_engine]\n{entry} = {module}\n")
        (site / f"{module}.py").write_text(textwrap.dedent(source))
        monkeypatch.syspath_prepend(site)

    return add
