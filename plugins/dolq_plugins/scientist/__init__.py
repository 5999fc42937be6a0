"""The `scientist` evaluator: an LLM grades each term against the description of the system."""

from dolq_engine.api import Evaluator, hookimpl
from dolq_plugins.scientist.evaluator import Scientist


@hookimpl
def dolq_evaluators() -> dict[str, type[Evaluator]]:
    return {"scientist": Scientist}
