import json
import subprocess
import sys
from pathlib import Path


def test_every_method_predicts_a_logistic_curve_in_one_run(tmp_path):
    script, out = Path(__file__).parents[1] / "peers" / "compare.py", tmp_path / "peers.json"
    arguments = ["--system", "logistic", "--condition", "clean", "--out", out]
    subprocess.run([sys.executable, script, *arguments], check=True)
    outcomes = json.loads(out.read_text())["outcomes"]
    assert [o["method"] for o in outcomes] == ["dolq-engine", "sindy", "weak-sindy", "operon"]
    assert all(o["judgement"]["generalization"] > 0.999 for o in outcomes)
