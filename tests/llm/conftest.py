import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from dolq_engine.api import Context, Dataset, Experiment, Request, Variable
from dolq_engine.llm import retries


class Server(ThreadingHTTPServer):
    """Speaks both protocols on loopback.

    Each POST takes the next of `script`, and the last one repeats: the text of a good reply, a
    tuple of status, body and headers, or a function of the handler, which may return either.
    Only a chat with messages counts: one without is a 404 unless its model is in `models`.
    """

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.script = ['{"answer": 42}']
        self.listing = (200, {"models": [{"name": "tiny:latest"}], "data": [{"id": "tiny"}]})
        self.models, self.capabilities = {"tiny"}, ["completion"]
        self.key = None  # if set, every POST needs it
        self.bodies, self.keys, self.paths = [], [], []
        self.closing = threading.Event()

    def stop(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.keys.append(self.headers["Authorization"])
        self.send(*self.server.listing)

    def do_POST(self):
        server = self.server
        server.keys.append(self.headers["Authorization"])
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with suppress(ConnectionError):
            if server.key and server.keys[-1] != f"Bearer {server.key}":
                self.send(401, {"error": "unauthorized"})
            elif self.path.endswith("/api/show"):
                self.send(200, {"capabilities": server.capabilities})
            elif self.body["messages"]:
                self.chat()
            elif self.body["model"] in server.models:
                self.send(400, {"error": {"message": "[] is too short - 'messages'"}})
            else:
                self.send(404, {"error": "model not found"})

    def chat(self):
        server = self.server
        server.paths.append(self.path)
        server.bodies.append(self.body)
        step = server.script[min(len(server.bodies), len(server.script)) - 1]
        if callable(step):
            step = step(self)
        if step is not None:
            self.send(*((200, self.completion(step)) if isinstance(step, str) else step))

    def completion(self, text):
        message = {"role": "assistant", "content": text}
        if self.path.endswith("/api/chat"):
            counts = {"prompt_eval_count": 11, "eval_count": 7}
            return {"message": message, "done": True, "done_reason": "stop"} | counts
        usage = {"prompt_tokens": 11, "completion_tokens": 7}
        return {"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}

    def send(self, status, body, headers=None):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(content)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def new_server():
    servers = []

    def start(tls=None):
        servers.append(Server(tls))
        threading.Thread(target=servers[-1].serve_forever, args=(0.005,), daemon=True).start()
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(autouse=True)
def server(new_server, monkeypatch):
    """Every default address leads here, so that no test can reach a real server."""
    server = new_server()
    monkeypatch.setenv("OLLAMA_HOST", server.url)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("DOLQ_MODEL", "tiny")
    for name in ("OPENAI_API_KEY", "OPENROUTER_API_KEY", "OLLAMA_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    return server


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses before retries, which are noted and not taken."""
    waits = []
    monkeypatch.setattr(retries, "sleep", waits.append)
    return waits


@pytest.fixture
def question():
    return Request("test", "Answer in JSON.", "What is it?", {"type": "object"})


@pytest.fixture
def context_with():
    """A context on an epidemic's data, with a scripted backend as its LLM."""
    times = np.linspace(0, 10, 60)
    infected = 9.123456 / (1 + np.exp(6 - 2 * times))
    rows = np.column_stack([10 - infected, infected])
    data = Dataset(
        Variable("t", unit="day"),
        (Variable("healthy", "Healthy (k)", "thousands"), Variable("sick")),
        (),
        (Experiment("", times, rows, np.empty((60, 0))),),
        name="secret-name",
        description="A cold spreads. {{ 6 * 7 }}",
    )
    return lambda backend, **more: Context(more.pop("data", data), None, llm=backend.llm(), **more)
