"""A benchmark system with `library` alone, or beside a scripted LLM."""

import numpy as np
from threadpoolctl import threadpool_limits

from dolq_engine.api import Context, Dataset
from dolq_engine.bench.judging import judge
from dolq_engine.examples.systems import System
from dolq_engine.llm.client import LLM
from dolq_engine.llm.settings import LLMSettings
from dolq_engine.plugin.registry import Registry
from dolq_engine.results.answer import Answer
from dolq_engine.run.settings import configure
from dolq_engine.run.team import assemble, complete
from dolq_engine.search import consulting
from dolq_engine.search.clock import Clock
from dolq_engine.search.session import Session
from dolq_engine.testing.scripted import Scripted


def discover(data: Dataset, choices: dict[str, object], llm: LLM | None, seed: int = 0) -> Answer:
    settings = complete(configure(choices), Registry())
    team = assemble(settings, Registry())
    context = Context(data, team.integrator, llm=llm, rng=np.random.default_rng(seed))
    with threadpool_limits(1):
        return consulting.discover(Session(settings, team, context, Clock(settings.time_limit)))


def is_recovered(system: System, data: Dataset, backend: Scripted | None) -> bool:
    choices = {"proposer": ["library", "llm"] if backend else ["library"]}
    return is_exact(
        system, discover(data, choices, backend and backend.llm(LLMSettings().max_tokens))
    )


def is_exact(system: System, answer: Answer) -> bool:
    first_order = tuple(answer.equations) == system.states
    return first_order and judge(system, list(answer.equations.values())).exact
