"""The hooks. Five are catalogues from a name to a component class; the sixth observes a run."""

from collections.abc import Mapping

import pluggy

from dolq_engine.plugin.roles.backend import Backend
from dolq_engine.plugin.roles.evaluator import Evaluator
from dolq_engine.plugin.roles.events import Event
from dolq_engine.plugin.roles.integrator import Integrator
from dolq_engine.plugin.roles.optimizer import Optimizer
from dolq_engine.plugin.roles.proposer import Proposer

PROJECT = "dolq_engine"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def dolq_proposers() -> Mapping[str, type[Proposer]]:
    """Proposers, by the name that `--proposer` takes."""
    raise NotImplementedError


@hookspec
def dolq_optimizers() -> Mapping[str, type[Optimizer]]:
    """Optimizers, by the name that `--optimizer` takes."""
    raise NotImplementedError


@hookspec
def dolq_evaluators() -> Mapping[str, type[Evaluator]]:
    """Evaluators, by the name that `--evaluator` takes."""
    raise NotImplementedError


@hookspec
def dolq_llm_backends() -> Mapping[str, type[Backend]]:
    """LLM backends, by the name that `--backend` takes."""
    raise NotImplementedError


@hookspec
def dolq_integrators() -> Mapping[str, type[Integrator]]:
    """ODE integrators, by the name that `--integrator` takes."""
    raise NotImplementedError


@hookspec
def dolq_event(event: Event) -> None:
    """Called with each thing that happens in a run."""
