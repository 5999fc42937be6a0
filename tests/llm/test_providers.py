"""Where servers differ. Each mock acts out what public bug reports or source say of one provider.

No provider was contacted. A test's docstring gives the fact, and where it was reported.
"""

import json
import os
import select
import socket
import ssl
import subprocess
import sys
import threading
from dataclasses import replace
from shutil import which
from socketserver import BaseRequestHandler, TCPServer

import pytest
from dolq_plugins import ollama, openai
from dolq_plugins.ollama import Ollama
from dolq_plugins.openai import OpenAI

from dolq_engine.api import InputError, LLMError, object_of
from dolq_engine.llm import network
from dolq_engine.llm.client import LLM, BudgetSpent

ANSWER = {"terms": ["x", "x*y"]}
GOOD = json.dumps(ANSWER)
KEY = "key-0123456789"
OUT_OF_TOKENS = "Could not finish the message because max_tokens or model output limit was reached"


@pytest.fixture
def turn(server, question):
    """The start of a run: the check, and one request, which must be answered with no warning."""
    server.script = [GOOD]
    terms = {"type": "array", "items": {"type": "string"}, "minItems": 2, "maxItems": 4}
    request = replace(question, schema=object_of({"terms": terms}), max_tokens=440, temperature=1.2)

    def take(backend, **options):
        warnings = []
        llm = LLM(backend, emit=warnings.append, **options)
        llm.check()
        assert (llm.ask(request), warnings) == (ANSWER, [])
        return llm

    return take


