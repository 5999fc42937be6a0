"""The `dolq-engine` command."""

import gc
import os
import signal
import sys
from typing import Annotated

import typer

from dolq_engine.cli import plugins, results, running
from dolq_engine.cli.bench import bench
from dolq_engine.cli.streams import sturdy
from dolq_engine.errors import OUT_OF_MEMORY, DolqError, InputError
from dolq_engine.run import interrupts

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
    results.simulate,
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


def invoke(arguments: list[str]) -> int:
    """Run a command. The exit code is 0 with a result, 2 for bad input or usage, else 1."""
    try:
        with interrupts.handled():
            app(arguments, prog_name="dolq-engine", obj=arguments)
    except (DolqError, OSError, MemoryError) as error:
        from dolq_engine.cli.output import complain

        complain(OUT_OF_MEMORY if isinstance(error, MemoryError) else str(error))
        return 2 if isinstance(error, InputError) else 1
    except (SystemExit, KeyboardInterrupt) as exit:
        if isinstance(exit, KeyboardInterrupt) or exit.code == 128 + signal.SIGINT:
            print("Stopped.", file=sys.stderr)
            return 1
        return int(exit.code or 0)
    return 0


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting the others takes time
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C: keep the best so far
    sys.stdout, sys.stderr = sturdy(sys.stdout), sturdy(sys.stderr)
    code = invoke(sys.argv[1:])
    for number in (signal.SIGINT, signal.SIGTERM):  # only the exit is left to interrupt
        signal.signal(number, signal.SIG_IGN)
    gc.freeze()  # else the exit sweeps all that SymPy and SciPy made: a sixth of a small run
    sys.exit(code)
