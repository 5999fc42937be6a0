"""The `openai` backend: chat completions at OpenAI, OpenRouter, vLLM or any compatible server."""

import os
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from pydantic import Field, PrivateAttr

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
    without,
)

OPENAI = "https://api.openai.com"
OPENROUTER = "https://openrouter.ai"

# Parts of a request that some models reject. `_body` does without each in its own way.
_OPTIONAL = (
    "max_tokens",
    "max_completion_tokens",
    "temperature",
    "seed",
    "reasoning_effort",
    "response_format",
)


class OpenAI(Backend):
    """A model at `base_url`, or OPENAI_BASE_URL, or OpenAI. Keys come from the environment only."""

    model: str = Field("gpt-6-luna", description="The model's name on the server.")
    reasoning_effort: str | None = Field(None, description="By default `low` at OpenAI.")

    _rejected: set[str] = PrivateAttr(default_factory=set)

    @property
    def address(self) -> str:
        return (self.base_url or _home()).rstrip("/")

    @property
    def label(self) -> str:
        return f"{self.model} at {origin(self.address)}"

    @property
    def key_name(self) -> str:
        """The variable whose key belongs to this address, if any: no other key is sent there."""
        owners = (("OPENROUTER_API_KEY", OPENROUTER), ("OPENAI_API_KEY", origin(_home())))
        names = [name for name, server in owners if server == origin(self.address)]
        return next((name for name in names if os.environ.get(name)), names[0] if names else "")

    def check(self) -> None:
        if origin(self.address) in (OPENAI, OPENROUTER) and not self._key():
            raise LLMError(f"There is no key for {origin(self.address)}. {self._key_advice()}")
        response = fetch(f"{self.address}/models", key=self._key())
        if response.status == 401:
            raise self._failure(response)
        # Not every server lists its models, and not every key may see the list.
        listed = dig(response.body, "data")
        names = [plain(dig(model, "id")) for model in listed] if isinstance(listed, list) else []
        # Ollama adds `:latest` to a name, and OpenRouter takes suffixes such as `:nitro`.
        if names and not {self.model, f"{self.model}:latest", self.model.split(":")[0]} & {*names}:
            nearest = get_close_matches(self.model, names, n=20, cutoff=0)
            raise LLMError(
                f"The server at {response.server} has no model {self.model!r}. Choose one with "
                f"--model: {', '.join(nearest)}{', ...' * (len(names) > len(nearest))}."
            )

    def complete(self, request: Request) -> Reply:
        while True:
            body = self._body(request)
            response = fetch(f"{self.address}/chat/completions", body, self.timeout, self._key())
            if not (culprit := self._culprit(response, body)):
                return self._read(response)
            self._rejected.add(culprit)

    def _body(self, request: Request) -> dict[str, Any]:
        server = origin(self.address)
        # OpenAI's models reject the old name of the limit, and other servers ignore the new one.
        modern = "max_tokens" in self._rejected or (
            server == OPENAI and "max_completion_tokens" not in self._rejected
        )
        schema = without(request.schema, lambda keyword, _: keyword in ("minLength", "maxLength"))
        strict = {"name": request.name, "strict": True, "schema": schema}
        optional = {
            "temperature": request.temperature,
            "seed": request.seed,
            "reasoning_effort": self.reasoning_effort or ("low" if server == OPENAI else None),
        }
        return {
            "model": self.model,
            "messages": request.messages,
            "max_completion_tokens" if modern else "max_tokens": request.max_tokens,
            "response_format": {"type": "json_object"}
            if "response_format" in self._rejected
            else {"type": "json_schema", "json_schema": strict},
        } | {
            k: value
            for k, value in optional.items()
            if value is not None and k not in self._rejected
        }

    def _culprit(self, response: Response, body: dict[str, Any]) -> str | None:
        """The optional parameter that the server objects to, unless that was tried already."""
        if response.status not in (400, 422):
            return None
        named = plain(dig(response.body, "error", "param")) or response.message
        return next((p for p in _OPTIONAL if p in named and p in {*body} - self._rejected), None)

    def _read(self, response: Response) -> Reply:
        choice = dig(response.body, "choices", 0)
        finish, text = dig(choice, "finish_reason"), dig(choice, "message", "content")
        error = dig(response.body, "error") or dig(choice, "error")
        if response.status != 200:
            raise self._failure(response)
        if error or finish == "error":  # OpenRouter's way once generation has begun
            code = dig(error, "code")
            status = code if isinstance(code, int) else 502
            raise self._failure(replace(response, status=status, body={"error": error}))
        if not isinstance(dig(choice, "message"), dict):
            raise response.failure("That is no chat completion.", retry=True)
        counts = (response.count("usage", f"{kind}_tokens") for kind in ("prompt", "completion"))
        refusal = plain(dig(choice, "message", "refusal"))
        if refusal or finish == "content_filter":
            return Reply(refusal or "it was filtered", "refused", *counts)
        text = text if isinstance(text, str) else ""
        return Reply(text, "complete" if finish == "stop" else "cut", *counts)

    def _failure(self, response: Response) -> LLMError:
        kinds = [dig(response.body, "error", field) for field in ("type", "code")]
        if "insufficient_quota" in kinds or response.status == 402:
            temporary = response.status == 402 and "retry-after" in response.headers
            return response.failure("The account is out of credit or quota.", temporary)
        if "exceed_context_size_error" in kinds or "context_length_exceeded" in kinds:
            return response.failure("Shorten the description, or enlarge the context.", False)
        if response.status == 401:  # its text may quote a part of the key
            return replace(response, body=None).failure(self._key_advice(), False)
        if response.status == 404:
            return response.failure("Check --model, and that the address ends in /v1.", False)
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
