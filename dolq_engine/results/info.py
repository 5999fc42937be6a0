"""How a result came about."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from dolq_engine.plugin.roles.events import RoundFinished


class LLMUse(BaseModel):
    model_config = ConfigDict(frozen=True)

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    models: list[str] = []


class RunInfo(BaseModel):
    """`settings` are as in `dolq.toml`; `command` repeats the run."""

    model_config = ConfigDict(frozen=True)

    settings: dict[str, Any] = {}
    versions: dict[str, str] = {}
    command: str = ""
    seconds: float = 0.0
    llm: LLMUse = LLMUse()
    rounds: list[RoundFinished] = []
