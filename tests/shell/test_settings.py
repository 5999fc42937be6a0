import pickle
import re
from pathlib import Path

import pytest

from dolq_engine.cli import options
from dolq_engine.errors import InputError
from dolq_engine.model.statements import statements
from dolq_engine.plugin.registry import Registry
from dolq_engine.run.config import assignments, read_config
from dolq_engine.run.privacy import public_command, public_settings
from dolq_engine.run.settings import Settings, configure
from dolq_engine.run.team import assemble, complete

CONFIG = 'describe = "Heated to 37 °C, in µl."\nstate = "Temp (°C)"\nmax-tokens = 5\n'


def completed(values):
    return complete(configure(values), Registry())


def test_a_pasted_sign_that_breaks_a_config_is_named(tmp_path):
    (tmp_path / "dolq.toml").write_text("seed =\N{NO-BREAK SPACE}3\n", encoding="utf-8")
    with pytest.raises(InputError, match=r"line 1.*no-break space"):
        read_config(tmp_path / "dolq.toml")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_config_reads_the_same_however_it_was_saved(encoding, newline):
    Path("dolq.toml").write_text(CONFIG, encoding=encoding, newline=newline)
    settings = configure(read_config(Path("dolq.toml")))
    assert settings.describe == "Heated to 37 °C, in µl."
    assert (settings.state, settings.max_tokens) == (("Temp (°C)",), 5)


def test_paths_in_a_config_start_from_its_folder(lab):
    Path("study").mkdir()
    Path("study/c.toml").write_text('data = "a.csv"\nplugin = ["../few.py"]\nout = "run"')
    settings = configure(read_config(Path("study/c.toml")))
    assert (settings.data, settings.out) == ((str(Path("study/a.csv")),), str(Path("study/run")))
    assert settings.plugin[0].path == str(lab / "few.py")


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("patience=4", "patience", 4),
        ("order = 2", "order", 2),
        ("time_limit=1e2", "time_limit", 100.0),
        ("each=true", "each", True),
        ("model=1.10", "model", "1.10"),
        ("model=4", "model", "4"),
        ("time=2024-01-02", "time", "2024-01-02"),
        ("state=[Ca]", "state", ("[Ca]",)),
        ('state=["a", "b"]', "state", ("a", "b")),
        ("state=y=OD", "state", ("y=OD",)),
        ("de.polish=true", "options", {"de": {"polish": True}}),
        ("no-clock.limit=3", "options", {"no-clock": {"limit": 3}}),
    ],
)
def test_set_reaches_any_setting(text, name, value):
    assert getattr(configure(assignments([text])), name) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("patiense=4", "Did you mean 'patience'"),
        ("variables.x.unitt=m", "Did you mean 'variables.x.unit'"),
        ("evaluator_llm.modle=m", "Did you mean 'evaluator_llm.model'"),
        ("seed=-1", "Bad value -1 for seed"),
        ("preset=papr", "'paper'"),
        ("patience", "NAME=VALUE"),
        ("plugin=none.py", "Cannot read the plugin file none.py"),
        ("hybird.starts=3", "Did you mean 'hybrid'"),
        ("de.polsh=true", "Did you mean 'de.polish'"),
        ("without=ablaton", "Did you mean 'ablation'"),
    ],
)
def test_a_bad_setting_is_explained(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        assemble(completed(assignments([text])), Registry())


def test_the_preset_yields_to_what_is_given():
    settings = completed({"preset": "paper", "iterations": 3, "de": {"polish": False}})
    assert (settings.method, settings.optimizer, settings.iterations) == ("rates", "de", 3)
    assert settings.options["de"] == {"polish": False}
    assert configure(settings.model_dump(mode="json")) == settings


@pytest.mark.parametrize(
    ("values", "proposers", "evaluators"),
    [
        ({}, "library edits", "ablation constraints"),
        ({"model": "m"}, "library edits llm", "ablation constraints scientist"),
        ({"backend": "ollama"}, "library edits llm", "ablation constraints scientist"),
        ({"proposer": "llm"}, "llm", "ablation constraints scientist"),
        ({"proposer": "llm", "without": "scientist"}, "llm", "ablation constraints"),
        ({"proposer": "library", "model": "m"}, "library", "ablation constraints scientist"),
        ({"evaluator": "scientist"}, "library edits", "ablation constraints scientist"),
        ({"preset": "paper"}, "llm", "ablation constraints scientist"),
        ({"equations": "x = -k*x", "model": "m"}, "", "ablation constraints"),
    ],
)
def test_who_takes_part(values, proposers, evaluators, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a key alone asks for nothing")
    team = assemble(completed(values), Registry())
    assert (" ".join(team.proposers), " ".join(team.evaluators)) == (proposers, evaluators)


def rates(given):
    return {s.name: s.formula for s in statements(configure({"equations": given}).equations)}


@pytest.mark.parametrize("left", ["S", "S'", "S’", "dS/dt", "d(S)/dt", "d/dt S", "dS / dt"])
def test_left_hand_sides(left):
    assert rates([f"{left} = -b*S"]) == rates({left: "-b*S"}) == {"S": "-b*S"}


@pytest.mark.parametrize("left", ["x''", "d2x/dt2", "d^2x/dt^2"])
def test_a_second_order_equation_becomes_two(left):
    assert rates(f"{left} = -k*x - c*x'") == {"x": "x_dot", "x_dot": "-k*x - c*x_dot"}


@pytest.mark.parametrize("bad", ["-b*S", "S =", "S + I = 1", "S' = 1; dS/dt = 2"])
def test_bad_equations_are_refused(bad):
    with pytest.raises(InputError, match="equation"):
        configure({"equations": bad})


def test_a_bare_left_side_among_others_is_refused_with_both_readings():
    with pytest.raises(InputError, match=r"S' = 1.*S := 1"):
        configure({"equations": "S = 1; dS/dt = 2"})


def test_a_plugin_file_travels_with_the_settings():
    packed = pickle.dumps(configure({"plugin": "few.py"}))
    Path("few.py").unlink()
    assert "few" in [offer.name for offer in Registry(pickle.loads(packed).plugin).offers]


def test_keys_among_options_are_hidden():
    settings = configure({"mine": {"api_key": "sk-1", "url": "http://u:pw@host", "size": "big"}})
    hidden = {"api_key": "***", "url": "***", "size": "big"}
    assert public_settings(settings)["options"] == {"mine": hidden}
    assert public_command("--set mine.api_key=sk-1", settings) == "--set mine.api_key=***"


def test_every_flag_is_a_setting_and_every_setting_is_documented():
    groups = [group for name, group in vars(options).items() if name.isupper()]
    flags = {flag for group in groups for flag in group} - {"config", "set"}
    assert flags <= Settings.model_fields.keys()
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text(encoding="utf-8")
    assert [name for name in Settings.model_fields if f"`{name}`" not in manual] == []
