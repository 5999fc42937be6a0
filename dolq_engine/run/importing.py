"""Files in other tools' formats, turned into settings so that a run folder needs none of them."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dolq_engine.data.layout import Layout
from dolq_engine.errors import InputError
from dolq_engine.loading import LOADING
from dolq_engine.model.statements import lines
from dolq_engine.run.config import is_sbml
from dolq_engine.run.settings import Settings, merge

SETTLED_BY_PETAB = (
    *Layout.model_fields,
    *("equations", "test", "noise", "constants", "knowledge", "optimizer", "evaluator", "preset"),
)


def with_imports(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Normalised settings, with the statements of an SBML file in place of its name.

    Its guesses come apart from those, as a layer to go below all that the user sets.
    """
    found, below = dict(values), dict[str, Any]()
    for key in ("equations", "extend"):
        given = values.get(key)
        if isinstance(given, list) and (files := [x for x in given if is_sbml(x)]):
            if len(files) > 1:
                raise InputError(f"{files[0]} and {files[1]} are both SBML models. Name one.")
            with LOADING:
                from dolq_engine.sbml.importing import imported

            own = lines([x for x in given if x not in files])
            statements, guesses = imported(Path(files[0]), own)
            if isinstance(known := found.get("knowledge"), BaseModel):
                found["knowledge"] = known.model_dump()
            found[key] = [*statements, *own]
            below = merge({"knowledge": {"guesses": guesses}}, below)
    return found, below


def is_petab(source: object) -> bool:
    return isinstance(source, str | PathLike) and Path(source).suffix.lower() in (".yaml", ".yml")


def with_problem(
    settings: Settings, sources: Sequence[object], fitting: bool, test: Sequence[object] = ()
) -> Settings:
    """With the PEtab problem, if that is what the `sources` of data are."""
    if settings.problem:
        raise InputError("The setting problem is made by reading. Name the PEtab file as the data.")
    if (path := next(filter(is_petab, sources), None)) is None:
        return settings
    if not fitting or len(sources) > 1:
        raise InputError(f"{path} is a PEtab problem. Give it to fit, with no other data.")
    given, default = dict(settings, test=test or settings.test), Settings()
    for name in SETTLED_BY_PETAB:
        if given[name] != getattr(default, name):
            raise InputError(f"A PEtab problem takes no {name}. Its own files say what is fitted.")
    with LOADING:
        from dolq_engine.petab.reading import read_problem

    problem = read_problem(Path(str(path)))
    equations = tuple(problem.statements())
    return settings.model_copy(update={"problem": problem, "equations": equations})
