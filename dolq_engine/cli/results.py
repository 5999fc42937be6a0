"""The commands that use a stored result."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from dolq_engine.cli.files import draw, require_new, require_plot
from dolq_engine.cli.options import Force, Json, Plot, RunFolder

if TYPE_CHECKING:
    from dolq_engine.run.result import Result

MOST_POINTS = 10_000_000

Experiment = Annotated[
    str | None, Option(metavar="NAME", help="Whose start and inputs. Default: the first.")
]
Out = Annotated[Path | None, Option(metavar="FILE", help="Write here in place of stdout.")]


def _values(help: str) -> Any:
    return Option(metavar="NAME=VALUE", help=f"{help} Repeatable.")


def show(folder: RunFolder, json: Json = False, plot: Plot = None, force: Force = False) -> None:
    """Show a run's result, or its best equations so far."""
    from dolq_engine.cli import stored
    from dolq_engine.results.folder import Folder

    require_plot(plot, force)
    stored.show(Folder(folder), json)
    draw(folder, plot)


def simulate(
    folder: RunFolder,
    start: Annotated[list[str] | None, _values("A state at the first time.")] = None,
    input: Annotated[
        list[str] | None, _values("An input, held constant, or the size of a dose.")
    ] = None,
    inputs: Annotated[
        Path | None, Option(metavar="FILE", help="A table of times and the inputs at each.")
    ] = None,
    until: Annotated[float | None, Option(metavar="T", help="The last time.")] = None,
    points: Annotated[
        int | None, Option(metavar="N", min=2, max=MOST_POINTS, help="Evenly spaced rows.")
    ] = None,
    experiment: Experiment = None,
    out: Out = None,
    plot: Plot = None,
    force: Force = False,
) -> None:
    """Simulate the equations from a new start or input, as CSV."""
    from dolq_engine.cli.output import say
    from dolq_engine.cli.scenario import numbers, schedule
    from dolq_engine.run.result import Result

    require_new(force, out)
    require_plot(plot, force)
    result = Result.load(folder)
    held = numbers(input or (), "--input")
    times, varying = schedule(result, experiment, inputs, until, points)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        frame = result.simulate(numbers(start or (), "--start"), times, varying | held, experiment)
    for warning in caught:
        say(f"Warning: {warning.message}", "yellow")
    _deliver_table(result, frame, out, plot)


def forecast(
    folder: RunFolder,
    until: Annotated[
        float | None, Option(metavar="T", help="The last time. Default: a quarter as long again.")
    ] = None,
    points: Annotated[int, Option(metavar="N", min=2, max=1000, help="Evenly spaced rows.")] = 51,
    input: Annotated[list[str] | None, _values("An input, held constant.")] = None,
    experiment: Experiment = None,
    out: Out = None,
    plot: Plot = None,
    force: Force = False,
) -> None:
    """Go on from the last measurement, with 95% bands, as CSV."""
    from dolq_engine.cli.scenario import ahead, numbers
    from dolq_engine.run.result import Result

    require_new(force, out)
    require_plot(plot, force)
    result = Result.load(folder)
    times = ahead(result, experiment, until, points)
    frame = result.forecast(times, numbers(input or (), "--input"), experiment)
    _deliver_table(result, frame, out, plot)


def _deliver_table(result: Result, frame: Any, out: Path | None, plot: Path | None) -> None:
    if plot:
        result.plot(frame).save(plot)
    _deliver(frame.to_csv(index=False, lineterminator="\n"), out)


def export(
    folder: RunFolder,
    to: Annotated[str, Option(metavar="FORMAT", help="python, latex, sbml or csv.")],
    experiment: Experiment = None,
    out: Out = None,
    force: Force = False,
) -> None:
    """Write the model as a SciPy script, LaTeX or SBML, or its constants as CSV."""
    from dolq_engine.report import exports
    from dolq_engine.run.result import Result

    require_new(force, out)
    _deliver(exports.export(Result.load(folder), to, experiment), out)


def _deliver(text: str, out: Path | None) -> None:
    from dolq_engine.results.files import write_atomically

    if out:
        write_atomically(out, text)
    else:
        print(text.rstrip("\n"))
