"""A script that needs only NumPy and SciPy."""

import re
from pprint import pformat
from typing import TYPE_CHECKING

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.report import wording
from dolq_engine.report.formulas import in_full
from dolq_engine.report.model import Model
from dolq_engine.report.styles import Style
from dolq_engine.report.templating import source
from dolq_engine.report.traces import spread

if TYPE_CHECKING:
    from dolq_engine.run.result import Result

# The script's default times are those of the measurements, thinned to this many.
MOST_TIMES = 2000
# Far below any accuracy that matters, in proportion to each state's size.
ABSOLUTE_TOLERANCE = 1e-13


class Python(Style):
    def power(self, base: str, exponent: str, tight: bool) -> str:
        return f"{base}**{self._held(exponent, tight)}"


def write(result: "Result", model: Model) -> str:
    variables = ("t", *model.equations, *model.inputs.names)
    rates = {state: in_full(text, variables, Python()) for state, text in model.equations.items()}
    # No variable has a function's name, so these hide none.
    functions = set(re.findall(r"(\w+)\(", " ".join(rates.values()))) - {"abs", "min", "max"}
    sizes = {name: np.nanmax(np.abs(x)) for name, x in result.data.columns().items()}
    floors = [ABSOLUTE_TOLERANCE * (sizes.get(x) or abs(x0) or 1) for x, x0 in model.start.items()]
    labels = {v.name: wording.label(v) for v in wording.variables(result.data)}
    return source("script.py.txt").substitute(
        verdict=result.verdict,
        imports=f"from numpy import {', '.join(sorted(functions))}\n" if functions else "",
        columns=pformat(labels, width=90, sort_dicts=False),
        arguments=", ".join(variables),
        rates="\n".join(f"        {rate},  # {state}'" for state, rate in rates.items()),
        start=pformat(dict(model.start), sort_dicts=False),
        floors=", ".join(f"{floor:.1g}" for floor in floors),
        hold=model.inputs.hold,
        names=list(model.inputs.names),
        times=_listed(model.times[spread(len(model.times), MOST_TIMES)]),
        inputs=_listed(np.column_stack([model.inputs.times, model.inputs.values])),
    )


def _listed(values: Array) -> str:
    return pformat(values.tolist(), width=96, compact=True)
