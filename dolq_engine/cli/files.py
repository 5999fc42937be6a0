"""The files that a command is asked to write, besides the run folder."""

from pathlib import Path

from dolq_engine.errors import InputError


def require_new(force: bool, *paths: Path | None) -> None:
    for path in paths:
        if path and path.exists() and not force:
            raise InputError(f"{path} exists. Name another file, or add --force to replace it.")


def require_plot(plot: Path | None, force: bool) -> None:
    """Find out before the work, not after it, that the plot cannot be saved there."""
    if plot:
        from dolq_engine.results.files import plot_format

        plot_format(plot)
        require_new(force, plot)


def draw(folder: Path, plot: Path | None) -> None:
    """The data against the model of a stored run."""
    if plot:
        from dolq_engine.cli.output import say
        from dolq_engine.run.result import Result

        Result.load(folder).plot().save(plot)
        say(f"The plot is {plot}")
