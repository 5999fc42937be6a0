"""What the plugins offer, by role and name."""

import inspect
import traceback
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import distributions
from itertools import islice
from pathlib import Path
from typing import Any, cast

import pluggy

from dolq_engine import hookspecs
from dolq_engine.errors import DolqError, InputError, unknown
from dolq_engine.loading import LOADING
from dolq_engine.plugin.defaults import Defaults
from dolq_engine.plugin.registry.sources import PluginFile, Source, sources
from dolq_engine.plugin.roles.backend import Backend
from dolq_engine.plugin.roles.component import Component
from dolq_engine.plugin.roles.evaluator import Evaluator
from dolq_engine.plugin.roles.events import Event
from dolq_engine.plugin.roles.integrator import Integrator
from dolq_engine.plugin.roles.method import Method
from dolq_engine.plugin.roles.optimizer import Optimizer
from dolq_engine.plugin.roles.proposer import Proposer
from dolq_engine.plugin.validation import validate

HOOKS: dict[type[Component], str] = {
    Proposer: "dolq_proposers",
    Optimizer: "dolq_optimizers",
    Evaluator: "dolq_evaluators",
    Backend: "dolq_llm_backends",
    Integrator: "dolq_integrators",
    Method: "dolq_methods",
}
TABLES = (*HOOKS.values(), "dolq_presets", "dolq_defaults")  # the hooks that return a dict


@dataclass(frozen=True)
class Offer:
    role: type[Component]
    name: str
    component: type[Component]
    source: Source

    @property
    def kind(self) -> str:
        return self.role.__name__.lower()


@dataclass(frozen=True)
class Preset:
    name: str
    settings: Mapping[str, Any]
    source: Source


class Registry:
    """Every installed plugin and the given files. `prefer` names who wins a name clash.

    An installed plugin that fails to load is noted in `broken`, and matters only if it is chosen.
    """

    def __init__(
        self, plugin_files: Iterable[str | Path | PluginFile] = (), prefer: Sequence[str] = ()
    ) -> None:
        self.offers: list[Offer] = []
        self.broken: dict[Source, str] = {}
        self.presets: list[Preset] = []
        self._prefer = prefer
        self._loaded: dict[str, Source] = {}
        self._manager = pluggy.PluginManager(hookspecs.PROJECT)
        self._manager.add_hookspecs(hookspecs)
        with LOADING:
            for number, source in enumerate(sources(plugin_files)):
                self._try(source, str(number))
        providers = {source.provider for source in (*self._loaded.values(), *self.broken)}
        for name in set(prefer) - providers:
            raise unknown("package or plugin file to prefer", name, sorted(providers))
        self.defaults = Defaults(**ChainMap(*self._manager.hook.dolq_defaults()))

    def _try(self, source: Source, key: str) -> None:
        try:
            self._load(source, key)
        except (Exception, SystemExit) as error:
            if self._manager.has_plugin(key):
                self._manager.unregister(name=key)
            self.broken[source] = f"The {source} cannot be loaded: {_account(error)}"
            if not source.installed:
                raise InputError(self.broken[source]) from error

    def _load(self, source: Source, key: str) -> None:
        plugin = source.load()
        if self._manager.is_registered(plugin):  # several entry points may name one module
            return
        self._manager.register(plugin, key)
        hooks = [caller.name for caller in self._manager.get_hookcallers(plugin) or ()]
        if not hooks:
            raise DolqError("it has no hooks. Mark each dolq_... function with @hookimpl")
        for hook in set(hooks) - set(known := [*TABLES, "dolq_event"]):
            raise unknown("hook", hook, known)
        tables = {hook: self._table(plugin, hook) if hook in hooks else {} for hook in TABLES}
        validate(Defaults, tables["dolq_defaults"], "dolq_defaults.")
        self.offers += [
            Offer(role, name, _checked(name, component, role), source)
            for role, hook in HOOKS.items()
            for name, component in tables[hook].items()
        ]
        self.presets += [Preset(*entry, source) for entry in tables["dolq_presets"].items()]
        self._loaded[key] = source

    def _table(self, plugin: object, hook: str) -> Mapping[str, Any]:
        others = self._manager.get_plugins() - {plugin}
        [table] = self._manager.subset_hook_caller(hook, others)() or [None]
        if not isinstance(table, Mapping):
            raise DolqError(f"{hook} must return a dict with names as its keys")
        return table

    def find(self, role: type[Component], name: str) -> Offer:
        offers = [offer for offer in self.offers if offer.role is role]
        return self._choose(role.__name__.lower(), name, offers)

    def preset(self, name: str) -> Mapping[str, Any]:
        return self._choose("preset", name, self.presets).settings

    def _choose[Named: (Offer, Preset)](
        self, kind: str, name: str, entries: Sequence[Named]
    ) -> Named:
        named = [entry for entry in entries if entry.name == name]
        for provider in self._prefer:
            for entry in named:
                if entry.source.provider == provider:
                    return entry
        for source, failure in self.broken.items():
            if source.provider in self._prefer or (source.name == name and not named):
                raise DolqError(failure)
        if not named:
            raise unknown(kind, name, sorted({entry.name for entry in entries}))
        if len(named) > 1:
            providers = [entry.source.provider for entry in named]
            raise InputError(
                f"The {kind} {name!r} is offered by {' and by '.join(providers)}. "
                f"Choose with {' or '.join(f'--prefer {provider}' for provider in providers)}."
            )
        return named[0]

    def uses_llm(self, role: type[Proposer | Evaluator], name: str) -> bool:
        """Whether a component of this name needs an LLM. Asking does not choose it."""
        named = (offer.component for offer in self.offers if offer.name == name)
        return any(issubclass(component, role) and component.uses_llm for component in named)

    def create[Role: Component](
        self, role: type[Role], name: str, options: Mapping[str, Any]
    ) -> Role:
        return cast(Role, validate(self.find(role, name).component, options, f"{name}."))

    def versions(self) -> dict[str, str]:
        """Of each plugin package and its components' libraries; of a plugin file, a digest."""
        plugins = {source.provider: source.version for source in self._loaded.values()}
        return plugins | {
            name: found.version
            for name in sorted({n for offer in self.offers for n in offer.component.libraries})
            for found in islice(distributions(name=name), 1)  # an unused one may be missing
        }

    def emit(self, event: Event) -> None:
        self._manager.hook.dolq_event(event=event)

    @contextmanager
    def blaming(self) -> Iterator[None]:
        """Turn an exception that passed through a plugin into a message that names it."""
        try:
            yield
        except DolqError, MemoryError:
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
