"""Which components a run uses, given its settings."""

from dolq_engine.errors import unknown
from dolq_engine.plugin.registry import Registry
from dolq_engine.plugin.roles.backend import Backend
from dolq_engine.plugin.roles.component import Component
from dolq_engine.plugin.roles.evaluator import Evaluator
from dolq_engine.plugin.roles.integrator import Integrator
from dolq_engine.plugin.roles.method import Method
from dolq_engine.plugin.roles.optimizer import Optimizer
from dolq_engine.plugin.roles.proposer import Proposer
from dolq_engine.plugin.roles.team import Team
from dolq_engine.run.settings import Settings, configure
from dolq_engine.search.settings import OWN_METHOD


def complete(settings: Settings, registry: Registry) -> Settings:
    """`settings` over their preset, with the optimizer and the integrator named."""
    defaults = registry.defaults.model_dump(include={"optimizer", "integrator"})
    preset = registry.preset(settings.preset) if settings.preset else {}
    return configure(defaults, preset, settings.given())


def asks_llm(settings: Settings, registry: Registry) -> bool:
    """An LLM takes part only if a setting names one, or names a component that needs one."""
    proposes = _names_llm(settings) or any(
        registry.uses_llm(Proposer, name) for name in settings.proposer
    )
    evaluates = any(registry.uses_llm(Evaluator, name) for name in settings.evaluator)
    return evaluates or (proposes and not settings.equations)


def assemble(settings: Settings, registry: Registry) -> Team:
    _check_names(settings, registry)

    def create[Role: Component](role: type[Role], name: str) -> Role:
        return registry.create(role, name, settings.options.get(name, {}))

    defaults, with_llm = registry.defaults, asks_llm(settings, registry)
    proposers = settings.proposer or [
        name
        for name in defaults.proposers
        if _names_llm(settings) or not registry.uses_llm(Proposer, name)
    ]
    evaluators = [
        name
        for name in defaults.evaluators
        if name not in settings.without and (with_llm or not registry.uses_llm(Evaluator, name))
    ]
    return Team(
        {name: create(Proposer, name) for name in proposers if not settings.equations},
        create(Optimizer, settings.optimizer or defaults.optimizer),
        {name: create(Evaluator, name) for name in (*evaluators, *settings.evaluator)},
        create(Integrator, settings.integrator or defaults.integrator),
        None
        if settings.method == OWN_METHOD or settings.equations
        else create(Method, settings.method),
    )


def _names_llm(settings: Settings) -> bool:
    return bool(settings.backend or settings.model or settings.base_url)


def _check_names(settings: Settings, registry: Registry) -> None:
    """A misspelling is an error even in the options of a component that goes unused."""
    for name in set(settings.without) - set(registry.defaults.evaluators):
        raise unknown("default evaluator", name, registry.defaults.evaluators)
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
