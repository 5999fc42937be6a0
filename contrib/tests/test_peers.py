import json
import subprocess
import sys
from pathlib import Path

from dolq_engine.bench.trials import Condition, Trial
from dolq_engine.examples.systems import System


def test_every_method_predicts_a_logistic_curve_in_one_run(tmp_path):
    script, out = Path(__file__).parents[1] / "peers" / "compare.py", tmp_path / "peers.json"
    arguments = ["--system", "logistic", "--condition", "clean", "--out", out]
    subprocess.run([sys.executable, script, *arguments], check=True)
    outcomes = json.loads(out.read_text())["outcomes"]
    assert [o["method"] for o in outcomes] == ["dolq-engine", "sindy", "weak-sindy", "operon"]
    assert all(o["judgement"]["generalization"] > 0.999 for o in outcomes)


def test_the_peers_use_every_experiment(monkeypatch):
    """The test start lies between the two that are seen."""
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "peers")
    from compare import PEERS, run

    starts = [[0.1], [6.0], [14.0]]
    system = System(id=1, name="x", rhs=["x0 - 0.1*x0**2"], starts=starts, t_end=4, points=100)
    for method in PEERS:
        outcome = run(method, Trial("test", system, Condition(experiments=2), 0))
        assert outcome.judgement.generalization > 0.99, method
