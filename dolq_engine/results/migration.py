"""Format 1, read as format 2. Each file states its own format, and none is changed here.

Its data, journal and LLM record need nothing: format 2 only adds fields that have defaults.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import sympy

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Dataset
from dolq_engine.model.constants import Constant
from dolq_engine.model.functions import symbol
from dolq_engine.model.model import summed
from dolq_engine.model.reading import parse_system
from dolq_engine.model.shapes import Shape
from dolq_engine.model.statements import lines
from dolq_engine.model.terms import numeral

Json = dict[str, Any]


def manifest(body: Json) -> Json:
    """The body of `run.json`. A fit's equations were a table of rates."""
    if body["format"] != 1:
        return body
    return body | {"format": 2, "settings": _settings(body.get("settings", {}))}


def result(body: Json, data: Dataset) -> Json:
    """The body of `result.json`. It had equations with numbers, but no statements or constants."""
    if body["format"] != 1:
        return body
    fits = body["experiments"]
    systems = [body["equations"], *(fit["equations"] for fit in fits if fit.get("equations"))]
    estimates = [constant for term in body["terms"] for constant in term["constants"]]
    table = _Table(estimates, {*data.variables, *body["equations"]})
    rates: dict[str, list[sympy.Expr]] = {state: [] for state in body["equations"]}
    for (state, shape, _), values in _terms(systems, data.input_names).items():
        coefficient, *inner = map(table.entry, values.T)
        rates[state].append(coefficient * shape.expression(inner))
    for place, fit in enumerate((fit for fit in fits if fit.get("equations")), start=1):
        fit["constants"] = {name: x[place] for x, name in table.names.items() if np.ptp(x)}
    settings = _settings(body["run"].get("settings", {}))
    known = settings.get("knowledge", {}).get("constants", {})
    return body | {
        "format": 2,
        "model": [f"{state}' = {summed(terms)}" for state, terms in rates.items()],
        "constants": table.constants,
        "fixed": [name for name in table.constants if isinstance(known.get(name), int | float)],
        "log_likelihood": None,
        "timing": {"inputs": dict.fromkeys(() if data.hold_inputs else data.input_names, "linear")},
        "run": body["run"] | {"settings": settings},
    }


def _settings(settings: Json) -> Json:
    if "equations" not in settings:
        return settings
    return settings | {"equations": list(lines(settings["equations"]))}


def _terms(
    systems: Sequence[Mapping[str, str]], inputs: Collection[str]
) -> dict[tuple[str, Shape, int], Array]:
    """Each term's constants, with a row for each system. One that lacks the term has it times 0."""
    found: dict[tuple[str, Shape, int], Array] = {}
    for row, system in enumerate(systems):
        seen = Counter[tuple[str, Shape]]()
        for term in sorted(parse_system(system, inputs).terms, key=lambda t: len(t.shape.key)):
            seen[term.state, term.shape] += 1
            key = (term.state, term.shape, seen[term.state, term.shape])
            absent = np.tile([0.0, *term.inner], (len(systems), 1))
            found.setdefault(key, absent)[row] = [term.coefficient, *term.inner]
    return found


class _Table:
    """Names the numbers of the equations, as the user did where a term's report shows that."""

    def __init__(self, estimates: Sequence[Json], variables: Collection[str]) -> None:
        self.names: dict[tuple[float, ...], str] = {}
        self.constants: dict[str, Json] = {}
        self._estimates = {abs(estimate["value"]): estimate for estimate in estimates}
        self._free = {x["name"] for x in estimates if x["name"].isidentifier()} - {"coefficient"}
        taken = {*variables, *self._free}
        self._free = {name for name in self._free if name[0] != "_" and name not in variables}
        self._fresh = (name for number in count(1) if (name := f"k{number}") not in taken)

    def entry(self, values: Array) -> sympy.Expr:
        """What stands in a statement for a number that has these `values` in the systems."""
        estimate = self._estimates.get(abs(values[0]), {"name": "", "value": values[0]})
        named, interval = estimate["name"] in self._free, estimate.get("interval")
        if not (named or interval or np.ptp(values)):
            return numeral(values[0])
        value = estimate["value"] if named else abs(values[0])
        sign = -1 if value != values[0] else 1
        key = tuple((sign * values).tolist())
        if key not in self.names:
            is_new = named and estimate["name"] not in self.constants
            self.names[key] = estimate["name"] if is_new else next(self._fresh)
            own = Constant(estimate["value"], interval=interval)
            own = own if own.value == value else own.times(-1)
            self.constants[self.names[key]] = {"value": float(value), "interval": own.interval}
        return sign * symbol(self.names[key])
