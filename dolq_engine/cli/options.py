"""The flags that are settings, each declared once for every command that takes it."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

RunFolder = Annotated[Path, Argument(metavar="DIR", help="A run folder.", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print result.json in place of the summary.")]


def _one(metavar: str, help: str, kind: type = str) -> Any:
    return Annotated[kind | None, Option(metavar=metavar, help=help)]


def _many(metavar: str, help: str) -> Any:
    return Annotated[list[str] | None, Option(metavar=metavar, help=f"{help} Repeatable.")]


def _switch(name: str, help: str) -> Any:
    return Annotated[bool | None, Option(name, help=help)]


DATA = {
    "example": _one("NAME", "A built-in system, in place of data."),
    "config": _one("FILE", "Settings in TOML. With no data, ./dolq.toml if there is one."),
    "describe": _one("TEXT", "A few sentences about the system."),
    "time": _one("COL", "The column of times."),
    "step": _one("SIZE|COL", "The time between rows, in place of a time column."),
    "state": _many("[NAME=]COL", "A column to find an equation for."),
    "input": _many("[NAME=]COL", "A column that drives the system."),
    "dose": _many("[NAME=]COL", "A column that has a number where a dose was given."),
    "interpolate": _switch(
        "--interpolate", "Join inputs by straight lines. By default the data decide."
    ),
    "sd": _many("COL=SD", "A column's known standard deviation: another column, or a number."),
    "ignore": _many("COL", "A column to leave out."),
    "group": _many("COL", "A column that tells experiments apart."),
    "each": _switch("--each", "Solve each group, file or column on its own."),
    "names": _one("COL", "Long layout: the column of variable names."),
    "values": _one("COL", "Long layout: the column of their values."),
    "where": _many("COL=VALUE", "Keep only the rows with this value."),
    "since": _one("T", "Leave out rows before this time."),
    "until": _one("T", "Leave out rows after this time."),
    "sheet": _one("NAME", "The sheet of a workbook."),
    "missing": _many("TEXT", "Text that stands for no measurement."),
    "decimal": _one("point|comma", "The decimal mark, if it is unclear."),
    "dates": _one("ORDER", "day-first, month-first or year-first, if unclear."),
    "test": _many("FILE", "Data to predict, never fitted."),
}
FITTING = {
    "constants": _one("HOW", "shared by the experiments, or separate."),
    "noise": _one("KIND", "fitted (by the evidence), equal (least squares), log or counts."),
    "optimizer": _one("NAME", "What fits the constants."),
    "evaluator": _many("NAME", "An evaluator beside the default ones."),
    "integrator": _one("NAME", "What simulates."),
    "seed": _one("N", "The same seed gives the same result.", int),
    "repeats": _one("N", "Run this many seeds.", int),
}
SEARCH = {
    "order": _one("1|2", "The order of the equations.", int),
    "proposer": _many("NAME", "Who names terms, in place of the default."),
    "preset": _one("NAME", "A named table of settings."),
}
LLM = {
    "backend": _one("NAME", "The LLM's backend. `dolq-engine plugins` lists them."),
    "model": _one("NAME", "The LLM."),
    "base_url": _one("URL", "The LLM server's address."),
}
BUDGETS = {
    "iterations": _one("N", "The most rounds.", int),
    "time_limit": _one("SECONDS", "Stop after this long.", float),
    "max_tokens": _one("N", "The most LLM tokens.", int),
}
PLUGINS = {
    "plugin": _many("FILE", "A Python file to load as a plugin."),
    "prefer": _many("NAME", "The package or file that wins a name clash."),
}
RUNNING = {
    "set": _many("KEY=VALUE", "Any setting, or COMPONENT.OPTION."),
    "jobs": _one("N", "Processes to use. Default: one a core.", int),
    "scheduler": _one("ADDRESS", "Solve the problems on a Dask cluster."),
}
Plot = Annotated[Path | None, Option(metavar="FILE", help="Also draw it, as PNG, PDF or SVG.")]
Force = Annotated[bool, Option("--force", help="Replace files that exist.")]
OUT = {"out": _one("DIR", "The run folder. Default: a new one in ./dolq-runs/.")}


def takes[Command: Callable[..., None]](*groups: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Give a command these flags, which reach it through its `**flags`."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        *own, _ = signature.parameters.values()
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
            for group in groups
            for name, flag in group.items()
        ]
        command.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
        return command

    return decorate


def as_settings(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given, as settings."""
    from dolq_engine.run.config import assignments, pairs
    from dolq_engine.run.settings import merge

    given = {name: value for name, value in flags.items() if value not in (None, [], ())}
    assigned = assignments(given.pop("set", ()))
    if conditions := given.pop("where", ()):
        given["where"] = {}
        for column, value in pairs(conditions, "--where"):
            given["where"].setdefault(column, []).append(value)
    return merge(assigned, given)
