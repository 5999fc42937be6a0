"""The `llm` proposer, DoLQ's Sampler: an LLM says what it knows of the system."""

from dolq_engine.api import Proposer, hookimpl
from dolq_plugins.sampler.proposer import Sampler


@hookimpl
def dolq_proposers() -> dict[str, type[Proposer]]:
    return {"llm": Sampler}
