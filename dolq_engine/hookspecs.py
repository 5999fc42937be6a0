"""The hooks. Six are catalogues of components, two supply settings, and one observes a run."""

from collections.abc import Mapping
from typing import Any

import pluggy

from dolq_engine.plugin.roles.backend import Backend
from dolq_engine.plugin.roles.evaluator import Evaluator
from dolq_engine.plugin.roles.events import Event
from dolq_engine.plugin.roles.integrator import Integrator
from dolq_engine.plugin.roles.method import Method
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
def dolq_methods() -> Mapping[str, type[Method]]:
    """Other ways to choose among proposals, by the name that the setting `method` takes."""
    raise NotImplementedError


@hookspec
def dolq_presets() -> Mapping[str, Mapping[str, Any]]:
    """Tables of settings, as in `dolq.toml`, by the name that `--preset` takes."""
    raise NotImplementedError


@hookspec
def dolq_defaults() -> Mapping[str, Any]:
    """Any fields of `Defaults`. For each, the first plugin in pluggy's order wins."""
    raise NotImplementedError


@hookspec
def dolq_event(event: Event) -> None:
    """Called with each thing that happens in a run."""
