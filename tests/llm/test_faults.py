"""What both backends do when the server misbehaves."""

import time
from email.utils import formatdate

import pytest
from dolq_plugins.ollama import Ollama
from dolq_plugins.openai import OpenAI

from dolq_engine.api import LLMError
from dolq_engine.llm.client import LLM

GOOD = '{"answer": 42}'


def stall(handler):
    handler.server.closing.wait()


def trickle(handler):
    handler.send(200, b"", {"Content-Length": 10**6})
    while not handler.server.closing.wait(0.02):
        handler.wfile.write(b" ")


def flood(handler):
    handler.send(200, b"", {"Content-Length": 50 * 10**6})
    for _ in range(50):
        handler.wfile.write(b" " * 10**6)


FAULTS = {
    "rate limit": ((429, {"error": {"message": "slow down"}}), "429: slow down"),
    "crash": ((500, {"error": "it \x1b[2Jbroke"}), "500: it [2Jbroke"),
    "gateway": ((502, b"<html>Bad Gateway</html>"), "502"),
    "stall": (stall, "no reply within"),
    "trickle": (trickle, "no reply within"),
    "hang-up": (lambda handler: None, "dropped the connection"),
    "half a body": ((200, b'{"a', {"Content-Length": 99}), "dropped the connection"),
    "broken JSON": ((200, b'{"choices": ['), "broken JSON"),
    "deep JSON": ((200, b"[" * 100_000), "broken JSON"),
    "other JSON": ((200, {"choices": "none", "message": 3}), "is no chat"),
    "50 MB": (flood, "over 4 MB"),
}


def connected(backend, fault=""):
    return LLM(backend(model="tiny", timeout=0.2 if fault in ("stall", "trickle") else 60))


@pytest.mark.parametrize("backend", [Ollama, OpenAI])
class TestBothBackends:
    @pytest.mark.parametrize("fault", [f for f in FAULTS if f not in ("stall", "trickle")])
    def test_a_passing_fault_is_retried(self, backend, fault, server, question):
        server.script = [FAULTS[fault][0], GOOD]
        llm = connected(backend)
        assert llm.ask(question) == {"answer": 42}
        assert (llm.usage.calls, llm.usage.input_tokens, llm.usage.output_tokens) == (1, 11, 7)

    @pytest.mark.parametrize("fault", FAULTS)
    def test_a_lasting_fault_ends_in_one_message(self, backend, fault, server, question, waits):
        server.script, expected = [FAULTS[fault][0]], FAULTS[fault][1]
        with pytest.raises(LLMError) as error:
            connected(backend, fault).ask(question)
        assert expected in str(error.value)
        assert str(error.value).isprintable()
        assert waits in ([0.5], [0.5, 1, 2, 4])

    def test_a_redirect_is_not_followed(self, backend, server, new_server, question):
        other = new_server()
        server.script = [(307, b"", {"Location": other.url})]
        with pytest.raises(LLMError, match="307"):
            connected(backend).ask(question)
        assert not other.keys


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"Retry-After": "7"}, 7),
        ({"retry-after-ms": "1500", "Retry-After": "7"}, 1.5),
        ({"Retry-After": formatdate(time.time() - 100, usegmt=True)}, 0),
        ({"Retry-After": "soon"}, 0.5),
        ({"Retry-After": "nan"}, 0),
    ],
)
def test_retry_after_is_obeyed(headers, wait, server, question, waits):
    server.script = [(429, {}, headers), GOOD]
    connected(OpenAI).ask(question)
    assert waits == [wait]


@pytest.mark.parametrize(
    ("backend", "response", "expected"),
    [
        (OpenAI, (429, {}, {"Retry-After": "3600"}), "wait of 3600 s"),
        (OpenAI, (429, {"error": {"type": "insufficient_quota"}}), "out of credit"),
        (OpenAI, (429, {"error": {"code": "insufficient_quota"}}), "out of credit"),
        (OpenAI, (200, {"error": {"code": 402, "message": "pay"}}), "402: pay"),
        (OpenAI, (401, {"error": {"message": "Incorrect key"}}), "Set OPENAI_API_KEY"),
        (OpenAI, (500, {"error": {"type": "exceed_context_size_error"}}), "Shorten"),
        (OpenAI, (503, {}, {"x-should-retry": "false"}), "503"),
        (Ollama, (500, {"error": "invalid JSON schema in format"}), "invalid JSON schema"),
        (Ollama, (401, {"error": "unauthorized"}), "OLLAMA_API_KEY"),
        (Ollama, (404, {"error": "model 'tiny' not found"}), "not found"),
    ],
)
def test_what_cannot_pass_is_not_retried(backend, response, expected, server, question):
    server.script = [response]
    with pytest.raises(LLMError, match=expected):
        connected(backend).ask(question)
    assert len(server.bodies) == 1


def test_an_error_inside_a_200_is_retried(server, question):
    choice = {"finish_reason": "error", "message": {"content": '{"answer": 0}'}}
    server.script = [(200, {"choices": [choice]}), (200, {"error": {"code": 502}}), GOOD]
    assert connected(OpenAI).ask(question) == {"answer": 42}
