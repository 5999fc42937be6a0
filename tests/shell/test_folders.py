import errno
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from dolq_engine.plugin.roles.events import Notice, RoundFinished
from dolq_engine.results.folder import Folder
from dolq_engine.results.journal import Journal

QUICK = "run decay.csv --plugin few.py --proposer few"
PAID = (
    "run decay.csv --plugin paid.py --backend paid --proposer llm --iterations 4 --set patience=4"
)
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
        ("run.json", '{"format": 2}', "format 2"),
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
