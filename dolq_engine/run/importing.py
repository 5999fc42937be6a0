"""Files in other tools' formats, turned into settings so that a run folder needs none of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dolq_engine.errors import InputError
from dolq_engine.loading import LOADING
from dolq_engine.model.statements import lines
from dolq_engine.run.config import is_sbml
from dolq_engine.run.settings import merge


def with_imports(values: Mapping[str, Any]) -> dict[str, Any]:
    """Normalised settings, with the statements of an SBML file in place of its name."""
    found = dict(values)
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
            found = merge({"knowledge": {"guesses": guesses}}, found, {key: [*statements, *own]})
    return found
