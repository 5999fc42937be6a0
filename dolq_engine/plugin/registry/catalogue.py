"""What the plugins offer, by role and name."""

import inspect
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, cast

import pluggy

from dolq_engine import hookspecs
from dolq_engine.errors import DolqError, InputError, unknown
from dolq_engine.plugin.registry.sources import PluginFile, Source, sources
from dolq_engine.plugin.roles.backend import Backend
from dolq_engine.plugin.roles.component import Component
from dolq_engine.plugin.roles.evaluator import Evaluator
from dolq_engine.plugin.roles.events import Event
from dolq_engine.plugin.roles.integrator import Integrator
from dolq_engine.plugin.roles.optimizer import Optimizer
from dolq_engine.plugin.roles.proposer import Proposer
from dolq_engine.plugin.validation import validate

Role = TypeVar("Role", bound=Component)

HOOKS: dict[type[Component], str] = {
    Proposer: "dolq_proposers",
    Optimizer: "dolq_optimizers",
    Evaluator: "dolq_evaluators",
    Backend: "dolq_llm_backends",
    Integrator: "dolq_integrators",
}


@dataclass(frozen=True)
class Offer:
    role: type[Component]
    name: str
    component: type[Component]
    source: Source

    @property
    def kind(self) -> str:
        return self.role.__name__.lower()


class Registry:
    """Every installed plugin and the given files. `prefer` names who wins a name clash.

    An installed plugin that fails to load is noted in `broken`, and matters only if it is chosen.
    """

    def __init__(
        self, plugin_files: Iterable[str | Path | PluginFile] = (), prefer: Sequence[str] = ()
    ) -> None:
        self.offers: list[Offer] = []
        self.broken: dict[Source, str] = {}
        self._prefer = prefer
        self._loaded: dict[str, Source] = {}
        self._manager = pluggy.PluginManager(hookspecs.PROJECT)
        self._manager.add_hookspecs(hookspecs)
        for number, source in enumerate(sources(plugin_files)):
            try:
                self.offers += self._load(source, str(number))
            except (Exception, SystemExit) as error:
                if self._manager.has_plugin(str(number)):
                    self._manager.unregister(name=str(number))
                self.broken[source] = f"The {source} cannot be loaded: {_account(error)}"
                if not source.installed:
                    raise InputError(self.broken[source]) from error
        providers = {source.provider for source in (*self._loaded.values(), *self.broken)}
        for name in set(prefer) - providers:
            raise unknown("package or plugin file to prefer", name, sorted(providers))

    def _load(self, source: Source, key: str) -> list[Offer]:
        plugin = source.load()
        if self._manager.is_registered(plugin):  # several entry points may name one module
            return []
        self._manager.register(plugin, key)
        hooks = [caller.name for caller in self._manager.get_hookcallers(plugin) or ()]
        if not hooks:
            raise DolqError("it has no hooks. Mark each dolq_... function with @hookimpl")
        for hook in set(hooks) - set(known := [*HOOKS.values(), "dolq_event"]):
            raise unknown("hook", hook, known)
        others = self._manager.get_plugins() - {plugin}
        offers = []
        for role, hook in HOOKS.items():
            if hook in hooks:
                [catalogue] = self._manager.subset_hook_caller(hook, others)() or [None]
                if not isinstance(catalogue, Mapping):
                    raise DolqError(f"{hook} must return a dict from names to classes")
                offers += [
                    Offer(role, n, _checked(n, c, role), source) for n, c in catalogue.items()
                ]
        self._loaded[key] = source
        return offers

    def find(self, role: type[Component], name: str) -> Offer:
        offers = [offer for offer in self.offers if (offer.role, offer.name) == (role, name)]
        for provider in self._prefer:
            for offer in offers:
                if offer.source.provider == provider:
                    return offer
        for source, failure in self.broken.items():
            if source.provider in self._prefer or (source.name == name and not offers):
                raise DolqError(failure)
        if not offers:
            names = sorted({offer.name for offer in self.offers if offer.role is role})
            raise unknown(role.__name__.lower(), name, names)
        if len(offers) > 1:
            providers = [offer.source.provider for offer in offers]
            raise InputError(
                f"The {offers[0].kind} {name!r} is offered by {' and by '.join(providers)}. "
                f"Choose with {' or '.join(f'--prefer {provider}' for provider in providers)}."
            )
        return offers[0]

    def create(self, role: type[Role], name: str, options: Mapping[str, Any]) -> Role:
        return cast(Role, validate(self.find(role, name).component, options, f"{name}."))

    def versions(self) -> dict[str, str]:
        """The version of each plugin package, and a digest of each plugin file."""
        return {source.provider: source.version for source in self._loaded.values()}

    def emit(self, event: Event) -> None:
        self._manager.hook.dolq_event(event=event)

    @contextmanager
    def blaming(self) -> Iterator[None]:
        """Turn an exception that passed through a plugin into a message that names it."""
        try:
            yield
        except DolqError:
            raise
        except Exception as error:
            if culprit := self._culprit(error):
                raise DolqError(f"The {culprit} failed: {_account(error)}") from error
            raise

    def _culprit(self, error: Exception) -> str | None:
        """The innermost component or observer on the error's stack."""
        observers = {
            getattr(hook.function, "__code__", None): self._loaded[hook.plugin_name]
            for hook in self._manager.hook.dolq_event.get_hookimpls()
        }
        for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
            if frame.f_code in observers:
                return f"observer in the {observers[frame.f_code]}"
            for offer in self.offers:
                if type(frame.f_locals.get("self")) is offer.component:
                    return f"{offer.kind} {offer.name!r} of {offer.source.provider}"
        return None


def _checked(name: str, component: Any, role: type[Component]) -> type[Component]:
    if not (isinstance(component, type) and issubclass(component, role)):
        raise DolqError(f"{name!r} must be a class derived from {role.__name__}")
    if inspect.isabstract(component):
        raise DolqError(f"{name!r} lacks the method {', '.join(component.__abstractmethods__)}")
    return component


def _account(error: BaseException) -> str:
    """The error, and the line that raised it."""
    if isinstance(error, DolqError):
        return f"{str(error).rstrip('.')}."
    frames = traceback.extract_tb(error.__traceback__)
    last = next(frame for frame in reversed(frames) if not frame.filename.startswith("<"))
    place = "" if isinstance(error, SyntaxError) else f" ({last.filename}, line {last.lineno})"
    return f"{type(error).__name__}: {error}{place}."
