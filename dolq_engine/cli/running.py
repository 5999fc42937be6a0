"""The commands that make or finish a run."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from dolq_engine.cli.options import (
    BUDGETS,
    DATA,
    FITTING,
    LLM,
    OUT,
    PLUGINS,
    RUNNING,
    SEARCH,
    Force,
    Json,
    Plot,
    RunFolder,
    as_settings,
    takes,
)

Files = Annotated[
    list[str] | None,
    Argument(
        metavar="DATA",
        help="CSV, TSV, xlsx or Parquet files; for fit, also a PEtab problem (.yaml).",
        show_default=False,
    ),
]
Equations = Annotated[
    list[str] | None,
    Option(
        metavar="TEXT",
        help=(
            'A rate ("dS/dt = -beta*S*I"), process ("A -> B; k*A"), definition ("V := A + B"), '
            'start ("A(0) = 10") or jump ("A += dose"). Repeatable.'
        ),
    ),
]
EquationFiles = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="One statement a line, or an SBML model (.xml). Repeatable."),
]


@takes(DATA, SEARCH, FITTING, LLM, BUDGETS, PLUGINS, RUNNING, OUT)
def run(
    context: Context,
    data: Files = None,
    equations: EquationFiles = None,
    json: Json = False,
    plot: Plot = None,
    force: Force = False,
    **flags: Any,
) -> None:
    """Find the equations behind the data.

    With no data, this reads ./dolq.toml, or else runs the glider example. Nothing leaves this
    machine unless you ask for an LLM. With --equations, it finds what your model lacks.
    """
    from dolq_engine.cli import session
    from dolq_engine.run.config import read_equations

    lines = [line for file in equations or () for line in read_equations(file)]
    given = as_settings(flags | {"data": data, "extend": lines, "json": json or None})
    session.start(given, _command(context), fitting=False, plot=plot, force=force)


@takes(DATA, FITTING, {"time_limit": BUDGETS["time_limit"]}, PLUGINS, RUNNING, OUT)
def fit(
    context: Context,
    data: Files = None,
    equation: Equations = None,
    equations: EquationFiles = None,
    json: Json = False,
    plot: Plot = None,
    force: Force = False,
    **flags: Any,
) -> None:
    """Fit the constants of your own equations.

    Any name that is no variable is a constant. A state that is no column is unmeasured.
    """
    from dolq_engine.cli import session
    from dolq_engine.run.config import read_equations

    lines = [*(equation or ()), *(s for file in equations or () for s in read_equations(file))]
    given = as_settings(flags | {"data": data, "equations": lines, "json": json or None})
    session.start(given, _command(context), fitting=True, plot=plot, force=force)


@takes(LLM, BUDGETS, PLUGINS, RUNNING)
def resume(folder: RunFolder, json: Json = False, **flags: Any) -> None:
    """Go on with a run that was stopped.

    No LLM reply is paid for twice. Plugin files and server addresses must be given again. A run
    that spent a budget goes on if you give it a larger one.
    """
    from dolq_engine.cli import session

    session.resume(folder, as_settings(flags), json)


@takes(PLUGINS, RUNNING, OUT)
def replay(folder: RunFolder, json: Json = False, **flags: Any) -> None:
    """Repeat a run from its folder, with no LLM server."""
    from dolq_engine.cli import session

    session.replay(folder, as_settings(flags), json)


def _command(context: Context) -> str:
    """The command as typed, less the `--out` and `--plot` that a repeat could not use."""
    words = iter(context.obj)
    kept = ["dolq-engine"]
    for word in words:
        if word in ("--out", "--plot"):
            next(words, None)
        elif not word.startswith(("--out=", "--plot=")):
            kept.append(word)
    return shlex.join(kept)
