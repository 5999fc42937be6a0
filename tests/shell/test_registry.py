from pathlib import Path

import pytest

from dolq_engine.errors import DolqError, InputError
from dolq_engine.plugin.registry import Registry
from dolq_engine.plugin.roles.optimizer import Optimizer

QUICK = "run decay.csv --plugin few.py --proposer few"
HEAD = "from dolq_engine.api import *\n"
RIVAL = """
from pathlib import Path
from dolq_engine.api import hookimpl
from dolq_plugins.hybrid import Hybrid

class Rival(Hybrid):
    def minimize(self, problem, context):
        Path("rival-was-here").touch()
        return super().minimize(problem, context)

@hookimpl
def dolq_optimizers():
    return {"hybrid": Rival}
"""


def test_a_broken_plugin_costs_one_warning_unless_it_is_chosen(cli, install):
    install("half-done", "fancy", "import missing_library")
    unchosen = cli(QUICK)
    assert (unchosen.code, unchosen.err.count("missing_library")) == (0, 1)
    chosen = cli(QUICK, "--optimizer", "fancy")
    assert chosen.code == 1
    assert "Error: The plugin 'fancy' of half-done cannot be loaded" in chosen.err


def test_a_clash_is_settled_by_the_user_alone(cli, install):
    install("fast-fit", "hybrid", RIVAL)
    undecided = cli(QUICK)
    assert undecided.code == 2
    assert "--prefer fast-fit" in undecided.err
    assert cli(QUICK, "--prefer", "dolq-engine").code == 0
    assert not Path("rival-was-here").exists()
    assert cli(QUICK, "--prefer", "fast-fit").code == 0
    assert Path("rival-was-here").exists()


def test_a_preferred_plugin_that_is_broken_is_not_passed_over(install):
    install("fast-fit", "speed", "raise SystemExit")
    with pytest.raises(DolqError, match="fast-fit cannot be loaded"):
        Registry(prefer=["fast-fit"]).find(Optimizer, "hybrid")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def dolq_evaluators(): return {}", "@hookimpl"),
        ("@hookimpl\ndef dolq_evaluator(): return {}", "Did you mean 'dolq_evaluators'"),
        ("@hookimpl\ndef dolq_evaluators(): return {'e': 1}", "derived from Evaluator"),
        ("@hookimpl\ndef dolq_evaluators(): return {'e': Evaluator}", "lacks the method evaluate"),
        ("@hookimpl\ndef dolq_evaluators(): return [Evaluator]", "must return a dict"),
        ("@hookimpl\ndef dolq_evaluators(): pass", "must return a dict"),
        ("@hookimpl\ndef dolq_defaults(): return {'optimiser': 'de'}", "Did you mean.*optimizer"),
        ("@hookimpl\ndef dolq_event(wrong): pass", "wrong"),
        ("1 / 0", "ZeroDivisionError.*line 2"),
        ("def (", "SyntaxError.*line 2"),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(source, message):
    Path("mine.py").write_text(HEAD + source)
    with pytest.raises(InputError, match=f"(?s)mine.py.*{message}"):
        Registry(["mine.py"])


def test_a_file_shadows_no_module():
    Path("random.py").write_text(Path("few.py").read_text())
    Registry(["random.py"])
    assert hasattr(__import__("random"), "shuffle")


@pytest.mark.parametrize(
    ("source", "flags", "culprit"),
    [
        (
            "class Mine(Evaluator):\n def evaluate(self, candidate, context):\n  yield 1 / 0\n"
            "@hookimpl\ndef dolq_evaluators(): return {'shaky': Mine}",
            "--evaluator shaky",
            "evaluator 'shaky' of mine.py",
        ),
        ("@hookimpl\ndef dolq_event(event): 1 / 0", "", "observer in the plugin file"),
    ],
)
def test_an_exception_in_a_run_names_its_plugin(cli, source, flags, culprit):
    Path("mine.py").write_text(HEAD + source)
    outcome = cli(f"{QUICK} --plugin mine.py {flags}")
    assert outcome.code == 1
    assert f"The {culprit}" in outcome.err
    assert "ZeroDivisionError" in outcome.err


def test_plugins_are_listed_with_their_options(cli):
    rows = [line.split()[:3] for line in cli("plugins --plugin few.py").out.splitlines()]
    assert ["proposer", "few", "few.py"] in rows
    assert ["optimizer", "hybrid", "dolq-engine"] in rows
    shown = cli("plugins show few --plugin few.py").out
    assert "few.terms" in shown
    assert "'x + x**2 + sin(t)'" in shown
    assert "Did you mean 'hybrid'" in cli("plugins show hybird").err


def test_a_plugin_supplies_defaults_and_presets_and_names_its_libraries(cli, install):
    install(
        "lab-ways",
        "lab",
        """
        from dolq_engine.api import hookimpl
        from dolq_plugins.scipy import Scipy

        class Ours(Scipy):
            libraries = ("pluggy", "not-installed")

        @hookimpl
        def dolq_integrators():
            return {"ours": Ours}

        @hookimpl
        def dolq_defaults():
            return {"integrator": "ours", "proposers": ["few", "llm"]}

        @hookimpl
        def dolq_presets():
            return {"brief": {"iterations": 1, "seed": 4, "few": {"terms": "x"}}}
        """,
    )
    result = cli("run decay.csv --plugin few.py --preset brief --seed 2 --json").json
    settings, versions = result["run"]["settings"], result["run"]["versions"]
    used = [settings[name] for name in ("integrator", "optimizer", "iterations", "seed")]
    assert used == ["ours", "hybrid", 1, 2]
    assert [term["origin"] for term in result["terms"]] == ["few"]
    assert {"pluggy", "casadi", "numpy"} <= versions.keys()
    assert ["preset", "brief", "lab-ways"] in [
        line.split()[:3] for line in cli("plugins").out.splitlines()
    ]
