"""A benchmark system with `library` alone, or beside a scripted LLM."""

from threadpoolctl import threadpool_limits

from dolq_engine.api import Context, Dataset
from dolq_engine.bench.judging import judge
from dolq_engine.bench.systems import System
from dolq_engine.discovery.search import search
from dolq_engine.registry import Registry
from dolq_engine.registry.casting import assemble
from dolq_engine.settings import configure
from dolq_engine.testing.scripted import Scripted


def is_recovered(system: System, data: Dataset, backend: Scripted | None) -> bool:
    settings = configure({"proposer": ["library", "llm"] if backend else ["library"]})
    team = assemble(settings, Registry())
    llm = backend.llm(settings.max_tokens) if backend else None
    with threadpool_limits(1):
        answer = search(settings, team, Context(data, team.integrator, llm=llm))
    first_order = tuple(answer.equations) == system.states
    return first_order and judge(system, list(answer.equations.values())).exact
