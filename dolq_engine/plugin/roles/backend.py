"""LLM backends send one request to a model and bring back its reply."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field, PositiveFloat

from dolq_engine.errors import LLMError
from dolq_engine.plugin.roles.component import Component


@dataclass(frozen=True)
class Request:
    """A question whose answer is a JSON object that follows `schema`.

    `name` says who asks. Some servers hide the schema from the model, so `system` must explain it.
    Without a `temperature`, the server's own applies. Set `max_tokens` for the answer alone: the
    engine adds room for thinking before a backend sees it.
    """

    name: str
    system: str
    prompt: str
    schema: dict[str, Any]
    max_tokens: int = 500
    temperature: float | None = None
    seed: int = 0

    @property
    def messages(self) -> list[dict[str, str]]:
        return [
            {"role": "system", "content": self.system},
            {"role": "user", "content": self.prompt},
        ]


@dataclass(frozen=True)
class Reply:
    """What the model wrote. A count that the server did not give is 0, and gets estimated."""

    text: str
    ending: Literal["complete", "cut", "refused"] = "complete"
    input_tokens: int = 0
    output_tokens: int = 0


class TransientError(LLMError):
    """A failure that may pass: worth up to `retries` more tries, after `wait` seconds if given."""

    def __init__(self, message: str, wait: float | None = None, retries: int = 4) -> None:
        super().__init__(message)
        self.wait = wait
        self.retries = retries


class Backend(Component):
    """Budget, retries, validation and the record are the engine's job, not a backend's."""

    model: str = Field("", description="The model's name on the server.")
    base_url: str | None = Field(None, description="The server's address.")
    timeout: PositiveFloat = Field(120, description="Seconds to wait for one reply.")

    @property
    def label(self) -> str:
        """The model and where it runs, for messages."""
        return self.model

    def check(self) -> None:
        """Raise `LLMError` if the server or the model is not there. Called before any work."""

    def thinks(self) -> bool:
        """Whether to leave room for thinking from the first request. Else a cut reply shows it."""
        return False

    @abstractmethod
    def complete(self, request: Request) -> Reply:
        """Ask once. Raise `TransientError` if asking again may help, else `LLMError`."""
