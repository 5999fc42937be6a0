"""The `ollama` backend: Ollama's own chat API, which unlike its /v1 can refuse to cut a prompt."""

import os
import re
from dataclasses import replace
from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt, PrivateAttr

from dolq_engine.api import (
    Backend,
    LLMError,
    Reply,
    Request,
    Response,
    dig,
    fetch,
    hookimpl,
    origin,
    plain,
    probe,
    without,
)

PORT = 11434
CLOUD = "https://ollama.com"
FIRST_CONTEXT, MOST_CONTEXT = 8192, 32768  # a context takes memory whether or not it is filled
# A server listens on these; a client cannot connect to them on every system.
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]", "": "127.0.0.1"}
# Ollama answers these faults of the request with 500, as if they might pass.
_LASTING = ("invalid JSON schema", "invalid format", "must be of type", "more system memory")
_TOO_LONG = re.compile(r"context (length|size)")
# Ollama crashes on `(?:`, on escapes such as `\d` and `\-`, and on long length limits.
_UNSAFE_PATTERN = re.compile(r"\(\?|\\[^*()^.+]|^[^^]|[^$]$")
_LONGEST_LIMIT = 2000


class Ollama(Backend):
    """A model under Ollama, at `base_url`, or OLLAMA_HOST, or on this machine."""

    model: str = Field("gemma4:e4b", description="A name from `ollama list`.")
    timeout: PositiveFloat = Field(600, description="Seconds to wait for one reply.")
    context: PositiveInt | None = Field(
        None, description="Tokens for prompt and reply. By default 8192, or more if needed."
    )
    think: bool | str | None = Field(None, description="Thinking: true, false or a level.")

    _context: int = PrivateAttr(FIRST_CONTEXT)
    _capable: bool | None = PrivateAttr(None)

    @property
    def address(self) -> str:
        """Read as Ollama reads OLLAMA_HOST: the port is 11434 only if no scheme is given."""
        given = (self.base_url or os.environ.get("OLLAMA_HOST", "")).strip().strip("\"'")
        scheme, _, rest = given.rpartition("://")
        place, _, path = rest.partition("/")
        if place.count(":") > 1 and "[" not in place and "@" not in place:
            place = f"[{place}]"
        host, colon, port = place.rpartition(":")
        if not colon or "]" in port or "@" in port:
            host, port = place, "" if scheme else str(PORT)
        url = f"{scheme or 'http'}://{_WILDCARDS.get(host, host)}{':' * bool(port)}{port}/{path}"
        return url.rstrip("/").removesuffix("/v1")

    @property
    def label(self) -> str:
        return f"{self.model} at {origin(self.address)}"

    def check(self) -> None:
        if origin(self.address) == CLOUD and not self._key():
            raise LLMError(f"There is no key for {CLOUD}. Set OLLAMA_API_KEY.")
        models = dig(probe(f"{self.address}/api/tags", key=self._key()).body, "models")
        names = [plain(dig(model, "name")) for model in models] if isinstance(models, list) else []
        if {self.model, f"{self.model}:latest"} & {*names}:
            return
        # The list leaves out hosted models, so the chat address has the last word. With no
        # messages, it only loads the model.
        empty = {"model": self.model, "messages": [], "stream": False}
        response = probe(f"{self.address}/api/chat", empty, self._key())
        if response.status == 404 and isinstance(models, list):
            raise LLMError(
                f"Ollama at {response.server} has no model {self.model!r}. Installed: "
                f"{', '.join(names[:40]) or 'none'}. Choose one with --model, or run "
                f"`ollama pull {self.model}`."
            )
        if response.status == 404:
            raise response.failure("Is that Ollama's address?")
        if response.status == 401:
            raise self._failure(response)

    def thinks(self) -> bool:
        if self.think is not None:
            return bool(self.think)
        if self._capable is None:
            shown = probe(f"{self.address}/api/show", {"model": self.model}, self._key())
            capabilities = dig(shown.body, "capabilities")
            self._capable = isinstance(capabilities, list) and "thinking" in capabilities
        return self._capable

    def complete(self, request: Request) -> Reply:
        while True:
            body = self._body(request)
            response = fetch(f"{self.address}/api/chat", body, self.timeout, self._key())
            text = dig(response.body, "message", "content")
            if response.status == 200 and isinstance(text, str):
                return Reply(
                    text,
                    "complete" if dig(response.body, "done_reason") == "stop" else "cut",
                    response.count("prompt_eval_count"),
                    response.count("eval_count"),
                )
            may_grow = self.context is None and self._context < MOST_CONTEXT
            if not (may_grow and _TOO_LONG.search(response.message)):
                raise self._failure(response)
            self._context *= 2

    def _body(self, request: Request) -> dict[str, Any]:
        options = {
            "num_ctx": self.context or self._context,
            "num_predict": request.max_tokens,
            "seed": request.seed,
        }
        return {
            "model": self.model,
            "messages": request.messages,
            "format": without(request.schema, crashes_ollama),
            "stream": False,
            "truncate": False,
            "shift": False,
            "options": options
            | ({} if request.temperature is None else {"temperature": request.temperature}),
        } | ({} if self.think is None else {"think": self.think})

    def _failure(self, response: Response) -> LLMError:
        if _TOO_LONG.search(response.message):
            size = self.context or self._context
            return response.failure(
                f"Shorten the description, or raise `ollama.context` from {size}.", False
            )
        if response.status == 401:  # its text may quote a part of the key
            return replace(response, body=None).failure(
                f"For a hosted model, run `ollama signin`, or use {CLOUD} with a valid "
                "OLLAMA_API_KEY.",
                False,
            )
        if any(fault in response.message for fault in _LASTING):
            return response.failure(retry=False)
        if response.status == 200:
            return response.failure("That is no chat reply.", retry=True)
        return response.failure()

    def _key(self) -> str:
        """OLLAMA_API_KEY is for Ollama's own service, and no other server gets it."""
        return os.environ.get("OLLAMA_API_KEY", "").strip() if origin(self.address) == CLOUD else ""


def crashes_ollama(keyword: str, value: Any) -> bool:
    if keyword == "pattern":
        return bool(_UNSAFE_PATTERN.search(value))
    return keyword in ("minLength", "maxLength", "minItems", "maxItems") and value > _LONGEST_LIMIT


@hookimpl
def dolq_llm_backends() -> dict[str, type[Backend]]:
    return {"ollama": Ollama}
