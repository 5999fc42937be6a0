from dataclasses import replace

import pytest
from dolq_plugins import openai
from dolq_plugins.ollama import Ollama
from dolq_plugins.openai import OpenAI

from dolq_engine.api import InputError, LLMError, object_of
from dolq_engine.llm.client import LLM

KEY = "sk-test-0123456789"


@pytest.mark.parametrize(
    ("host", "address"),
    [
        ("", "http://127.0.0.1:11434"),
        (":1234", "http://127.0.0.1:1234"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("[::]:9", "http://[::1]:9"),
        ("::", "http://[::1]:11434"),
        ("[::1]", "http://[::1]:11434"),
        ("gpu.example", "http://gpu.example:11434"),
        ("https://gpu.example", "https://gpu.example"),
        ("gpu.example:80/ollama/", "http://gpu.example:80/ollama"),
        ("http://gpu.example:1/v1", "http://gpu.example:1"),
    ],
)
def test_forms_of_ollama_host(host, address, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert Ollama().address == address


def test_ollama_is_told_never_to_cut_a_prompt(server, question):
    Ollama(model="tiny").complete(question)
    (body,) = server.bodies
    assert (body["truncate"], body["shift"], body["stream"]) == (False, False, False)
    assert body["options"] == {"num_ctx": 8192, "num_predict": 500, "seed": 0}
    assert "think" not in body


def test_ollamas_abort_on_repeats_counts_as_cut_off(server, question):
    server.script = [(200, {"message": {"content": '{"a": [1, 1, 1,'}, "done": False})]
    assert Ollama().complete(question).ending == "cut"


def test_a_missing_model_lists_those_installed():
    Ollama(model="tiny").check()
    with pytest.raises(LLMError, match=r"Installed: tiny:latest.*`ollama pull huge`"):
        Ollama(model="huge").check()
    with pytest.raises(LLMError, match="--model: tiny"):
        OpenAI(model="huge").check()


@pytest.mark.parametrize("backend", [Ollama, OpenAI])
@pytest.mark.parametrize(
    "listing", [(404, b"404 page not found"), (200, b"<html>"), (403, {}), (500, {}), (200, [])]
)
def test_a_server_need_not_list_its_models(backend, listing, server):
    server.listing = listing
    backend(model="tiny").check()
    with pytest.raises(LLMError, match=r"Is that Ollama's address|Check --model"):
        backend(model="huge").check()
    assert not server.bodies


@pytest.mark.parametrize("address", ["localhost:8000", "ftp://x", "http://x:port", "http://["])
def test_a_bad_address_is_bad_input(address):
    with pytest.raises(InputError, match="not an LLM server's address"):
        OpenAI(base_url=address).check()


def test_schemas_lose_what_a_server_cannot_take(server, question):
    keys = {
        "pattern": {"pattern": r"^(?:a|\d)$"},
        "safe": {"pattern": r"^[-+]\(x\*\*2\)$", "maxLength": 80},
        "maxLength": {"maxLength": 5000},
    }
    for backend in (Ollama, OpenAI):
        LLM(backend()).ask(replace(question, schema=object_of(keys)))
    native, compatible = server.bodies
    assert native["format"]["properties"] == {"pattern": {}, "safe": keys["safe"], "maxLength": {}}
    strict = compatible["response_format"]["json_schema"]
    assert strict["strict"] is True
    assert strict["schema"]["properties"] == {
        "pattern": {},
        "safe": {"pattern": keys["safe"]["pattern"]},
        "maxLength": {},
    }


def test_the_token_limit_has_the_name_that_the_server_knows(server, question, monkeypatch):
    OpenAI().complete(question)
    monkeypatch.setattr(openai, "OPENAI", server.url)
    OpenAI().complete(question)
    elsewhere, at_openai = ({*body} - {"model", "messages"} for body in server.bodies)
    assert elsewhere == {"max_tokens", "response_format"}
    assert at_openai == {"max_completion_tokens", "reasoning_effort", "response_format"}


def test_rejected_parameters_are_given_up_for_good(server, question):
    server.script = [
        (400, {"error": {"param": "max_tokens", "message": "Use max_completion_tokens."}}),
        (400, {"error": {"message": "'temperature' does not support 0.9"}}),
        *[(400, {"error": {"param": "response_format"}})] * 2,
        "{}",
    ]
    backend = OpenAI()
    for _ in range(2):
        backend.complete(replace(question, temperature=0.9))
    assert len(server.bodies) == 6
    last = server.bodies[-1]
    assert not {"max_tokens", "temperature"} & {*last}
    assert (last["max_completion_tokens"], last["response_format"]) == (
        500,
        {"type": "json_object"},
    )


@pytest.mark.parametrize("complaint", ["No.", "Unknown: max_tokens, temperature, response_format"])
def test_a_server_that_rejects_everything_is_not_asked_for_ever(complaint, server, question):
    server.script = [(400, {"error": complaint})]
    with pytest.raises(LLMError, match="400"):
        OpenAI(reasoning_effort="low").complete(replace(question, temperature=0.9))
    assert len(server.bodies) <= 6
    assert all({"max_tokens", "max_completion_tokens"} & {*body} for body in server.bodies)


def test_a_server_that_names_no_reason_gets_ever_plainer_requests(server, question):
    plainest = {"model", "messages", "max_tokens"}
    server.script = [lambda h: '{"a": 1}' if {*h.body} == plainest else (400, b"Bad Request")]
    assert LLM(OpenAI()).ask(replace(question, temperature=0.9)) == {"a": 1}


def test_room_for_thinking_shrinks_to_fit_a_small_context(server, question):
    error = (400, {"message": "This model's maximum context length is 2048 tokens."})
    server.script = [lambda h: error if h.body["max_tokens"] > 2000 else '{"a": 1}']
    llm = LLM(OpenAI())
    assert llm.ask(question) == llm.ask(question) == {"a": 1}
    assert [body["max_tokens"] for body in server.bodies] == [4500, 2250, 1125, 1125]
    server.script = [error]
    with pytest.raises(LLMError, match="Shorten the description"):
        llm.ask(question)


def test_ollama_leaves_room_only_for_a_model_that_thinks(server, question):
    LLM(Ollama()).ask(question)
    server.capabilities = ["completion", "thinking"]
    LLM(Ollama()).ask(question)
    LLM(Ollama(think=False)).ask(question)
    assert [body["options"]["num_predict"] for body in server.bodies] == [500, 4500, 500]


def test_thinking_that_only_the_total_shows_is_counted(server, question):
    usage = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 925}
    choice = {"message": {"content": "{}"}, "finish_reason": "stop"}
    server.script = [(200, {"choices": [choice], "usage": usage})]
    assert OpenAI().complete(question).output_tokens == 905


def test_a_refusal_is_reported_and_not_asked_again(server, question):
    message = {"content": None, "refusal": "I cannot."}
    server.script, events = [(200, {"choices": [{"message": message}]})], []
    assert LLM(OpenAI(), emit=events.append).ask(question) == {}
    assert len(server.bodies) == 1
    assert "I cannot." in events[0].text


def test_a_key_goes_only_to_its_own_server(server, new_server, question, monkeypatch):
    router, stranger = new_server(), new_server()
    monkeypatch.setattr(openai, "OPENROUTER", router.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENROUTER_API_KEY", "router-key")
    monkeypatch.setenv("OLLAMA_API_KEY", "cloud-key")
    for url in (None, f"{router.url}/api/v1", f"{stranger.url}/v1"):
        OpenAI(base_url=url).complete(question)
    Ollama().complete(question)
    assert server.keys == [f"Bearer {KEY}", None]
    assert (router.keys, stranger.keys) == (["Bearer router-key"], [None])


def test_a_hosted_server_without_a_key_is_not_even_asked(server, monkeypatch):
    monkeypatch.setattr(openai, "OPENAI", server.url)
    with pytest.raises(LLMError, match="Set OPENAI_API_KEY"):
        OpenAI().check()
    assert not server.keys


def test_an_echoed_key_is_neither_shown_nor_recorded(server, question, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.script = [f'{{"key": "{KEY}"}}', (403, {"error": {"message": f"{KEY} may not"}})]
    llm = LLM(OpenAI(), record=tmp_path / "record")
    assert llm.ask(question) == {"key": "[key]"}
    with pytest.raises(LLMError, match=r"403: \[key\] may not"):
        llm.ask(question)
    assert KEY not in (tmp_path / "record").read_text()


def test_a_mangled_key_is_not_quoted(question, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\nmore")
    with pytest.raises(InputError) as error:
        OpenAI().complete(question)
    assert KEY not in str(error.value)
