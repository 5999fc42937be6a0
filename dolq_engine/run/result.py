"""What a run returns."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
from numpy.typing import ArrayLike

from dolq_engine.data.dataset import Dataset
from dolq_engine.data.layout import Layout
from dolq_engine.errors import DolqError, InputError
from dolq_engine.plugin.registry import Registry
from dolq_engine.plugin.roles.integrator import Integrator
from dolq_engine.report import wording
from dolq_engine.report.formulas import Formula
from dolq_engine.report.model import Model, numbers, require_known
from dolq_engine.report.notation import Notation
from dolq_engine.report.styles import LATEX
from dolq_engine.results.answer import Answer, Verdict
from dolq_engine.results.folder import FORMAT, REPORT, RESULT, Folder, Manifest
from dolq_engine.results.info import LLMUse, RunInfo
from dolq_engine.run.settings import configure

if TYPE_CHECKING:
    from pandas import DataFrame

    from dolq_engine.report.charts import Figure

__all__ = ["LLMUse", "Result", "RunInfo"]


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The equations found for `data`. `answer` has everything that is known about them.

    `simulate` and `predict` take a variable by its name in the equations or by its column. An
    `experiment` is chosen by name, and is by default the first.
    """

    answer: Answer
    data: Dataset
    run: RunInfo

    @property
    def equations(self) -> dict[str, sympy.Expr]:
        """The rate of each state, in SymPy."""
        return self._in_sympy(self.answer.equations)

    @property
    def rivals(self) -> list[dict[str, sympy.Expr]]:
        """The other systems that fit about as well, best first."""
        return [self._in_sympy(rival.equations) for rival in self.answer.rivals]

    @property
    def verdict(self) -> Verdict:
        return self.answer.verdict

    @property
    def r2(self) -> dict[str, float | None]:
        """R² of the simulation against each measured state."""
        return self.answer.r2

    @property
    def names(self) -> dict[str, str]:
        """Each column's name in the equations."""
        return {v.column or v.name: v.name for v in wording.variables(self.data)}

    def simulate(
        self,
        start: Mapping[str, float] | None = None,
        times: ArrayLike | None = None,
        inputs: Mapping[str, ArrayLike] | None = None,
        experiment: str | None = None,
    ) -> "DataFrame":
        """A table of time, states and inputs. Whatever is left out is as in the experiment.

        `start` is the state at the first of `times`. An input is a number, or one for each time.
        """
        from pandas import DataFrame

        given = self._renamed(inputs)
        model = self.model(experiment).varied(self._renamed(start), times, given)
        if idle := [name for name in given if name not in model.used]:
            message = f"The equations do not use {', '.join(idle)}, so it has no effect."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        states = model.simulate(self.integrator, model.times)
        if (failed := np.isnan(states).any(axis=1)).any():
            message = f"The simulation fails before t = {model.times[failed][0]:g}."
            warnings.warn(f"{message} Later rows are empty.", RuntimeWarning, stacklevel=2)
        columns = dict(zip(model.equations, states.T, strict=True))
        return DataFrame({"t": model.times, **columns, **model.inputs.at(model.times)})

    def predict(
        self, points: "Mapping[str, ArrayLike] | DataFrame", experiment: str | None = None
    ) -> "DataFrame":
        """The rate of each state, at values of the variables that the equations use."""
        from pandas import DataFrame

        model, given = self.model(experiment), self._renamed(points)
        candidate, used = model.candidate, model.used
        if missing := [name for name in used if name not in given]:
            raise InputError(f"The equations use {', '.join(missing)}. Give a value for each.")
        rows = max((np.size(values) for values in given.values()), default=1)
        with np.errstate(all="ignore"):
            rates = candidate.rates({name: numbers(name, given[name], rows) for name in used})
        index = points.index if isinstance(points, DataFrame) else range(rows)
        return DataFrame(dict(zip(candidate.states, rates, strict=True)), index=index)

    def score(
        self, data: Any, experiment: str | None = None, **layout: Any
    ) -> dict[str, float | None]:
        """R² of each state on other data, of which only the starting states are fitted.

        `data` is a path, a DataFrame or `(times, states)`. It is read as the run's data were, but
        for the settings given as keywords.
        """
        from dolq_engine.data.reading import read_like
        from dolq_engine.fitting.prediction import predict

        own = {key: value for key, value in self.run.settings.items() if key in Layout.model_fields}
        other = read_like([data], configure(own, layout), self.data)
        model, derivatives = self.model(experiment), self.answer.derivatives
        return predict(model.candidate, other, self.integrator, model.start, derivatives)

    def plot(
        self, simulation: "DataFrame | None" = None, experiment: str | None = None
    ) -> "Figure":
        """The data of all experiments, or one, against the model; or a table from `simulate`."""
        from dolq_engine.report.plots import Plots
        from dolq_engine.report.traces import traces

        if simulation is not None:
            return Plots(self).simulation({name: np.array(x) for name, x in simulation.items()})
        chosen = [] if experiment is None else [self._number(experiment)]
        return Plots(self, traces(self, chosen)).figure()

    def to_json(self) -> str:
        """The text of `result.json`."""
        run = self.run.model_dump(mode="json")
        answer = self.answer.model_dump(mode="json")
        body = {"format": FORMAT, **answer, "names": self.names, "llm": run.pop("llm"), "run": run}
        return json.dumps(body, indent=1, allow_nan=False)

    @staticmethod
    def from_json(text: str, data: Dataset) -> "Result":
        body = json.loads(text)
        run = RunInfo.model_validate({**body["run"], "llm": body["llm"]})
        return Result(Answer.model_validate(body), data, run)

    def save(self, path: str | Path) -> None:
        """Write a run folder, which must be new or empty."""
        from dolq_engine.report.page import render

        folder = Folder(path)
        folder.create(Manifest.model_validate(self.run, from_attributes=True), self.data)
        with folder.locked():
            folder.write({RESULT: self.to_json()})
            folder.write({REPORT: render(self)})

    @staticmethod
    def load(path: str | Path) -> "Result":
        """Read a run folder. Nothing in it is run."""
        folder = Folder(path)
        if parts := folder.parts():
            raise InputError(f"{path} holds {len(parts)} runs. Name one, such as {parts[0].path}.")
        if not folder.has(RESULT):
            raise InputError(f"{path} has no result yet. Go on with: dolq-engine resume {path}")
        data = folder.data()
        return folder.read(RESULT, lambda text: Result.from_json(text, data))

    def model(self, experiment: str | None = None) -> Model:
        """The equations, start and inputs of an experiment."""
        number = 0 if experiment is None else self._number(experiment)
        return Model.of(self.answer, self.data, number)

    @cached_property
    def notation(self) -> Notation:
        return Notation(self.data, self.answer)

    @cached_property
    def integrator(self) -> Integrator:
        """The run's own if it is installed. Plugin files that the run names are never loaded."""
        settings, default = self.run.settings, Registry().defaults.integrator
        name = settings.get("integrator", default)
        try:
            options = settings.get("options", {}).get(name, {})
            return Registry(prefer=settings.get("prefer", ())).create(Integrator, name, options)
        except DolqError:
            return Registry().create(Integrator, default, {})

    def __repr__(self) -> str:
        return "\n".join([*self.notation.lines(self.answer.equations), f"({self.verdict})"])

    def _repr_latex_(self) -> str:
        lines = self.notation.lines(self.answer.equations, LATEX)
        rows = r" \\ ".join([*lines, rf"&\text{{({self.verdict})}}"])
        return rf"$$\begin{{aligned}} {rows} \end{{aligned}}$$"

    def _number(self, experiment: str) -> int:
        names = [fit.name for fit in self.answer.experiments]
        require_known("experiment", [str(experiment)], names)
        return names.index(str(experiment))

    def _in_sympy(self, equations: Mapping[str, str]) -> dict[str, sympy.Expr]:
        variables = frozenset((*self.data.variables, *equations))
        return {x: Formula.read(rate, variables).as_sympy() for x, rate in equations.items()}

    def _renamed(self, values: "Mapping[str, Any] | DataFrame | None") -> dict[str, Any]:
        if values is None:
            return {}
        if not hasattr(values, "items"):
            raise InputError(f"Bad value {values!r:.60}: give values by name, as in {{'x': 1.0}}.")
        names = self.names | {name: name for name in self.names.values()}
        names |= {f"{state}'": rate for rate, state in self.answer.derivatives.items()}
        return {names.get(name, name): value for name, value in values.items()}
