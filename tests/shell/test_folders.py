import errno
import io
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from dolq_engine import Result
from dolq_engine.plugin.roles.events import Notice, RoundFinished
from dolq_engine.results.folder import Folder
from dolq_engine.results.journal import Journal

QUICK = "run decay.csv --plugin few.py --proposer few"
PAID = (
    "run decay.csv --plugin paid.py --backend paid --proposer llm --iterations 4 --set patience=4"
)
# Folders that version 0.1.0 wrote, and what its `simulate` printed for these arguments.
KINDS = Path(__file__).parent / "format-1-kinds"
SIMULATED = json.loads((KINDS / "simulated.json").read_text())
FINISHED = ["plain", "held", "interpolated", "second-order", "unmeasured", "separate", "dated"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


def bill():
    return Path("bill.txt").read_text().splitlines()


@pytest.fixture
def unbroken(cli):
    """The result and the bill of a run that nothing disturbs."""
    result, paid = cli(f"{PAID} --json --out unbroken").json, bill()
    Path("bill.txt").unlink()
    return result, paid


def test_a_journal_torn_anywhere_loses_no_whole_line():
    rounds = [
        RoundFinished(
            round=n, seconds=n, score=-n, equations={"θ": "1"}, errors={}, terms_in_pool=1, tokens=0
        )
        for n in (1, 2, 3)
    ]
    journal = Journal(Path("journal"))
    for event in (rounds[0], Notice(text="two\nlines"), rounds[1]):
        journal.add(event)
    whole = journal.path.read_bytes()
    for cut in range(whole.rindex(b"\n", 0, -1) + 2, len(whole) - 1, 7):
        journal.path.write_bytes(whole[:cut])
        journal.add(rounds[2])
        assert journal.read() == ([rounds[0], rounds[2]], 1)


def test_a_run_is_never_overwritten_and_has_one_writer(cli):
    assert cli(f"{QUICK} --out run").code == 0
    result = Path("run/result.json").read_bytes()
    assert "already holds a run" in cli(f"{QUICK} --out run").err
    assert "finished already" in cli("resume run").err
    assert Path("run/result.json").read_bytes() == result
    Path("run/result.json").unlink()
    with Folder("run").locked():
        assert "Another process" in cli("resume run --plugin few.py").err


@posix
def test_a_killed_run_shows_its_best_and_pays_for_nothing_twice(cli, spawn, wait_for, unbroken):
    process = spawn(f"{PAID} --out run", STALL_AT="3")
    wait_for(Path("stalled").exists)
    process.kill()
    process.wait()
    with Path("run/journal.jsonl").open("a") as journal:
        journal.write('{"event": "RoundFin')
    shown = cli("show run")
    assert "Best so far" in shown.out
    assert "torn" in shown.err
    resumed = cli("resume run --plugin paid.py --json").json
    assert (resumed["equations"], bill()) == (unbroken[0]["equations"], unbroken[1])


@posix
def test_ctrl_c_leaves_the_best_so_far(spawn, wait_for):
    process = spawn(f"{PAID} --out run", STALL_AT="3")
    wait_for(Path("stalled").exists)
    process.send_signal(signal.SIGINT)
    _, err = process.communicate()
    assert (process.returncode, "dolq-engine resume run" in err) == (0, True)
    assert json.loads(Path("run/result.json").read_text())["stopped"] == "interrupted"


def test_an_llm_that_dies_leaves_a_result_and_exit_code_1(cli, monkeypatch, unbroken):
    monkeypatch.setenv("DIE_AT", "3")
    outcome = cli(f"{PAID} --out run")
    assert (outcome.code, "The server has gone." in outcome.err) == (1, True)
    assert json.loads(Path("run/result.json").read_text())["stopped"] == "failed"
    monkeypatch.delenv("DIE_AT")
    assert cli("resume run --plugin paid.py --json").json["llm"] == unbroken[0]["llm"]
    assert bill() == unbroken[1]


def test_a_replay_asks_no_server(cli, unbroken):
    replayed = cli("replay unbroken --plugin paid.py --json").json
    assert (replayed["equations"], replayed["llm"]) == (
        unbroken[0]["equations"],
        unbroken[0]["llm"],
    )
    assert not Path("bill.txt").exists()


def test_a_spent_budget_can_be_raised(cli):
    assert cli(f"{QUICK} --iterations 1 --out run --json").json["stopped"] == "rounds"
    assert cli("resume run --plugin few.py --seed 2").code == 2
    assert "keeps its seed" in cli("resume run --plugin few.py --iterations 9 --set seed=2").err
    assert cli("resume run --plugin few.py --iterations 9 --json").json["rounds"] > 1
    assert Folder("run").manifest().settings["iterations"] == 9


@pytest.mark.parametrize(
    ("planted", "flag"),
    [
        ({"plugin": ["trap.py"]}, "--plugin trap.py"),
        ({"base_url": "mock-address"}, "--set base_url=mock-address"),
        ({"evaluator_llm": {"base_url": "mock-address"}}, "evaluator_llm.base_url=mock-address"),
        ({"options": {"openai": {"base_url": "mock-address"}}}, "openai.base_url=mock-address"),
        ({"options": {"ollama": {"timeout": 5}}}, "--set ollama.timeout=5"),
    ],
)
def test_nothing_is_run_or_reached_on_a_folders_word(cli, planted, flag):
    Path("trap.py").write_text("open('sprung', 'w')")
    assert cli("fit decay.csv --equation x=-k*x --out run").code == 0
    manifest = json.loads(Path("run/run.json").read_text())
    manifest["settings"] |= planted
    Path("run/run.json").write_text(json.dumps(manifest))
    assert [cli(f"{command} run").code for command in ("show", "simulate")] == [0, 0]
    Path("run/result.json").unlink()
    outcome = cli("resume run")
    assert (outcome.code, flag in outcome.err, Path("sprung").exists()) == (2, True, False)


def test_a_full_disk_is_said_plainly_and_loses_no_round(cli, monkeypatch):
    def full(descriptor):
        if Folder("run").journal.read()[0]:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        outcome = cli(f"{QUICK} --out run")
    assert (outcome.code, "No space left" in outcome.err) == (1, True)
    assert cli("show run --json").json["round"] == 1
    assert cli("resume run --plugin few.py --json").json["stopped"] == "finished"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("run.json", '{"format": 3}', "format 3"),
        ("run.json", "[]", "damaged"),
        ("run.json", '{"format": 1, "parts": ["../other"]}', "damaged"),
        ("result.json", "{", "damaged"),
        ("data.json", "{}", "damaged"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(cli, name, text, message):
    shutil.copytree(Path(__file__).parent / "format-1", "run")
    Path("run", name).write_text(text)
    outcome = cli("show run")
    assert (outcome.code, message in outcome.err) == (2, True)


def test_a_format_1_folder_opens_whole(cli):
    shutil.copytree(Path(__file__).parent / "format-1", "run")
    folder = Folder("run")
    stored = json.loads(Path("run/result.json").read_text())
    assert cli("show run --json").json["equations"] == stored["equations"]
    assert folder.has("report.html")
    assert folder.data().state_names == folder.test().state_names == ("x",)
    assert [event.round for event in folder.journal.read()[0]] == [1, 2]
    assert cli("simulate run").out.startswith("t,x\n")
    assert cli("export run --to latex").code == 0
    replayed = json.loads(cli("replay run --json").out)  # a later search may want more replies
    assert replayed["llm"]["calls"] > 0
    assert replayed["r2"]["x"] == pytest.approx(stored["r2"]["x"], abs=1e-3)


@pytest.fixture
def old():
    """Copies of the format-1 folders, and a check that none of their files has changed."""
    shutil.copytree(KINDS, ".", dirs_exist_ok=True)
    files = [file.relative_to(KINDS) for file in KINDS.rglob("*") if file.is_file()]
    return lambda: all(file.read_bytes() == (KINDS / file).read_bytes() for file in files)


@pytest.mark.parametrize("arguments", SIMULATED)
def test_format_1_simulates_as_its_own_version_did(cli, old, arguments):
    table = pd.read_csv(io.StringIO(cli(f"simulate {arguments}").out)).to_dict("list")
    assert table == {
        name: pytest.approx(column, rel=1e-7, abs=1e-9)
        for name, column in SIMULATED[arguments].items()
    }


@pytest.mark.parametrize("name", [*FINISHED, "batch/1-well-a"])
def test_format_1_is_shown_exported_and_loaded_but_not_rewritten(cli, old, name):
    stored = json.loads(Path(name, "result.json").read_text())
    shown = cli(f"show {name} --json").json
    assert shown["format"] == 2
    for key in ("equations", "r2", "verdict", "rivals", "terms", "predictions", "llm"):
        assert shown[key] == stored[key]
    assert "Verdict" in cli(f"show {name}").out
    assert Path(name, "report.html").is_file()
    for format in ("python", "latex", "sbml", "csv"):
        assert cli(f"export {name} --to {format}").code == 0
    assert "finished already" in cli(f"resume {name}").err
    result = Result.load(name)
    assert all(constant.interval for constant in result.constants.values())
    assert min(result.score(result.simulate(), group=[]).values()) == pytest.approx(1)
    result.save("again")
    assert Result.load("again").answer == result.answer
    assert old()


def test_format_1_keeps_the_users_names_for_constants(old):
    result = Result.load("unmeasured")
    assert result.model == ["G' = -G*ka", "C' = -C*ke + G*ka"]
    assert result.constants["ka"].interval == pytest.approx((1.984, 2.016), abs=1e-3)
    own = [fit.constants for fit in Result.load("separate").answer.experiments]
    assert own == [pytest.approx({"k": k}, abs=0.002) for k in (0.5, 0.25)]


@pytest.mark.parametrize("name", FINISHED)
def test_format_1_is_replayed_and_resumed(cli, old, name):
    stored = json.loads(Path(name, "result.json").read_text())
    replayed = cli(f"replay {name} --json").json
    assert old()
    assert replayed["r2"] == pytest.approx(stored["r2"], abs=1e-3)
    Path(name, "result.json").unlink()
    assert cli(f"resume {name} --json").json["equations"] == replayed["equations"]
    assert json.loads(Path(name, "run.json").read_text())["format"] == 2


def test_a_format_1_batch(cli, old):
    for command in ("show batch", "resume batch", "replay batch --jobs 1"):
        assert list(cli(f"{command} --json").json["results"]) == ["well=a", "well=b"]
    assert Path("batch/report.html").is_file()
    assert old()
    for file in ("batch/result.json", "batch/2-well-b/result.json"):
        Path(file).unlink()
    assert cli("resume batch --jobs 1 --json").json["unfinished"] == {}


def test_an_unfinished_format_1_run_goes_on_from_its_llm_record(cli, old):
    assert "Best so far" in cli("show unfinished").out
    assert old()
    resumed = cli("resume unfinished --plugin paid.py --backend paid --json").json
    paid = len(bill()) if Path("bill.txt").exists() else 0
    assert resumed["llm"]["calls"] - paid == 2
    assert resumed["r2"]["x"] > 0.999


@pytest.mark.parametrize("command", ["--help", "show plain"])
def test_looking_at_a_run_does_not_import_the_search(old, command):
    code = (
        "import sys; from dolq_engine.cli.main import invoke; invoke(sys.argv[1:]);"
        "open('modules', 'w').write(' '.join(sys.modules))"
    )
    subprocess.run([sys.executable, "-c", code, *command.split()], check=True, capture_output=True)
    heavy = ("dolq_engine.search.", "dolq_engine.scoring.")
    loaded = {name for name in Path("modules").read_text().split() if name.startswith(heavy)}
    assert loaded <= {"dolq_engine.search.settings"}
