"""The `openai` backend: chat completions at OpenAI, OpenRouter, vLLM or any compatible server."""

import json
import os
import re
from dataclasses import replace
from difflib import get_close_matches

from pydantic import Field, PositiveFloat, PrivateAttr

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
)
from dolq_plugins.openai.dialect import Dialect
from dolq_plugins.openai.responses import reply, unwrapped

OPENAI = "https://api.openai.com"
OPENROUTER = "https://openrouter.ai"
OLLAMA = "https://ollama.com"
TOO_LONG = re.compile(r"context.(length|size|window)")


class OpenAI(Backend):
    """A model at `base_url`, or OPENAI_BASE_URL, or OpenAI. Keys come from the environment only."""

    model: str = Field("gpt-6-luna", description="The model's name on the server.")
    timeout: PositiveFloat = Field(600, description="Seconds to wait for one reply.")
    reasoning_effort: str | None = Field(None, description="By default `low` at OpenAI.")

    _dialect: Dialect | None = PrivateAttr(None)  # the last that the server took

    @property
    def address(self) -> str:
        return (self.base_url or _home()).rstrip("/")

    @property
    def label(self) -> str:
        return f"{self.model} at {origin(self.address)}"

    @property
    def key_name(self) -> str:
        """The variable whose key belongs to this address, if any: no other key is sent there."""
        owners = {
            "OPENROUTER_API_KEY": OPENROUTER,
            "OLLAMA_API_KEY": OLLAMA,
            "OPENAI_API_KEY": origin(_home()),
        }
        names = [name for name, server in owners.items() if server == origin(self.address)]
        return next((name for name in names if os.environ.get(name)), names[0] if names else "")

    def check(self) -> None:
        if origin(self.address) in (OPENAI, OPENROUTER, OLLAMA) and not self._key():
            raise LLMError(f"There is no key for {origin(self.address)}. {self._key_advice()}")
        listed = dig(probe(f"{self.address}/models", key=self._key()).body, "data")
        names = [plain(dig(model, "id")) for model in listed] if isinstance(listed, list) else []
        if self.model in names:
            return
        # A list may be closed to the key, or spell names otherwise, or leave out deployments. So
        # the chat address has the last word, on a request with nothing in it to pay for.
        empty = {"model": self.model, "messages": [], "max_tokens": 1}
        response = unwrapped(probe(f"{self.address}/chat/completions", empty, self._key()))
        if response.status == 404 and names:
            nearest = get_close_matches(self.model, names, n=20, cutoff=0)
            raise LLMError(
                f"The server at {response.server} has no model {self.model!r}. Choose one with "
                f"--model: {', '.join(nearest)}{', ...' * (len(names) > len(nearest))}."
            )
        if response.status in (401, 404):
            raise self._failure(response)

    def thinks(self) -> bool:
        """No server says whether a model does, and most hosted ones do."""
        return self.reasoning_effort != "none"

    def complete(self, request: Request) -> Reply:
        at_openai = origin(self.address) == OPENAI
        effort = self.reasoning_effort or ("low" if at_openai else None)
        # OpenAI's models reject the old name of the limit, and other servers ignore the new one.
        names = ("max_tokens", "max_completion_tokens")
        dialect: Dialect | None = self._dialect or Dialect(names[::-1] if at_openai else names)
        while dialect:
            body = dialect.body(request, self.model, effort)
            response = unwrapped(
                fetch(f"{self.address}/chat/completions", body, self.timeout, self._key())
            )
            if written := reply(response):
                self._dialect = dialect
                return written
            if response.status not in (400, 422):
                break
            dialect = dialect.plainer(body, json.dumps(response.body))
        raise self._failure(response)

    def _failure(self, response: Response) -> LLMError:
        kinds = [dig(response.body, "error", field) for field in ("type", "code")]
        if "insufficient_quota" in kinds or response.status == 402:
            temporary = response.status == 402 and "retry-after" in response.headers
            return response.failure("The account is out of credit or quota.", temporary)
        if TOO_LONG.search(f"{kinds} {response.message}"):
            return response.failure("Shorten the description, or enlarge the context.", False)
        if response.status == 401:  # its text may quote a part of the key
            return replace(response, body=None).failure(self._key_advice(), False)
        if response.status == 404:
            return response.failure("Check --model, and that the address ends in /v1.", False)
        if response.status == 200:
            return response.failure("That is no chat completion.", retry=True)
        return response.failure()

    def _key(self) -> str:
        return os.environ.get(self.key_name, "").strip() if self.key_name else ""

    def _key_advice(self) -> str:
        if self.key_name:
            return f"Set {self.key_name} to a valid key."
        return "No key was sent: set OPENAI_BASE_URL to this address and OPENAI_API_KEY to its key."


def _home() -> str:
    """The address that OPENAI_API_KEY belongs to."""
    return os.environ.get("OPENAI_BASE_URL") or f"{OPENAI}/v1"


@hookimpl
def dolq_llm_backends() -> dict[str, type[Backend]]:
    return {"openai": OpenAI}
