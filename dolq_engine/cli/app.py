"""The commands, gathered."""

from typing import Annotated

import typer

from dolq_engine.cli import plugins, results, running
from dolq_engine.cli.bench import bench
from dolq_engine.cli.compare import compare

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)
for command in (
    running.run,
    running.fit,
    results.show,
    compare,
    results.simulate,
    results.forecast,
    results.export,
    running.resume,
    running.replay,
    bench,
):
    app.command()(command)
app.add_typer(plugins.app, name="plugins")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("dolq-engine", version("dolq-engine"))
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Find the differential equations behind measured time series, and how far to trust them.

    Start with `dolq-engine run`, then `dolq-engine run your-data.csv`.
    """
