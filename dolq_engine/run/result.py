"""What a run returns."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy
from numpy.typing import ArrayLike

from dolq_engine.data.layout import Layout
from dolq_engine.errors import InputError
from dolq_engine.loading import LOADING
from dolq_engine.plugin.registry import Registry
from dolq_engine.report.formulas import Formula
from dolq_engine.report.notation import Notation
from dolq_engine.report.styles import LATEX, TEXT, Style
from dolq_engine.results.answer import Value, Verdict
from dolq_engine.results.folder import REPORT, RESULT, Folder, Manifest
from dolq_engine.results.info import LLMUse, RunInfo
from dolq_engine.results.scenario import numbers, require_known
from dolq_engine.results.stored import Stored
from dolq_engine.run.settings import configure

if TYPE_CHECKING:
    from pandas import DataFrame

    from dolq_engine.report.figures import Figure

__all__ = ["LLMUse", "Result", "RunInfo"]


class Result(Stored):
    """The model found for `data`, or fitted to them. `answer` has everything that is known of it.

    `simulate` and `predict` take a variable by its name in the equations or by its column. An
    `experiment` is chosen by name, and is by default the first.
    """

    @property
    def model(self) -> list[str]:
        """The statements, which `fit` takes."""
        return list(self.answer.model)

    @property
    def constants(self) -> dict[str, Value]:
        """The `value` and 95% `interval` of each constant in the statements."""
        return dict(self.answer.constants)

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
        """R² of the simulation against each measured column."""
        return self.answer.r2

    def simulate(
        self,
        start: Mapping[str, float] | None = None,
        times: ArrayLike | None = None,
        inputs: Mapping[str, ArrayLike] | None = None,
        experiment: str | None = None,
    ) -> DataFrame:
        """A table of time, states, observables and inputs. The rest is as in the experiment.

        `start` is the state at the first of `times`. An input or a dose is a number, or one for
        each time. A time is given twice for a step in an input, or for both sides of a dose.
        """
        from pandas import DataFrame

        recorded, given = self.scenario(experiment), self._renamed(inputs)
        at = recorded.experiment.times if times is None else numbers("times", times)
        scenario = recorded.varied(self._renamed(start), at, given)
        if idle := [name for name in given if name not in scenario.model.variables]:
            message = f"The equations do not use {', '.join(idle)}, so it has no effect."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        as_recorded = times is None and scenario.course.doses.keys().isdisjoint(
            name for name, values in given.items() if np.ndim(values)
        )
        doses_before = recorded.doses_before if as_recorded else None
        table = DataFrame(scenario.simulate(self.integrator.advance, at, doses_before))
        if (failed := table[list(scenario.start)].isna().any(axis=1)).any():
            message = f"The simulation fails before t = {at[failed][0]:g}."
            warnings.warn(f"{message} Later rows are empty.", RuntimeWarning, stacklevel=2)
        for name in scenario.course.inputs.keys() & given.keys():  # with both sides of a step
            table[name] = numbers(name, given[name], at.size)
        return table

    def forecast(
        self,
        times: ArrayLike | None = None,
        inputs: Mapping[str, ArrayLike] | None = None,
        experiment: str | None = None,
    ) -> DataFrame:
        """A table of what follows the last measurement, by default for a quarter as long again.

        `x_low` and `x_high` hold `x` with 95% confidence, and `x_measured_low` and
        `x_measured_high` its next measurement. An input stays at its last value unless given.
        """
        with LOADING:
            from pandas import DataFrame

            from dolq_engine.run.forecasting import forecast

        recorded, given = self.scenario(experiment), self._renamed(inputs)
        last = recorded.experiment.times[-1]
        at = recorded.ahead(51) if times is None else numbers("times", times)
        require_known("input", given, recorded.course.inputs)
        course = recorded.varied({}, at, given).course
        if at[0] < last:
            raise InputError(f"A forecast begins at the last measurement, t = {last:g}, or later.")
        return DataFrame(forecast(self, self.number(experiment), course, at))

    def predict(
        self, points: Mapping[str, ArrayLike] | DataFrame, experiment: str | None = None
    ) -> DataFrame:
        """The rate of each state, at values of the variables that the equations use.

        A delayed variable is named as in the statements, `u(t - lag)`, or else equals `u`.
        """
        from pandas import DataFrame

        model, given = self.scenario(experiment).model, self._renamed(points)
        given = {d.name: given[d.source] for d in model.delays if d.source in given} | given
        used = sorted({name for process in model.processes for name in process.law.shape.variables})
        if missing := [name for name in used if name not in given]:
            raise InputError(f"The equations use {', '.join(missing)}. Give a value for each.")
        rows = max((np.size(values) for values in given.values()), default=1)
        with np.errstate(all="ignore"):
            rates = model.rates({name: numbers(name, given[name], rows) for name in used})
        index = points.index if isinstance(points, DataFrame) else range(rows)
        return DataFrame(dict(zip(model.states, rates, strict=True)), index=index)

    def score(
        self, data: Any, experiment: str | None = None, **layout: Any
    ) -> dict[str, float | None]:
        """R² of each column on other data, of which only the free starts are fitted.

        `data` is a path, a DataFrame or `(times, states)`. It is read as the run's data were, but
        for the settings given as keywords.
        """
        with LOADING:
            from dolq_engine.data.reading import read_like
            from dolq_engine.inference.objective import Fitter
            from dolq_engine.inference.prediction import r_squared, restarted, simulated
            from dolq_engine.plugin.roles.context import Context
            from dolq_engine.plugin.roles.optimizer import Optimizer

        own = {key: value for key, value in self.run.settings.items() if key in Layout.model_fields}
        other = read_like([data], configure(own, layout), self.data)
        scenario, advance = self.scenario(experiment), self.integrator.advance
        registry = Registry(prefer=self.run.settings.get("prefer", ()))
        optimizer = registry.create(Optimizer, registry.defaults.optimizer, {})
        context = Context(other, self.integrator)
        fitter = Fitter(lambda problem: optimizer.minimize(problem, context), advance, context.rng)
        fit = restarted(scenario.model, other, scenario.timing, fitter, scenario.start)
        if fit is None:
            return {name: None for name in self.r2 if name in other.state_names}
        return r_squared(fit.record, simulated(fit, advance))

    def plot(self, simulation: DataFrame | None = None, experiment: str | None = None) -> Figure:
        """A Matplotlib figure of the data against the model, or of a table from `simulate`."""
        with LOADING:
            from dolq_engine.report.plots import Plots
            from dolq_engine.report.traces import traces

        if simulation is not None:
            columns = {name: np.array(values) for name, values in simulation.items()}
            return Plots(self, self.notation).simulation(columns)
        chosen = [] if experiment is None else [self.number(experiment)]
        return Plots(self, self.notation, traces(self, chosen)).figure()

    def save(self, path: str | Path) -> None:
        """Write a run folder, which must be new or empty."""
        from dolq_engine.report.page import render

        folder = Folder(path)
        folder.create(Manifest.model_validate(self.run, from_attributes=True), self.data)
        with folder.locked():
            folder.write({RESULT: self.to_json()})
            folder.write({REPORT: render(self)})

    @cached_property
    def notation(self) -> Notation:
        return Notation(self.data, self.answer)

    def __repr__(self) -> str:
        return "\n".join([*self._lines(TEXT), f"({self.verdict})"])

    def _repr_latex_(self) -> str:
        rows = r" \\ ".join([*self._lines(LATEX), rf"&\text{{({self.verdict})}}"])
        return rf"$$\begin{{aligned}} {rows} \end{{aligned}}$$"

    def _lines(self, style: Style) -> list[str]:
        return self.notation.summary(self.is_given, style)

    def _in_sympy(self, equations: Mapping[str, str]) -> dict[str, sympy.Expr]:
        variables = frozenset((*self.data.variables, *equations))
        return {x: Formula.read(rate, variables).as_sympy() for x, rate in equations.items()}

    def _renamed(self, values: Mapping[str, Any] | DataFrame | None) -> dict[str, Any]:
        if values is None:
            return {}
        if not hasattr(values, "items"):
            raise InputError(f"Bad value {values!r:.60}: give values by name, as in {{'x': 1.0}}.")
        names = self.names | {name: name for name in self.names.values()}
        names |= {f"{state}'": rate for rate, state in self.answer.derivatives.items()}
        return {names.get(name, name): value for name, value in values.items()}
