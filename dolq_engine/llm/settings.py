"""The settings that choose and limit the LLM."""

from pydantic import BaseModel, ConfigDict, PositiveInt


class LLMSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    backend: str | None = None
    model: str | None = None
    base_url: str | None = None
    max_tokens: PositiveInt = 20_000
