"""The `compare` command."""

from json import dumps
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dolq_engine.cli.files import require_plot
from dolq_engine.cli.options import Force
from dolq_engine.errors import InputError


def compare(
    folders: Annotated[
        list[Path], Argument(metavar="DIR DIR...", help="Run folders.", show_default=False)
    ],
    plot: Annotated[
        Path | None,
        Option(metavar="FILE", help="SVG, PNG or PDF. Default: a new SVG in ./dolq-runs/."),
    ] = None,
    json: Annotated[bool, Option("--json", help="Print the table as JSON.")] = False,
    force: Force = False,
) -> None:
    """Rank runs on the same data, in one table and one plot."""
    from dolq_engine.cli.output import say, stdout
    from dolq_engine.cli.session import new_folder
    from dolq_engine.report import comparison
    from dolq_engine.results.comparison import conclusion, ranked
    from dolq_engine.results.files import write_atomically, writing
    from dolq_engine.results.stored import Stored

    distinct = {folder.resolve(): folder for folder in folders}.values()
    if len(distinct) < 2:
        raise InputError("There is only one run to compare. Name two folders or more.")
    plot = plot or new_folder("compare").with_suffix(".svg")
    require_plot(plot, force)
    standings = ranked({str(folder): Stored.load(folder) for folder in distinct})
    if json:
        runs = [comparison.record(standing) for standing in standings]
        print(dumps({"runs": runs, "summary": conclusion(standings)}, indent=1))
    else:
        comparison.show(standings, stdout())
        say(f"\n{conclusion(standings)}", "bold", stdout())
    figure = comparison.draw(standings, plot.suffix[1:].lower())
    with writing(plot):
        plot.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(plot, figure)
    say(f"The plot is {plot}")
