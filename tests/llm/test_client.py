import random
from dataclasses import replace

import pytest
from dolq_plugins.ollama import Ollama
from dolq_plugins.openai import OpenAI
from pydantic import ValidationError

from dolq_engine.api import LLMError, Reply
from dolq_engine.llm import client
from dolq_engine.llm.client import LLM, BudgetSpent
from dolq_engine.llm.settings import LLMSettings
from dolq_engine.plugin.registry import Registry
from dolq_engine.testing.scripted import Scripted


def connect(*given, **named):
    return client.connect(*given, **named, defaults=Registry().defaults)


def make_backend(name, **options):
    return {"ollama": Ollama, "openai": OpenAI}[name](**options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('Here it is:\n```json\n{"a": 1}\n```\nI hope {this} helps.', {"a": 1}),
        ('<think>{"a": 0}</think>{"a": 1}', {"a": 1}),
        ('With \\frac{x}{y}: {"a": 1}', {"a": 1}),
        ('{"a": ["x", "sin(y', {"a": ["x"]}),
    ],
)
def test_json_is_found_in_an_untidy_reply(text, expected, question):
    assert Scripted(replies=[text]).llm().ask(question) == expected


@pytest.mark.parametrize(
    "text", ["", "No.", "[1]", '{"a": ["x", "sin(y', '{"a":' * 9000, "\ud800"], ids=len
)
def test_two_unusable_replies_give_nothing(text, question):
    backend, events = Scripted(replies=[text, text]), []
    assert LLM(backend, 10**6, emit=events.append).ask(question, salvage=False) == {}
    assert len({request.seed for request in backend.requests}) == 2
    assert [event.level for event in events] == ["warning"]


def test_a_model_that_thinks_past_the_limit_gets_more_room(question):
    backend = Scripted(replies=[Reply("", "cut"), '{"a": 1}', '{"a": 2}'])
    llm = backend.llm()
    assert [llm.ask(question), llm.ask(question)] == [{"a": 1}, {"a": 2}]
    assert [request.max_tokens for request in backend.requests] == [500, 4500, 4500]


def test_a_model_that_rambles_loses_its_room(question):
    ramble = Reply('{"a": [' + "1, " * 999, "cut", 10, 2000)
    backend = Scripted(replies=[Reply("", "cut"), ramble, '{"a": 2}'])
    llm = backend.llm()
    assert llm.ask(question)["a"] and llm.ask(question)["a"]
    assert [request.max_tokens for request in backend.requests] == [500, 4500, 500]


def test_part_of_an_answer_is_kept_if_the_cap_allows_no_second_try(question):
    backend = Scripted(replies=[Reply('{"a": ["x", "y', "cut", 50, 500)])
    assert backend.llm(600).ask(question) == {"a": ["x"]}


def test_a_backend_gets_the_schema_as_it_was_written(question):
    backend, schema = Scripted(replies=['{"a": 1}']), {"pattern": r"\d", "maxLength": 5000}
    backend.llm().ask(replace(question, schema=schema))
    assert backend.requests[0].schema == schema


class Wordy(Scripted):
    """Uses all that it may, at a token for every three characters of the prompt."""

    def complete(self, request):
        size = len(request.system + request.prompt) // 3
        return Reply('{"a": 1}', "complete", size, request.max_tokens)


@pytest.mark.parametrize("seed", range(20))
def test_the_cap_is_never_passed(seed, question):
    draw = random.Random(seed)
    cap = draw.randint(1, 9000)
    llm = Wordy().llm(cap)
    with pytest.raises(BudgetSpent, match="--max-tokens"):
        while True:
            llm.ask(replace(question, prompt="word " * draw.randint(1, 400)))
    assert cap - 900 < llm.usage.tokens <= cap


def test_a_server_that_counts_nothing_still_spends_the_budget(question):
    llm = Scripted(replies=['{"a": 1}']).llm()
    llm.ask(question)
    assert min(llm.usage.input_tokens, llm.usage.output_tokens) > 0


def test_a_record_replays_without_a_server(server, question, tmp_path):
    server.script, record = ['{"n": 1}', '{"n": 2}'], tmp_path / "llm.jsonl"
    first = connect(LLMSettings(), make_backend, record)
    answers = [first.ask(question), first.ask(question)]
    server.stop()
    again = connect(LLMSettings(model="other"), make_backend, record)
    assert [again.ask(question), again.ask(question)] == answers == [{"n": 1}, {"n": 2}]
    assert (again.usage, again.models) == (first.usage, ["tiny"])
    assert question.prompt in record.read_text()
    with pytest.raises(LLMError, match="Cannot reach"):
        again.ask(question)


def test_a_torn_record_loses_only_its_last_line(server, question, tmp_path):
    server.script, record = ['{"n": 1}', '{"n": 2}', '{"n": 3}'], tmp_path / "llm.jsonl"

    def two_answers():
        llm = connect(LLMSettings(), make_backend, record)
        return [llm.ask(question)["n"] for _ in range(2)]

    two_answers()
    record.write_bytes(record.read_bytes()[:-20])
    assert two_answers() == two_answers() == [1, 3]


def test_the_default_backend_follows_the_key_and_is_named(monkeypatch):
    events = []
    connect(LLMSettings(), make_backend, emit=events.append)
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    connect(LLMSettings(), make_backend, emit=events.append)
    assert "ollama backend" in events[0].text
    assert "openai backend" in events[1].text


def test_a_dead_server_shows_both_ways_to_set_one_up(server, waits):
    server.stop()
    with pytest.raises(LLMError, match=r"(?s)Cannot reach.*ollama pull.*OPENAI_API_KEY"):
        connect(LLMSettings(), make_backend)
    assert sum(waits) < 2


def test_evaluators_may_have_their_own_llm(server, new_server, question):
    other = new_server()
    choice = {"backend": "openai", "model": "tiny", "base_url": f"{other.url}/v1"}
    llm = connect(LLMSettings(evaluator_llm=choice), make_backend)
    llm.ask(question)
    llm.ask(question, "evaluator")
    assert (server.paths, other.paths) == (["/api/chat"], ["/v1/chat/completions"])
    assert llm.usage.calls == 2
    with pytest.raises(LLMError, match="no model 'huge'"):
        connect(LLMSettings(evaluator_llm={"model": "huge"}), make_backend)


def test_an_address_may_hold_no_secret():
    with pytest.raises(ValidationError) as error:
        LLMSettings(base_url="http://me:hunter2@host")
    assert "hunter2" not in str(error.value)
