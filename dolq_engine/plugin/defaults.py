"""What the `dolq_defaults` hook may name."""

from pydantic import BaseModel, ConfigDict


class Defaults(BaseModel):
    """Proposers and evaluators that set `uses_llm` take part only if an LLM is asked for.

    `llm_setup` is the advice that follows the error when no LLM can be reached.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    proposers: tuple[str, ...] = ()
    evaluators: tuple[str, ...] = ()
    optimizer: str = ""
    integrator: str = ""
    backend: str = ""
    llm_setup: str = ""
