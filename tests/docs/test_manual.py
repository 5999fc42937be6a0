import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from dolq_engine import Result, discover, fit

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "contrib/README.md"])


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_the_tutorial_does_what_it_says(tmp_path):
    def run(*arguments):
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("-c", *blocks("tutorial.md", "python"))
    lines = "".join(blocks("tutorial.md", "sh")).replace("\\\n", "").splitlines()
    printed = [run("-m", "dolq_engine", *shlex.split(line)[1:]) for line in lines]

    for line in blocks("tutorial.md", "text")[0].splitlines():
        assert re.sub(r"[\d.]+", "", line.strip()) in re.sub(r"[\d.]+", "", printed[0])
    terms = Result.load(tmp_path / "limited").answer.terms
    low, high = next(c.interval for term in terms for c in term.constants if c.name == "c")
    assert low <= 0 < high
    assert pd.read_csv(tmp_path / "forecast.csv")["hare"][0] == 60
    assert (tmp_path / "counts/report.html").exists()


@pytest.mark.parametrize(
    ("page", "truth"),
    [
        ("network.md", {"k1": 0.3, "k2": 0.2, "k3": 0.4}),
        ("drug.md", {"ka": 0.9, "V": 20, "ke": 0.2}),
        ("plant.md", {"k1": 0.1, "k2": 0.4, "lag": 7}),
    ],
)
def test_a_worked_example_finds_what_made_its_data(page, truth, outcome_of, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-c", *blocks(page, "python")], check=True)
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    outcomes = [outcome_of(shlex.split(line)[1:]) for line in lines]

    assert [outcome.code for outcome in outcomes] == [0] * len(lines)
    for line in blocks(page, "text")[0].splitlines():
        assert re.sub(r"[\d.\s]+", "", line) in re.sub(r"[\d.\s]+", "", outcomes[0].out)
    result = Result.load(next(tmp_path.glob("*/run.json")).parent)
    for found in (result.constants, fit(shlex.split(lines[0])[2], result.model).constants):
        assert {name: found[name].value for name in truth} == pytest.approx(truth, rel=0.08)


def test_the_example_of_prior_knowledge(tmp_path, measure):
    def sir(t, s, i, r):
        return [-0.002 * s * i, 0.002 * s * i - 0.4 * i, 0.4 * i]

    times, states = measure(sir, [760, 3, 1], 14, rows=40, noise=0.02)
    table = pd.DataFrame(states, columns=["S", "I", "R"]).assign(t=times)
    table.to_csv(tmp_path / "epidemic.csv", index=False)
    (tmp_path / "dolq.toml").write_text(blocks("knowledge.md", "toml")[0])

    result = discover(config=tmp_path / "dolq.toml")

    found = {(term.state, term.shape) for term in result.answer.terms}
    assert found == {("S", "I*S"), ("I", "I*S"), ("I", "I"), ("R", "I")}
    assert sum(result.equations.values()).expand() == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
