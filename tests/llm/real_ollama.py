"""Whole runs against a real Ollama with SmolLM2-135M-Instruct. `nox -s ollama` runs these.

So small a model knows no science: these check the plumbing, never the equations.
"""

import json
import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from dolq_plugins.ollama import Ollama
from dolq_plugins.sampler import schemas
from local_ollama import serve

from dolq_engine import examples
from dolq_engine.api import LLMError, Variable, object_of
from dolq_engine.llm.client import LLM

FOLDER = Path(os.environ["DOLQ_OLLAMA_FOLDER"]).resolve()
AS_TYPED = ["run", "--proposer", "llm", "--optimizer", "hybrid"]


@pytest.fixture
def ollama(server, monkeypatch, tmp_path):
    """A running server, and an empty folder to work in."""
    monkeypatch.chdir(tmp_path)
    with serve(FOLDER, "135M") as (host, model):
        monkeypatch.setenv("OLLAMA_HOST", host)
        monkeypatch.setenv("DOLQ_MODEL", model)
        yield host, model


def command(*arguments):
    return subprocess.run(["dolq-engine", *arguments], capture_output=True, text=True)


def assert_both_roles_were_paid(done):
    assert done.returncode == 0, done.stderr
    (record,) = Path().rglob("llm.jsonl")
    exchanges = [json.loads(line) for line in record.read_text().splitlines()]
    assert {exchange["request"]["name"] for exchange in exchanges} == {"sampler", "scientist"}
    usage = json.loads(record.with_name("result.json").read_text())["llm"]
    assert usage["calls"] == len(exchanges)
    for count in ("input_tokens", "output_tokens"):
        assert usage[count] == sum(exchange["reply"][count] for exchange in exchanges) > 0
    return record.parent, usage["input_tokens"] + usage["output_tokens"]


def test_the_command_as_typed_and_its_replay(ollama):
    Path("dolq.toml").write_text("iterations = 2")  # each further round takes a core for a minute
    folder, tokens = assert_both_roles_were_paid(command(*AS_TYPED))
    assert tokens <= 20_000
    equations = json.loads((folder / "result.json").read_text())["equations"]
    assert json.loads(command("replay", folder, "--json").stdout)["equations"] == equations


def test_the_openai_backend_against_v1(ollama):
    address = ["--backend", "openai", "--base-url", f"http://{ollama[0]}/v1"]
    # No seed is sent here, and a reply that rambles through the room for thinking takes minutes.
    short = ["--iterations", "1", "--set", "openai.reasoning_effort=none"]
    assert_both_roles_were_paid(command("run", *address, *short))


def test_a_missing_model_is_found_before_any_work(ollama):
    done = command(*AS_TYPED, "--model", "absent")
    assert done.returncode == 1
    assert ollama[1] in done.stderr
    assert "ollama pull absent" in " ".join(done.stderr.split())


def test_a_long_prompt_is_refused_and_not_cut(ollama, question):
    with pytest.raises(LLMError, match=r"ollama\.context"):
        Ollama(model=ollama[1], context=256).complete(replace(question, prompt="word " * 1000))


def test_no_schema_crashes_the_server(ollama, question):
    risky = {"type": "string", "pattern": r"^(?:a|\d)$", "maxLength": 5000}
    data = replace(examples.load(), states=(Variable("θ"), Variable("x_1")))
    term = schemas.constrained(data, 1)["$defs"]["ideas"]["items"]
    request = replace(question, schema=object_of({"term": term, "risky": risky}), max_tokens=100)
    assert re.search(term["pattern"], LLM(Ollama(model=ollama[1])).ask(request)["term"])


def test_a_stopped_server_gives_setup_advice(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with serve(FOLDER, "135M") as (host, _):
        monkeypatch.setenv("OLLAMA_HOST", host)
    done = command(*AS_TYPED)
    assert done.returncode == 1
    for words in ("Cannot reach", "ollama serve", "OPENAI_API_KEY"):
        assert words in " ".join(done.stderr.split())
    assert "Traceback" not in done.stderr
