"""A script that needs only NumPy and SciPy."""

import keyword
import re
from collections.abc import Iterable, Mapping
from pprint import pformat

import numpy as np

from dolq_engine.arrays import Array, Indices
from dolq_engine.model.functions import TIME
from dolq_engine.report import wording
from dolq_engine.report.exports.code import Code, require_no_delayed_state
from dolq_engine.report.styles import Style
from dolq_engine.report.templating import source
from dolq_engine.report.traces import spread
from dolq_engine.results.scenario import Scenario
from dolq_engine.results.stored import Stored

# The script's default times are those of the measurements, thinned to this many.
MOST_TIMES = 2000
# Far below any accuracy that matters, in proportion to each state's size.
ABSOLUTE_TOLERANCE = 1e-13


class Python(Style):
    power = "**"

    def name(self, name: str, primes: int) -> str:
        """No variable's name holds two underscores, so those made here are free."""
        return f"{name}__" if keyword.iskeyword(name) or name == "CONSTANTS" else name


def write(result: Stored, scenario: Scenario) -> str:
    model, course, experiment = scenario.model, scenario.course, scenario.experiment
    require_no_delayed_state(model, "python")
    code = Code(model, Python())
    now = (TIME, *model.states, *course.inputs)
    driven, dosed = (*now, *code.delayed), (*now, *course.doses)
    observables = {name: code.formula(model.definitions[name]) for name in scenario.observables}
    jumps = (f"({x.state!r}, {list(x.doses)}, {code.formula(x.amount)})," for x in model.jumps)
    lags = (f"({x.source!r}, {code.formula(x.lag)})," for x in model.delays)
    starts = (f"({state!r}, {code.formula(x)})," for state, x in code.starts.items())
    functions = {
        "rates": _function(code, driven, (f"{code.rate(x)},  # {x}'" for x in model.states)),
        "observables": _function(code, driven, (f"{x},  # {n}" for n, x in observables.items())),
        "starts": _function(code, dosed, starts),
        "jumps": _function(code, dosed, jumps),
        "delays": _function(code, (), lags),
    }
    # No variable has a function's name, so these hide none.
    calls = set(re.findall(r"(\w+)\(", " ".join(functions.values()))) - {"abs", "min", "max"}
    interpolations = {name: scenario.timing.inputs.get(name, "held") for name in course.inputs}
    rows = spread(len(experiment.times), MOST_TIMES)
    return source("script.py.txt").substitute(
        functions,
        verdict=result.answer.verdict,
        imports=f"from numpy import {', '.join(sorted(calls))}\n" if calls else "",
        columns=_table(wording.labels(result.data)),
        constants=_table(code.constants),
        origin=repr(scenario.origin),
        start=_table(scenario.start),
        observed=list(observables),
        floors=", ".join(f"{floor:.1g}" for floor in _floors(result, scenario)),
        interpolations=_table(interpolations),
        inputs=_listed(_turning_rows(scenario, "smooth" in interpolations.values())),
        dose_names=list(course.doses),
        doses=_listed(np.column_stack([course.dose_times, *course.doses.values()])),
        times=_listed(_times(experiment.times[rows], scenario.doses_before[rows])),
    )


def _function(code: Code, arguments: Iterable[str], items: Iterable[str]) -> str:
    """A function that returns the `items`, from its arguments on."""
    body = "".join(f"        {item}\n" for item in items)
    words = set(re.findall(r"\w+", body))
    used = (name for name in code.constants if code.name(name) in words)
    lines = [f"    {code.name(name)} = CONSTANTS[{name!r}]" for name in used]
    lines.append(f"    return [\n{body}    ]" if body else "    return []")
    return "\n".join([f"({', '.join(map(code.name, arguments))}):", *lines])


def _floors(result: Stored, scenario: Scenario) -> list[float]:
    """An unmeasured state that starts at zero is taken to be as small as the smallest other."""
    columns = result.data.columns()
    sizes = [
        float(np.nanmax(np.abs(np.append(columns.get(state, []), start))))
        for state, start in scenario.start.items()
    ]
    measured = (np.nanmax(np.abs(columns[name])) for name in result.answer.r2 if name in columns)
    smallest = min(filter(None, [*sizes, *measured]), default=1)
    return [ABSOLUTE_TOLERANCE * (size or smallest) for size in sizes]


def _turning_rows(scenario: Scenario, every: bool) -> Array:
    """The rows on either side of each change of an input. A spline needs `every` row."""
    table = np.column_stack([scenario.experiment.times, scenario.experiment.inputs])
    changed = np.diff(table[:, 1:], axis=0).any(axis=1) | every
    joined = any(course != "held" for course in scenario.timing.inputs.values())
    return np.asarray(table[np.append(True, changed) | np.append(changed & joined, False)])


def _times(times: Array, doses_before: Indices) -> Array:
    """The script takes each repeat of a time to follow one more dose, so replicates go."""
    new = (np.diff(times, prepend=-np.inf) > 0) | (np.diff(doses_before, prepend=0) > 0)
    return np.asarray(times[new])


def _table(values: Mapping[str, object]) -> str:
    return pformat(dict(values), width=90, sort_dicts=False)


def _listed(values: Array) -> str:
    return pformat(values.tolist(), width=96, compact=True).replace("nan", "None")
