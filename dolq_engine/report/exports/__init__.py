"""The model in other tools' languages."""

from importlib import import_module
from typing import TYPE_CHECKING

from dolq_engine.errors import InputError, unknown

if TYPE_CHECKING:
    from dolq_engine.run.result import Result

FORMATS = ("python", "latex", "sbml")


def export(result: "Result", format: str, experiment: str | None = None) -> str:
    """The equations, start and inputs of an experiment, by default the first."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    model = result.model(experiment)
    # Names are written as code, and a run folder may have been edited.
    for name in (*model.equations, *model.inputs.names, *result.answer.derivatives.values()):
        if not name.isidentifier():
            raise InputError(f"The result is damaged: {name!r:.60} is no name of a variable.")
    return str(import_module(f"{__name__}.{format}").write(result, model))
