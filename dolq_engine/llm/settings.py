"""The settings that choose and limit the LLM."""

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator


class Choice(BaseModel):
    """Which model, on which server."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    backend: str | None = Field(None, description="`openai`, `ollama` or a plugin's backend.")
    model: str | None = Field(None, description="By default $DOLQ_MODEL, or the backend's own.")
    base_url: str | None = Field(None, description="The LLM server's address.")

    @field_validator("base_url")
    @classmethod
    def _holds_no_secret(cls, url: str | None) -> str | None:
        if url and ("@" in url or "?" in url):
            raise ValueError(
                "an address may hold no password or query, because settings are saved with the "
                "run. Put the address in OPENAI_BASE_URL and the key in OPENAI_API_KEY"
            )
        return url


class LLMSettings(Choice):
    max_tokens: PositiveInt = Field(20_000, description="The most tokens, in and out, for a run.")
    evaluator_llm: Choice | None = Field(None, description="Another LLM for the evaluators.")
