"""The Python interface. Its keywords are the settings that flags and `dolq.toml` hold."""

import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, overload

from dolq_engine.plugin.roles.events import Event, Notice
from dolq_engine.run import interrupts
from dolq_engine.run.batch import Batch
from dolq_engine.run.config import read_config
from dolq_engine.run.engine import Observer, ignore
from dolq_engine.run.importing import with_imports, with_problem
from dolq_engine.run.launching import for_task, launch, load_plugins, plan, read_data
from dolq_engine.run.result import Result
from dolq_engine.run.settings import configure, merge, normalised


@overload
def discover(data: object = None, *, each: Literal[True], **settings: Any) -> list[Result]: ...
@overload
def discover(data: object = None, *, repeats: int, **settings: Any) -> list[Result]: ...
@overload
def discover(data: object = None, **settings: Any) -> Result: ...
def discover(data: object = None, **settings: Any) -> Result | list[Result]:
    """Find the equations behind `data`: a path, a DataFrame, `(times, states)` or a list of those.

    Any setting is a keyword, as in `discover("flu.csv", state=["S", "I"], seed=1)`. So are
    `config`, a TOML file of settings, and `observe`, a function that is called with each event.
    `test` takes the same forms as `data`. `equations` is your own model, to find what it lacks.
    With `each` or `repeats` there is a list of results.
    Nothing is written unless `out` names a folder. Ctrl-C gives the best result so far.
    """
    if "equations" in settings:
        settings["extend"] = settings.pop("equations")
    return _solve(data, False, **settings)


def fit(
    data: object = None, equations: Mapping[str, str] | Sequence[str] | None = None, **settings: Any
) -> Any:
    """Fit the constants of your own equations, as in `fit(data, {"x": "r*x*(1 - x/K)"})`.

    The keywords and what is returned are as for `discover`.
    """
    if equations:
        settings["equations"] = equations
    return _solve(data, True, **settings)


def _solve(
    data: object,
    fitting: bool,
    /,
    config: str | Path | None = None,
    observe: Observer = ignore,
    test: object = None,
    **keywords: Any,
) -> Result | list[Result]:
    def hear(event: Event) -> None:
        if isinstance(event, Notice) and event.level == "warning":
            warnings.warn(event.text, stacklevel=2)
        observe(event)

    given, guesses = with_imports(normalised(keywords))
    values = merge(guesses, normalised(read_config(Path(config)) if config else {}), given)
    values.pop("json", None)
    settings = configure(values)
    settings = with_problem(settings, _sources(data) or settings.data, fitting, _sources(test))
    settings, registry = load_plugins(settings, hear)
    settings = for_task(settings, fitting, hear)
    datasets = read_data(settings, _sources(data))
    jobs = plan(datasets, settings, _sources(test))
    with interrupts.handled():
        outcome = launch(jobs, settings, registry, hear)
    if isinstance(outcome, Batch):
        for name, reason in outcome.unfinished.items():
            warnings.warn(f"{name}: {reason}", stacklevel=3)
        return outcome.results
    if failure := outcome.answer.failure:
        warnings.warn(f"The run ended early, with the best result so far. {failure}", stacklevel=3)
    return outcome


def _sources(data: object) -> Sequence[object]:
    """A list or tuple is several sources, unless it is the two arrays of one."""
    if not isinstance(data, list | tuple):
        return [] if data is None else [data]
    first = data[0] if data else ""
    is_source = isinstance(first, str | PathLike | tuple | Mapping) or hasattr(first, "columns")
    return data if is_source else [tuple(data)]
