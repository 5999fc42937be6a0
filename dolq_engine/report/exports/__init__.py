"""The model in other tools' languages."""

from importlib import import_module

from dolq_engine.errors import InputError, unknown
from dolq_engine.results.stored import Stored

FORMATS = ("python", "latex", "sbml", "csv")


def export(result: Stored, format: str, experiment: str | None = None) -> str:
    """The model, start and inputs of an experiment, by default the first."""
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    answer, data = result.answer, result.data
    # Names are written as code, and a run folder may have been edited.
    variables = (*answer.equations, *data.input_names, *data.dose_names)
    for name in (*variables, *answer.derivatives.values(), *answer.constants):
        if not name.isidentifier():
            raise InputError(f"The result is damaged: {name!r:.60} is no name of a variable.")
    return str(import_module(f"{__name__}.{format}").write(result, result.scenario(experiment)))
