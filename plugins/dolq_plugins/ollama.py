"""The `ollama` backend: Ollama's own chat API, which unlike its /v1 can refuse to cut a prompt."""

import os

from pydantic import Field, PositiveFloat, PositiveInt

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
)

PORT = 11434
# A server listens on these; a client cannot connect to them on every system.
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]", "": "127.0.0.1"}
# Ollama answers these faults of the request with 500, as if they might pass.
_LASTING = ("invalid JSON schema", "invalid format", "must be of type", "more system memory")


class Ollama(Backend):
    """A model under Ollama, at `base_url`, or OLLAMA_HOST, or on this machine."""

    model: str = Field("gemma4:e4b", description="A name from `ollama list`.")
    timeout: PositiveFloat = Field(300, description="Seconds to wait for one reply.")
    context: PositiveInt = Field(8192, description="Tokens of context for prompt and reply.")
    think: bool | str | None = Field(None, description="Thinking: true, false or a level.")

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
        response = fetch(f"{self.address}/api/tags")
        models = dig(response.body, "models")
        if response.status != 200 or not isinstance(models, list):
            raise response.failure("Is that Ollama's address?")
        installed = [plain(dig(model, "name")) for model in models]
        if not {self.model.lower(), f"{self.model.lower()}:latest"} & set(
            map(str.lower, installed)
        ):
            raise LLMError(
                f"Ollama at {response.server} has no model {self.model!r}. Installed: "
                f"{', '.join(installed[:40]) or 'none'}. Choose one with --model, or run "
                f"`ollama pull {self.model}`."
            )

    def complete(self, request: Request) -> Reply:
        options = {"num_ctx": self.context, "num_predict": request.max_tokens, "seed": request.seed}
        body = {
            "model": self.model,
            "messages": request.messages,
            "format": request.schema,
            "stream": False,
            "truncate": False,
            "shift": False,
            "options": options
            | ({} if request.temperature is None else {"temperature": request.temperature}),
        } | ({} if self.think is None else {"think": self.think})
        response = fetch(f"{self.address}/api/chat", body, self.timeout)
        text = dig(response.body, "message", "content")
        if response.status != 200 or not isinstance(text, str):
            raise self._failure(response)
        return Reply(
            text,
            "complete" if dig(response.body, "done_reason") == "stop" else "cut",
            response.count("prompt_eval_count"),
            response.count("eval_count"),
        )

    def _failure(self, response: Response) -> LLMError:
        if "context length" in response.message:
            return response.failure(
                f"Shorten the description, or raise `ollama.context` from {self.context}.", False
            )
        if any(fault in response.message for fault in _LASTING):
            return response.failure(retry=False)
        if response.status == 200:
            return response.failure("That is no chat reply.", retry=True)
        return response.failure()


@hookimpl
def dolq_llm_backends() -> dict[str, type[Backend]]:
    return {"ollama": Ollama}
