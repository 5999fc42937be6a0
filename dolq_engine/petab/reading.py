"""From PEtab's tables to a `Problem`. Whatever is wrong or unsupported is refused by name."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from dolq_engine.errors import InputError, ParseError, unknown
from dolq_engine.model.functions import FUNCTIONS, TIME
from dolq_engine.model.language import parse_expression
from dolq_engine.petab.files import Files, Row, read_files
from dolq_engine.petab.problem import Measurement, Observable, Parameter, Prior, Problem, base
from dolq_engine.sbml.formulas import number
from dolq_engine.sbml.importing import NAME, renamed
from dolq_engine.sbml.network import read_network, safe_name

SCALES = ("lin", "log", "log10")
PRIORS = (
    *("uniform", "normal", "laplace", "logNormal", "logLaplace"),
    *("parameterScaleUniform", "parameterScaleNormal", "parameterScaleLaplace"),
)


def read_problem(path: Path) -> Problem:
    try:
        return _Reader(read_files(path)).problem(path.stem)
    except InputError as error:
        raise InputError(f"Cannot import {path}: {str(error).rstrip('.')}.") from None


class _Reader:
    def __init__(self, files: Files) -> None:
        self.files, self.network = files, read_network(files.model)
        self.names = dict(self.network.names)
        self.parameters = _by_name(files.parameters, "parameterId")
        self.observables = _by_name(files.observables, "observableId")
        self.conditions = _by_name(files.conditions, "conditionId")
        for name in sorted(self.observables.keys() & {*self.names, *self.parameters}):
            raise InputError(f"the observable {name} has the name of a part of the model")
        self.columns = {key for row in files.conditions for key in row}
        self.columns -= {"conditionId", "conditionName"}
        formulas = (row.get(key, "") for row in files.observables for key in _FORMULAS)
        mentioned = {name for formula in formulas for name in NAME.findall(str(formula))}
        for name in sorted(self.columns - mentioned - self.names.keys()):
            raise InputError(f"the conditions set {name}, which the model does not have")
        self.slots = sorted(filter(_SLOT.fullmatch, mentioned - self.parameters.keys()))
        for name in (*self.parameters, *self.observables, *sorted(self.columns), *self.slots):
            taken = {*self.names.values(), *self.network.initial}
            self.names.setdefault(name, safe_name(name, taken))
        for name in sorted({*self.parameters, *self.columns}):
            if self.names[name] in self.network.rules:
                raise InputError(f"the tables set {name}, but a rule of the model defines it")
            if name in self.parameters and name in self.columns:
                raise InputError(f"both the parameters and the conditions set {name}")

    def problem(self, title: str) -> Problem:
        initial, estimated = dict(self.network.initial), []
        for name, row in self.parameters.items():
            if self.names[name] in self.network.states:
                raise InputError(f"the parameter {name} is a state of the model")
            if _number(row, "estimate", name):
                estimated.append(self._parameter(name, row))
                initial.pop(self.names[name], None)
            else:
                initial[self.names[name]] = number(_number(row, "nominalValue", name))
        measurements = tuple(map(self._measurement, self.files.measurements))
        if not measurements:
            raise InputError("it has no measurements")
        seen = {m.observable for m in measurements}
        used = {name for m in measurements for name in (m.condition, m.before)}
        return Problem(
            name=title,
            dynamics=self.network.dynamics,
            rules=self.network.rules,
            initial=initial,
            conditions={x: self._condition(x) for x in self.conditions if x in used},
            parameters=tuple(estimated),
            observables={
                self.names[x]: self._observable(x)
                for x in self.observables
                if self.names[x] in seen
            },
            measurements=measurements,
        )

    def _parameter(self, name: str, row: Row) -> Parameter:
        scale = _choice(row, "parameterScale", name, SCALES)
        low, high = (_number(row, key, name) for key in ("lowerBound", "upperBound"))
        prior = _prior(row, "objective", name, scale)
        if prior and prior.shape == "uniform":
            ends = [x if prior.scale == "lin" else _exp(x * base(scale)) for x in prior.numbers]
            low, high, prior = max(low, ends[0]), min(high, ends[1]), None
        if not low < high or (scale != "lin" and low <= 0):
            raise InputError(f"{name} cannot lie from {low:g} to {high:g} on the scale {scale}")
        return Parameter(
            name=self.names[name],
            log=scale != "lin",
            low=low,
            high=high,
            nominal=_number(row, "nominalValue", name) if "nominalValue" in row else None,
            prior=prior,
            starts=_prior(row, "initialization", name, scale),
        )

    def _condition(self, name: str) -> dict[str, str]:
        cells = {key: x for key, x in self.conditions[name].items() if key in self.columns}
        return {
            self.names[key]: self._value(x, f"the condition {name}") for key, x in cells.items()
        }

    def _observable(self, name: str) -> Observable:
        row = self.observables[name]
        formula, noise = (self._formula(row, key, name) for key in _FORMULAS)
        return Observable(
            column=name,
            formula=formula,
            noise=noise,
            scale=_choice(row, "observableTransformation", name, SCALES),
            shape=_choice(row, "noiseDistribution", name, ("normal", "laplace")),
        )

    def _formula(self, row: Row, key: str, name: str) -> str:
        text, known = " ".join(str(_cell(row, key, name)).split()), {"time": TIME} | self.names
        if TIME not in known:
            known[TIME] = TIME
        try:
            if "#" in text or ";" in text:
                raise ParseError(f"Cannot read {text[:80]!r}: it is not a formula")
            parse_expression(formula := renamed(text, known), (TIME,))
            for word in set(NAME.findall(text)) - {*known, *FUNCTIONS, "pow", "pi", "Abs"}:
                raise ParseError(f"it uses {word}, which neither the model nor a table defines")
        except ParseError as error:
            raise InputError(f"the {key} of {name} is not supported: {error}") from None
        return formula

    def _measurement(self, row: Row) -> Measurement:
        name = _choice(row, "observableId", "a measurement", self.observables, required=True)
        what = f"a measurement of {name}"
        condition = _choice(row, "simulationConditionId", what, self.conditions, required=True)
        before = _choice(row, "preequilibrationConditionId", what, ("", *self.conditions))
        steady = str(row.get("time")).strip().lower() == "inf"
        time, value = (
            None if steady else _number(row, "time", what),
            _number(row, "measurement", what),
        )
        if time is not None and time < 0:
            raise InputError(f"{what} is at the time {time:g}, before the start")
        if value <= 0 and self.observables[name].get("observableTransformation", "lin") != "lin":
            raise InputError(f"{what} is {value:g}, which has no logarithm")
        return Measurement(
            observable=self.names[name],
            condition=condition,
            before=before,
            time=time,
            value=value,
            overrides=dict(self._filled(row, "observable", name)),
            noise=dict(self._filled(row, "noise", name)),
        )

    def _filled(self, row: Row, kind: str, name: str) -> Iterator[tuple[str, str]]:
        cell = str(row.get(f"{kind}Parameters", ""))
        given = {f"{kind}Parameter{k}_{name}": x for k, x in enumerate(cell.split(";"), 1) if cell}
        wanted = {
            x for x in self.slots if re.fullmatch(rf"{kind}Parameter\d+_{re.escape(name)}", x)
        }
        for slot in sorted(wanted - given.keys()):
            raise InputError(f"a measurement of {name} has no value for {slot}")
        if len(given) > len(wanted) and wanted:
            raise InputError(f"a measurement of {name} has too many {kind}Parameters: {cell}")
        for slot in sorted(wanted):
            yield self.names[slot], self._value(given[slot], f"a measurement of {name}")

    def _value(self, cell: object, what: str) -> str:
        """A number, or the name of a parameter."""
        text = str(cell).strip()
        if text in self.parameters or self.names.get(text) in self.network.parameters:
            return self.names[text]
        try:
            return number(float(text))
        except ValueError:
            raise InputError(f"{what} has {text!r:.60}, which is no number or parameter") from None


_FORMULAS = ("observableFormula", "noiseFormula")
_SLOT = re.compile(r"(observable|noise)Parameter\d+_\w+")


def _by_name(rows: list[Row], key: str) -> dict[str, Row]:
    names = [str(_cell(row, key, "a row")) for row in rows]
    for name in (name for name, count in Counter(names).items() if count > 1):
        raise InputError(f"the {key} {name} stands in two rows")
    return dict(zip(names, rows, strict=True))


def _cell(row: Row, key: str, owner: str) -> Any:
    if key not in row:
        raise InputError(f"{owner} has no {key}")
    return row[key]


def _number(row: Row, key: str, owner: str) -> float:
    cell = _cell(row, key, owner)
    try:
        return float(number(float(cell)))
    except ValueError:
        raise InputError(f"the {key} of {owner} is {cell!r:.60}, not a finite number") from None


def _choice(
    row: Row, key: str, owner: str, choices: Collection[str], required: bool = False
) -> Any:
    """A blank cell stands for the first choice."""
    value = str(_cell(row, key, owner) if required else row.get(key, next(iter(choices)))).strip()
    if value not in choices:
        raise unknown(f"{key} of {owner}:", value, filter(None, choices))
    return value


def _prior(row: Row, use: str, name: str, scale: Any) -> Prior | None:
    key = f"{use}PriorParameters"
    row = {f"{use}PriorType": "parameterScaleUniform"} | row
    kind = _choice(row, f"{use}PriorType", name, PRIORS)
    if key not in row and kind == "parameterScaleUniform":
        return None
    shape: Any = kind.removeprefix("parameterScale").removeprefix("log").lower()
    numbers = [_number({key: x}, key, name) for x in str(_cell(row, key, name)).split(";")]
    if len(numbers) != 2 or numbers[1] <= (numbers[0] if shape == "uniform" else 0):
        raise InputError(f"the {key} of {name}, {row[key]}, do not describe a {kind} prior")
    of_value = kind.startswith("log")
    scale = "log" if of_value else scale if kind.startswith("parameterScale") else "lin"
    return Prior(shape=shape, scale=scale, numbers=(numbers[0], numbers[1]), of_value=of_value)


def _exp(x: float) -> float:
    return math.exp(min(x, 700))
