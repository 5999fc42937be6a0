import json
import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import dolq_engine

EACH = "run wells.csv --each --plugin few.py --proposer few --json"
QUIET = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"

# Observers that act in whichever worker runs a problem.
STALL_ONCE = """
import os, time
from pathlib import Path
from dolq_engine.api import hookimpl

@hookimpl
def dolq_event(event):
    mark = Path({mark!r})
    if not mark.exists():
        mark.write_text(str(os.getpid()))
        time.sleep(60)
"""
PICKY = """
from dolq_engine.api import Evaluator, hookimpl

class Picky(Evaluator):
    def evaluate(self, candidate, context):
        assert candidate.states != ("b",)
        return []

@hookimpl
def dolq_evaluators():
    return {"picky": Picky}
"""


def equations(batch):
    return {name: result["equations"] for name, result in batch["results"].items()}


def test_each_equals_single_runs_and_resumes_only_what_is_missing(cli):
    batch = cli(f"{EACH} --jobs 2 --out run").json
    alone = dolq_engine.discover("wells.csv", state="b", plugin="few.py", proposer="few")
    assert list(equations(batch)) == ["a", "b"]
    assert equations(batch)["b"] == alone.answer.equations
    assert Path("run/report.html").exists()
    Path("run/2-b/result.json").unlink()
    assert "1 unfinished" in cli("show run").err
    resumed = cli("resume run --plugin few.py --json").json
    assert equations(resumed) == equations(batch)
    assert resumed["results"]["a"] == batch["results"]["a"]
    assert cli("show run/1-a").code == 0
    assert Path("run/1-a/report.html").exists()


def test_one_failure_loses_no_other_problem(cli):
    Path("picky.py").write_text(PICKY)
    outcome = cli(f"{EACH} --plugin picky.py --evaluator picky --jobs 1")
    batch = json.loads(outcome.out)
    assert (outcome.code, list(batch["results"])) == (1, ["a"])
    assert "'picky'" in batch["unfinished"]["b"]


def test_repeats_count_seeds_up():
    results = dolq_engine.fit("decay.csv", ["x = -k*x"], seed=5, repeats=2, jobs=1)
    assert [result.run.settings["seed"] for result in results] == [5, 6]


@pytest.fixture
def scheduler(spawn, wait_for, lab):
    """The address of a Dask scheduler with no workers yet, and a folder `afar` for them."""
    Path("afar").mkdir()
    spawn(f"scheduler {QUIET} --port 0 --scheduler-file cluster.json", "dask", lab)
    cluster = Path("cluster.json")
    return json.loads(wait_for(lambda: cluster.exists() and cluster.read_text()))["address"]


def test_a_cluster_waits_for_a_worker_whose_threads_share_the_problems(cli, spawn, scheduler, lab):
    command = f"{EACH} --repeats 2 --integrator scipy"
    client = spawn(f"{command} --scheduler {scheduler}")
    assert any("no workers. Waiting" in line for line in client.stderr)
    spawn(f"worker {scheduler} {QUIET} --nthreads 4 --no-nanny", "dask", lab / "afar")
    out, err = client.communicate(timeout=120)
    assert client.returncode == 0, err
    assert equations(json.loads(out)) == equations(cli(command).json)


def test_what_goes_to_a_worker_holds_no_path(cli, monkeypatch):
    """A `WindowsPath` cannot be unpickled on Linux."""
    sent = []

    class Recording(ThreadPoolExecutor):
        def submit(self, *call):
            sent.append(pickle.dumps(call))
            return super().submit(*call)

    monkeypatch.setattr("dolq_engine.run.batch.executor", lambda *_: Recording(1))
    far = {"repeats": 2, "scheduler": "stand-in", "proposer": "few", "plugin": Path("few.py")}
    Path("c.toml").write_text('data = "decay.csv"\ntest = "decay.csv"')
    dolq_engine.discover(config="c.toml", out=Path("run"), **far)
    assert cli(f"{EACH} --scheduler stand-in").code == 0
    assert [b"pathlib" in job for job in sent] == [False] * 4


def test_dask_equals_local_though_a_worker_is_killed(cli, spawn, wait_for, scheduler, lab):
    worker = f"worker {scheduler} {QUIET} --nthreads 1 --no-nanny"
    workers = [spawn(worker, "dask", lab / "afar") for _ in range(2)]
    mark = lab / "mark"
    Path("stall.py").write_text(STALL_ONCE.format(mark=str(mark)))

    client = spawn(f"{EACH} --repeats 2 --plugin stall.py --scheduler {scheduler} --out run")
    stalled = int(wait_for(lambda: mark.exists() and mark.read_text()))
    assert stalled in [process.pid for process in workers]
    os.kill(stalled, signal.SIGKILL)
    out, err = client.communicate(timeout=120)

    assert client.returncode == 0, err
    assert len(equations(json.loads(out))) == 4
    assert equations(json.loads(out)) == equations(cli(f"{EACH} --repeats 2").json)
    assert cli("show run --json").json == json.loads(out)
