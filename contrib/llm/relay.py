"""An OpenAI-style server on loopback whose replies are files, for a model with no API at hand.

python contrib/llm/relay.py FOLDER [--port 8123] [--tokenizer NAME]

Each prompt is written to FOLDER/ID.txt, and answered once FOLDER/ID.json holds a JSON object.
Replies stay, so the same prompt is never asked twice. Give the run a long `openai.timeout`.
"""

import argparse
import hashlib
import json
import time
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

POLL = 0.5  # seconds


class Relay(ThreadingHTTPServer):
    """`count` gives the tokens in a text. Without it, the engine estimates them."""

    def __init__(self, folder: Path, port: int = 0, count: Callable[[str], int] | None = None):
        super().__init__(("127.0.0.1", port), _Handler)
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.count = folder, count or (lambda text: 0)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def reply(self, prompt: str) -> str:
        path = self.folder / hashlib.sha256(prompt.encode()).hexdigest()[:12]
        path.with_suffix(".txt").write_text(prompt, encoding="utf-8")
        while True:
            with suppress(OSError, ValueError):  # not there yet, or half written
                text = path.with_suffix(".json").read_text(encoding="utf-8")
                json.loads(text)
                return text
            time.sleep(POLL)


class _Handler(BaseHTTPRequestHandler):
    server: Relay

    def do_GET(self) -> None:
        self._send(200, {"data": []})

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not body["messages"]:  # the engine's check that the model is there
            return self._send(400, {"error": {"message": "no messages"}})
        parts = [f"[{message['role']}]\n{message['content']}" for message in body["messages"]]
        if schema := body.get("response_format", {}).get("json_schema", {}).get("schema"):
            parts.append(f"[schema of the reply]\n{json.dumps(schema, separators=(',', ':'))}")
        prompt = "\n\n".join(parts)
        text, count = self.server.reply(prompt), self.server.count
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": count(prompt), "completion_tokens": count(text)}
        return self._send(200, {"choices": [choice], "usage": usage})

    def _send(self, status: int, body: dict[str, Any]) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments: Any) -> None:
        pass


def counter(name: str) -> Callable[[str], int]:
    """By the tokenizer of this model on Hugging Face. Needs `pip install tokenizers`."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(name).compile()
    return lambda text: len(tokenizer.encode(text).ids)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--port", type=int, default=8123)
    parser.add_argument("--tokenizer", type=counter, help="a model on Hugging Face")
    options = parser.parse_args()
    with Relay(options.folder, options.port, options.tokenizer) as relay:
        print(f"--backend openai --base-url {relay.url} --model NAME --set openai.timeout=86400")
        with suppress(KeyboardInterrupt):
            relay.serve_forever()
