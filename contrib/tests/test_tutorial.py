"""Follow docs/plugins.md as a reader would: save each file, and run each command."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from dolq_engine import Result

PAGE = Path(__file__).parents[2] / "docs" / "plugins.md"


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    desk = tmp_path_factory.mktemp("tutorial")
    # The tutorial's package goes into a folder of its own, not into this environment.
    variables = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PIP_TARGET": str(desk / "site"),
        "PIP_NO_DEPS": "1",
        "PYTHONPATH": str(desk / "site"),
    }
    with (desk / "printed").open("w") as printed:
        for language, code in re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(), re.M | re.S):
            if language == "sh":
                subprocess.run(
                    ["sh", "-ec", code], cwd=desk, env=variables, stdout=printed, check=True
                )
            else:
                path = desk / code.splitlines()[0].removeprefix("# ")
                path.parent.mkdir(exist_ok=True)
                path.write_text(code)
    return desk


@pytest.mark.parametrize(
    ("run", "forced"),
    [
        ("free", True),
        ("from-file", False),
        ("from-package", False),
        ("driven", True),
        ("ours", True),
    ],
)
def test_the_evaluator_decides_whether_time_is_in_the_answer(desk, run, forced):
    equations = json.loads((desk / run / "result.json").read_text())["equations"]
    assert any(re.search(r"\bt\b", rate) for rate in equations.values()) == forced


@pytest.mark.parametrize(("run", "bounded"), [("unbounded", False), ("bounded", True)])
def test_an_objection_changes_the_answer(desk, run, bounded):
    result = Result.load(desk / run)
    assert result.answer.r2["x"] > 0.99
    assert (result.simulate({"x": 1.0}, range(101))["x"].abs() < 1000).all() == bounded


def test_that_evaluator_is_short(desk):
    assert len((desk / "bounded.py").read_text().splitlines()[1:]) <= 15


def test_the_package_is_listed_with_its_option(desk):
    printed = (desk / "printed").read_text()
    assert re.search(r"evaluator +no-clock +dolq-no-clock", printed)
    assert "no-clock.driven" in printed


def test_the_observer_hears_the_rounds(desk):
    assert "RoundFinished(round=1" in (desk / "events.log").read_text()
