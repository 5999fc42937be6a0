"""Which components a run uses, given its settings."""

from dolq_engine.errors import unknown
from dolq_engine.plugin.registry.catalogue import Registry, Role
from dolq_engine.plugin.roles.backend import Backend
from dolq_engine.plugin.roles.evaluator import Evaluator
from dolq_engine.plugin.roles.integrator import Integrator
from dolq_engine.plugin.roles.optimizer import Optimizer
from dolq_engine.plugin.roles.proposer import Proposer
from dolq_engine.plugin.roles.team import Team
from dolq_engine.run.settings import Settings

DEFAULT_EVALUATORS = ("ablation", "constraints", "scientist")


def assemble(settings: Settings, registry: Registry) -> Team:
    """An LLM takes part only if a setting asks for one, and then the Scientist does too."""
    _check_names(settings, registry)

    def create(role: type[Role], name: str) -> Role:
        return registry.create(role, name, settings.options.get(name, {}))

    searching = not settings.equations
    asked = searching and bool(settings.backend or settings.model or settings.base_url)
    names = settings.proposer or (("library", "llm") if asked else ("library",))
    proposers = {name: create(Proposer, name) for name in names if searching}
    added = {name: create(Evaluator, name) for name in settings.evaluator}
    members: list[Proposer | Evaluator] = [*proposers.values(), *added.values()]
    uses_llm = asked or any(member.uses_llm for member in members)
    defaults = {
        name: create(Evaluator, name)
        for name in DEFAULT_EVALUATORS
        if name not in settings.without and (uses_llm or name != "scientist")
    }
    return Team(
        proposers,
        create(Optimizer, settings.optimizer),
        defaults | added,
        create(Integrator, settings.integrator),
    )


def _check_names(settings: Settings, registry: Registry) -> None:
    """A misspelling is an error even in the options of a component that goes unused."""
    for name in set(settings.without) - set(DEFAULT_EVALUATORS):
        raise unknown("default evaluator", name, DEFAULT_EVALUATORS)
    if settings.backend:
        registry.find(Backend, settings.backend)
    for name, options in settings.options.items():
        components = [offer.component for offer in registry.offers if offer.name == name]
        if not components and not any(source.name == name for source in registry.broken):
            names = sorted({offer.name for offer in registry.offers})
            raise unknown("component or setting", name, [*names, *Settings.model_fields])
        known = [f"{name}.{field}" for component in components for field in component.model_fields]
        for option in options if components else ():
            if f"{name}.{option}" not in known:
                raise unknown("setting", f"{name}.{option}", known)
