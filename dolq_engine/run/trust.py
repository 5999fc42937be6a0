"""Settings that may come from anyone: a stored run's, and those of a `dolq.toml` that was found.

No code is run and no server is reached on their word alone. Each function gives the settings that
the user has yet to vouch for, as the flags that would state them.
"""

import json
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from dolq_engine.llm.settings import LLMSettings
from dolq_engine.plugin.registry import Registry
from dolq_engine.plugin.roles.backend import Backend
from dolq_engine.run.importing import is_petab
from dolq_engine.run.privacy import HIDDEN
from dolq_engine.run.settings import configure, merge, normalised
from dolq_engine.run.team import asks_llm

# The settings that choose the LLM and configure components.
COMPONENTS = ("backend", "model", "base_url", "evaluator_llm", "options", "prefer")
# Those that can bring in a component that needs an LLM.
MEMBERS = ["preset", "proposer", "evaluator"]

Values = Mapping[str, Any]
Leaves = dict[tuple[str, ...], Any]


def plugin_files(files: Iterable[object]) -> list[str]:
    return [f"--plugin {shlex.quote(str(file))}" for file in files]


def addresses(theirs: Values, ours: Values, registry: Registry, offline: bool) -> list[str]:
    """Addresses, hidden keys and backends' options, which may name a command."""
    backends = {offer.name for offer in registry.offers if offer.role is Backend}

    def is_guarded(path: tuple[str, ...], value: object) -> bool:
        for_server = path[-1] == "base_url" or (path[0] == "options" and path[1] in backends)
        return not offline if for_server else value == HIDDEN or "://" in str(value)

    leaves = _unstated(theirs, ours, COMPONENTS)
    return _flags({path: value for path, value in leaves.items() if is_guarded(path, value)})


def demands(found: Values, given: Values, folder: Path, fitting: bool) -> list[str]:
    """What a file found in `folder` asks for beyond computing there, unless `given` replaces it."""
    theirs, ours = normalised(found), normalised(given)
    files = theirs.pop("plugin", ())
    settings = configure(theirs, ours)
    registry = Registry(settings.plugin)

    def uses_llm(*layers: Values) -> bool:
        """With any plugin's preset of that name. Only `fit` heeds equations."""
        chosen = {key: v for key, v in merge(*layers).items() if fitting or key != "equations"}
        presets = [p.settings for p in registry.presets if p.name == chosen.get("preset")]
        return any(asks_llm(configure(preset, chosen), registry) for preset in [{}, *presets])

    guarded = ["scheduler"]
    if with_llm := uses_llm(theirs, ours):  # which spends the user's key, even at its own server
        guarded += LLMSettings.model_fields
        rest = {name: value for name, value in theirs.items() if name not in guarded + MEMBERS}
        if not uses_llm(rest, ours):  # the user asked for none
            guarded += MEMBERS
    paths = {"data": settings.data, "test": settings.test, "out": [settings.out or folder]}
    guarded += [name for name in paths if not all(_is_inside(path, folder) for path in paths[name])]
    guarded += ["data"] * any(map(is_petab, settings.data))  # which names further files
    flags = [
        *plugin_files(() if "plugin" in ours else files),
        *_flags(_unstated(theirs, ours, guarded)),
        *addresses(theirs, ours, registry, offline=not with_llm),
    ]
    return list(dict.fromkeys(flags))


def _is_inside(path: str | Path, folder: Path) -> bool:
    """By name first, since on Windows even a look at a network path sends the user's login."""
    named, real = os.path.abspath, os.path.realpath
    return all(Path(full(path)).is_relative_to(full(folder)) for full in (named, real))


def _unstated(theirs: Values, ours: Values, names: Iterable[str]) -> Leaves:
    stated = dict(_leaves(ours))
    leaves = _leaves({name: theirs.get(name) for name in names})
    return {path: value for path, value in leaves if path not in stated}


def _leaves(tree: Values, *stem: str) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, *stem, key)
        elif value is not None:
            yield (*stem, key), value


def _flags(leaves: Leaves) -> list[str]:
    def flag(path: tuple[str, ...], value: object) -> str:
        written = value if isinstance(value, str) else json.dumps(value, default=str)
        return "--set " + shlex.quote(f"{'.'.join(path).removeprefix('options.')}={written}")

    return [flag(path, value) for path, value in leaves.items()]
