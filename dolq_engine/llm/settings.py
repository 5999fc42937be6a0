"""The settings that choose and limit the LLM."""

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator


class Choice(BaseModel):
    """Which model, on which server."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    backend: str | None = Field(None, description="The kind of server, by its plugin's name.")
    model: str | None = Field(None, description="By default $DOLQ_MODEL, or the backend's own.")
    base_url: str | None = Field(None, description="The LLM server's address.")

    @field_validator("base_url")
    @classmethod
    def _holds_no_secret(cls, url: str | None) -> str | None:
        if url and ("@" in url or "?" in url):
            raise ValueError(
                "an address may hold no password or query, because settings are saved with the "
                "run. Give the address and the key in the backend's environment variables"
            )
        return url


class LLMSettings(Choice):
    max_tokens: PositiveInt = Field(20_000, description="The most tokens, in and out, for a run.")
    evaluator_llm: Choice | None = Field(None, description="Another LLM for the evaluators.")
