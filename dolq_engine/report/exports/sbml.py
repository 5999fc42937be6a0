"""SBML Level 3: a species with a rate rule for each state, an event for each change of input."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dolq_engine.errors import InputError
from dolq_engine.llm.text import plain
from dolq_engine.report import wording
from dolq_engine.report.formulas import in_full
from dolq_engine.report.model import Model
from dolq_engine.report.styles import Style

if TYPE_CHECKING:
    from dolq_engine.run.result import Result

try:
    import libsbml
except ImportError:
    raise InputError('SBML needs libSBML. Install it: pip install "dolq-engine[sbml]"') from None

# Simulators test every event at every step, and are unusable long before this many.
MOST_EVENTS = 10_000

_RESERVED = "time avogadro pi exponentiale true false inf infinity nan notanumber"


class Infix(Style):
    """The formula syntax of libSBML."""

    def number(self, text: str) -> str:
        return repr(float(text))

    def name(self, name: str, primes: int = 0) -> str:
        """Identifiers are ASCII. No variable starts with `_`, so those made here are free."""
        usable = name.isascii() and name.lower() not in _RESERVED.split()
        return name if usable else "_" + name.encode().hex()

    def call(self, function: str, arguments: Sequence[str]) -> str:
        if function == "sign":
            return f"piecewise(1, {arguments[0]} > 0, -1, {arguments[0]} < 0, 0)"
        return super().call("ln" if function == "log" else function, arguments)


INFIX = Infix()


def write(result: "Result", model: Model) -> str:
    """Simulators start their clock at 0, so `t` is their time plus the data's first."""
    labels = {v.name: plain(wording.label(v)) for v in wording.variables(result.data)}
    document = libsbml.SBMLDocument(3, 2)
    system = document.createModel()
    _set(system, Id="_model", Name=plain(result.data.name))
    _set(system.createCompartment(), Id="_space", Size=1.0, Constant=True)
    _set(system.createParameter(), Id="t", Name=labels["t"], Constant=False)
    _define(system.createAssignmentRule(), "t", f"time + {model.origin!r}")
    variables = ("t", *model.equations, *model.inputs.names)
    for state, text in model.equations.items():
        species = system.createSpecies()
        _set(species, Id=INFIX.name(state), Name=labels.get(state, state), Compartment="_space")
        _set(species, InitialAmount=model.start[state], HasOnlySubstanceUnits=True)
        _set(species, BoundaryCondition=False, Constant=False)
        _define(system.createRateRule(), INFIX.name(state), in_full(text, variables, INFIX))
    _add_inputs(system, model, labels)
    return str(libsbml.writeSBMLToString(document))


def _add_inputs(system: Any, model: Model, labels: dict[str, str]) -> None:
    """An interpolated input follows its slope, which the events set too."""
    inputs = model.inputs
    if len(inputs.times) > MOST_EVENTS:
        raise InputError(
            f"The inputs change {len(inputs.times):,} times, and SBML is written for at most "
            f"{MOST_EVENTS:,}. Export to python instead."
        )
    courses = {}
    for name, column in zip(inputs.names, inputs.values.T, strict=True):
        key = INFIX.name(name)
        courses[key] = (labels[name], column.tolist())
        if not inputs.hold:
            slopes = np.r_[np.diff(column) / np.diff(inputs.times), 0]
            courses[f"_slope_{key}"] = (f"slope of {labels[name]}", slopes.tolist())
            _define(system.createRateRule(), key, f"_slope_{key}")
    for key, (label, values) in courses.items():
        _set(system.createParameter(), Id=key, Name=label, Value=values[0], Constant=False)
    for row, time in enumerate(inputs.times[1:].tolist(), start=1):
        event = system.createEvent()
        _set(event, Id=f"_change{row}", UseValuesFromTriggerTime=True)
        moment = libsbml.parseL3Formula(f"time >= {time - model.origin!r}")
        _set(event.createTrigger(), Math=moment, Persistent=True, InitialValue=False)
        for key, (_, values) in courses.items():
            _define(event.createEventAssignment(), key, repr(values[row]))


def _define(element: Any, variable: str, formula: str) -> None:
    _set(element, Variable=variable, Math=libsbml.parseL3Formula(formula))


def _set(element: Any, **attributes: Any) -> None:
    for name, value in attributes.items():
        getattr(element, f"set{name}")(value)