def completion(finish="stop", tokens=7, **message):
    usage = {"prompt_tokens": 50, "completion_tokens": tokens}
    return 200, {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def reasoner(needs, way, billed):
    """A model that thinks for `needs` tokens. `way` is how it fails under a lower limit."""

    def respond(handler):
        limit = handler.body.get("max_completion_tokens")
        if limit is None:
            message = "Unsupported parameter: 'max_tokens' is not supported with this model."
            return 400, {"error": {"message": message, "param": "max_tokens"}}
        billed.append(50 + min(limit, needs))
        if limit >= needs:
            return completion(content=GOOD, tokens=needs)
        if way == "400":
            return 400, {"error": {"message": OUT_OF_TOKENS, "param": None, "code": None}}
        return completion("length", limit, content=GOOD[:14] if way == "cut JSON" else None)

    return respond


@pytest.mark.parametrize("host", ["OpenAI", "Azure"])
@pytest.mark.parametrize("way", ["cut JSON", "nothing", "400"])
@pytest.mark.parametrize(("needs", "requests"), [(2500, 1), (7000, 2)])
def test_reasoning_counts_against_the_limit(host, way, needs, requests, server, turn, monkeypatch):
    """OpenAI and Azure: too low a limit gives cut JSON, or a 400 (several repositories)."""
    if host == "OpenAI":
        monkeypatch.setattr(openai, "OPENAI", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.script = [reasoner(needs, way, billed := [])]
    llm = turn(OpenAI(model="tiny"))
    assert len(billed) == requests
    assert sum(billed) <= llm.usage.tokens < sum(billed) + 100


@pytest.mark.parametrize("way", ["nothing", "400"])
def test_endless_reasoning_stays_under_the_cap(way, server, turn):
    server.script = [reasoner(10**6, way, billed := [])]
    with pytest.raises(BudgetSpent):
        turn(OpenAI(model="tiny"), max_tokens=3000)
    assert 0 < sum(billed) <= 3000


def test_gemini(server, turn):
    """Rejects `seed`, with a list for a body; lists `models/NAME` (Vali-98/ChatterUI 227)."""

    def error(message):
        return 400, [{"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}]

    server.listing, server.models = (200, {"data": [{"id": "models/flash"}]}), {"flash"}
    server.script = [lambda h: error('Unknown name "seed"') if "seed" in h.body else GOOD]
    turn(OpenAI(model="flash"))
    assert len(server.bodies) == 1
    server.script = [error("API key not valid")]
    with pytest.raises(LLMError, match="400: API key not valid"):
        turn(OpenAI(model="flash"))


def test_mistral(server, turn):
    """Rejects `seed` with 422, and `message` is an object (Vali-98/ChatterUI 143)."""

    def respond(handler):
        known = {"model", "messages", "max_tokens", "temperature", "response_format"}
        detail = [{"type": "extra_forbidden", "loc": ["body", k]} for k in {*handler.body} - known]
        return (422, {"object": "error", "message": {"detail": detail}}) if detail else GOOD

    server.script = [respond]
    turn(OpenAI(model="tiny"))
    assert len(server.bodies) == 1
    turn(OpenAI(model="tiny", reasoning_effort="low"))
    assert "temperature" in server.bodies[-1]
    server.script = [(422, {"message": {"detail": [{"msg": "Field required"}]}})]
    with pytest.raises(LLMError, match="Field required"):
        turn(OpenAI(model="tiny"))


@pytest.mark.parametrize("status", [400, 200])
def test_openrouter(status, server, turn):
    """The cause of "Provider returned error" is in `metadata.raw` (claude-code-router 338)."""

    def error(cause):
        metadata = {"raw": json.dumps({"error": {"message": cause}})}
        wrapper = {"message": "Provider returned error", "code": 400, "metadata": metadata}
        return status, {"error": wrapper}

    rejection = error("Invalid schema: 'maxItems' is not permitted")
    server.script = [lambda h: rejection if "maxItems" in json.dumps(h.body) else GOOD]
    turn(OpenAI(model="tiny"))
    assert "temperature" in server.bodies[-1]
    server.script = [error("This region is not served")]
    with pytest.raises(LLMError, match="This region is not served"):
        turn(OpenAI(model="tiny"))


def test_anthropic(server, turn, monkeypatch):
    """No `maxItems`, nor `minItems` above 1; `/v1/models` has answered 401 to a Bearer key
    (latitude-llm 4675, laravel/ai 715, Alpaca 727)."""

    def respond(handler):
        terms = handler.body["response_format"]["json_schema"]["schema"]["properties"]["terms"]
        if "maxItems" in terms or terms.get("minItems", 0) > 1:
            return 400, {"error": {"message": "output_format.schema: not supported for 'array'"}}
        return GOOD

    server.listing = (401, {"error": {"type": "authentication_error"}})
    server.script, server.key = [respond], KEY
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    backend = OpenAI(model="tiny")
    turn(backend)
    turn(backend)
    assert len(server.bodies) == 3
    monkeypatch.setenv("OPENAI_API_KEY", "a wrong key")
    with pytest.raises(LLMError, match="Set OPENAI_API_KEY"):
        backend.check()


def test_azure(server, turn):
    """Lists base models, not the user's deployments (PSOpenAI's documentation)."""
    server.listing, server.models = (200, {"data": [{"id": "gpt-6-luna"}]}), {"our-lab"}
    assert turn(OpenAI(model="our-lab")).usage.calls == len(server.bodies) == 1


@pytest.mark.parametrize(
    "script",
    [
        [completion(content="", reasoning_content=GOOD)],
        [completion(content=None, reasoning_content=f"Perhaps {{x}}.\n{GOOD}")],
        [completion(content=GOOD, reasoning_content='{"terms": ["draft"]}')],
        [completion(content=f'<think>Is it {{"terms": ["draft"]}}? {{</think>\n{GOOD}')],
        [completion("length", 4440, content='<think>{"terms": ["draft"]}'), GOOD],
        [completion("length", 4440, content="", reasoning_content='{"terms": ["draft"]}'), GOOD],
    ],
)
def test_lm_studio(script, server, turn):
    """JSON in `reasoning_content`, or after `<think>` and braces (lmstudio-bug-tracker 1773)."""
    server.script = script
    assert turn(OpenAI(model="tiny")).usage.calls == len(script)


@pytest.mark.parametrize(("backend", "path"), [(Ollama, ""), (OpenAI, "/v1")])
def test_ollamas_hosted_models(backend, path, server, new_server, turn, monkeypatch, tmp_path):
    """They need OLLAMA_API_KEY (Ollama's source)."""
    cloud = new_server()
    cloud.script, cloud.key, cloud.models = [GOOD], KEY, {"huge"}
    monkeypatch.setattr(ollama, "CLOUD", cloud.url)
    monkeypatch.setattr(openai, "OLLAMA", cloud.url)
    with pytest.raises(LLMError, match="OLLAMA_API_KEY"):
        turn(backend(model="huge", base_url=cloud.url + path))
    monkeypatch.setenv("OLLAMA_API_KEY", KEY)
    turn(backend(model="huge", base_url=cloud.url + path), record=tmp_path / "record")
    assert KEY not in (tmp_path / "record").read_text()
    turn(backend(model="tiny"))
    assert not any(server.keys)


@pytest.mark.parametrize(
    "error",
    [
        (400, {"error": "the input length exceeds the context length"}),
        (400, {"error": "request (9000 tokens) exceeds the available context size (8192 tokens)"}),
        (500, {"error": "the request exceeds the available context size"}),
    ],
)
def test_ollamas_overlong_prompt(error, server, turn, waits):
    """Newer versions say "exceeds the available context size" (Ollama's source)."""
    server.script = [lambda h: error if h.body["options"]["num_ctx"] < 9000 else GOOD]
    turn(Ollama(model="tiny"))
    with pytest.raises(LLMError, match=r"`ollama.context` from 4096"):
        turn(Ollama(model="tiny", context=4096))
    server.script = [error]
    with pytest.raises(LLMError, match=r"`ollama.context` from 32768"):
        turn(Ollama(model="tiny"))
    assert not waits


@pytest.fixture
def institution(monkeypatch):
    """None of this machine's settings, and loopback servers treated as if they were remote."""
    for name in [*os.environ]:
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT") or "CA_BUNDLE" in name:
            monkeypatch.delenv(name)
    monkeypatch.setattr(network, "LOOPBACK", ())


@pytest.mark.skipif(not which("openssl"), reason="needs openssl to make a certificate")
@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_an_institutions_certificate(
    variable, institution, new_server, turn, monkeypatch, tmp_path
):
    """Institutions set SSL_CERT_FILE or REQUESTS_CA_BUNDLE."""
    make = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -days 2 "
        "-subj /CN=lab -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(make.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    secure = new_server(tls)
    secure.script, backend = [GOOD], OpenAI(model="tiny", base_url=f"{secure.url}/v1")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "left by a removed environment"))
    with pytest.raises(LLMError, match="Set SSL_CERT_FILE"):
        turn(backend)
    monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
    turn(backend)


class Socks(BaseRequestHandler):
    """SOCKS 5 without a password, which relays to its server's `target` alone."""

    def handle(self):
        self.request.recv(257)
        self.request.sendall(b"\x05\x00")
        self.server.ports.append(int.from_bytes(self.request.recv(262)[-2:]))
        self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
        with socket.create_connection(self.server.target) as far:
            other = {self.request: far, far: self.request}
            while data := (source := select.select(other, [], [])[0][0]).recv(65536):
                other[source].sendall(data)


@pytest.fixture
def socks(server):
    with TCPServer(("127.0.0.1", 0), Socks) as proxy:
        proxy.target, proxy.ports = server.server_address, []
        proxy.place = f"127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, args=(0.005,), daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
def test_an_institutions_socks_proxy(scheme, institution, socks, server, turn, monkeypatch):
    """Institutions set SOCKS proxies."""
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://{socks.place}")
    turn(OpenAI(model="tiny"))
    assert socks.ports == [server.server_port] * 2
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    turn(OpenAI(model="tiny"))
    assert len(socks.ports) == 2


def test_no_proxy_sees_a_local_prompt(socks, turn, monkeypatch):
    monkeypatch.setenv("http_proxy", f"socks5://{socks.place}")
    monkeypatch.setenv("no_proxy", "")
    turn(Ollama(model="tiny"))
    assert not socks.ports


@pytest.mark.parametrize(("scheme", "advice"), [("socks4", "ALL_PROXY"), ("socks5", "pip install")])
def test_an_unusable_proxy_is_explained(scheme, advice, institution, socks, turn, monkeypatch):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:hunter2@{socks.place}")
    with pytest.raises(InputError, match=advice) as error:
        turn(OpenAI(model="tiny"))
    assert "hunter2" not in str(error.value)
