"""The numbers of an answer: constants with their intervals, and each experiment's own."""

from functools import partial

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Dataset
from dolq_engine.inference.objective import Fit
from dolq_engine.inference.population import Population
from dolq_engine.inference.prediction import r_squared
from dolq_engine.inference.record import Record
from dolq_engine.inference.uncertainty import Uncertainty
from dolq_engine.model.constants import Constant
from dolq_engine.model.model import Model
from dolq_engine.model.parts import GIVEN, Process
from dolq_engine.model.shapes import SLOTS
from dolq_engine.model.terms import Term
from dolq_engine.model.writing import Listing
from dolq_engine.results.answer import Estimate, ExperimentFit, Slope, Value

# A constant may enter a ratio if its standard error is below this share of it.
FIRM = 0.25


def firm(model: Model, uncertainty: Uncertainty) -> list[str]:
    """The fitted constants that all experiments share, and that the data fix well."""
    shared = (name for name, c in model.constants.items() if not (c.fixed or c.varies))
    return [name for name in shared if 0 < uncertainty.relative(name) < FIRM]


def constants(
    model: Model, written: Listing, uncertainty: Uncertainty, population: Population | None
) -> dict[str, Value]:
    """Those of the statements, and the definitions that hold only constants."""
    found, spreads = {}, population.spreads if population else {}
    slopes = _covariates(population) if population else {}
    for name, (new, sign) in written.names.items():
        own = _estimated(model, name, uncertainty).times(sign)
        slope = slopes.get(name, {})
        found[new] = Value(
            value=own.value, interval=own.interval, spread=spreads.get(name), covariates=slope
        )
    for name, ratio in written.ratios.items():
        value, interval = uncertainty.estimate(ratio.of)
        spread = population.spread_of(ratio.of) if population else None
        found[written.names[name][0]] = Value(value=value, interval=interval, spread=spread)
    for name, formula in model.definitions.items():
        if not formula.shape.variables:
            evaluate = partial(formula.evaluate, {})
            value, interval = uncertainty.derived(evaluate)
            if np.isfinite(value):
                spread = population.spread_of(evaluate) if population else None
                found[name] = Value(value=value, interval=interval, spread=spread)
    return found


def _covariates(population: Population) -> dict[str, dict[str, Slope]]:
    """A trait that is always positive counts by its logarithm, as allometry has it."""
    own = [experiment.traits for experiment in population.fit.record.data.experiments]
    table = {name: np.array([traits[name] for traits in own]) for name in own[0]}
    logs = {name: np.log(x) for name, x in table.items() if x.min() > 0}
    log = dict(zip(population.names, population.scale.log.tolist(), strict=True))
    return {
        name: {
            trait: Slope(value=value, interval=interval, power=log[name] and trait in logs)
            for trait, (value, interval) in slopes.items()
        }
        for name, slopes in population.covariates(table, logs).items()
    }


def fixed(model: Model, written: Listing) -> list[str]:
    """Those of the `constants` that owe nothing to the fit."""
    given = {name for name, constant in model.constants.items() if constant.fixed}
    defined = (
        name
        for name, formula in model.definitions.items()
        if not formula.shape.variables and given.issuperset(formula.constants)
    )
    return [*(new for name, (new, _) in written.names.items() if name in given), *defined]


def combinations(names: list[str], uncertainty: Uncertainty) -> dict[str, Value]:
    found = uncertainty.combinations(names).items()
    return {text: Value(value=value, interval=interval) for text, (value, interval) in found}


def of_term(model: Model, process: Process, term: Term, uncertainty: Uncertainty) -> list[Estimate]:
    """The user's constants under their own names, and others as they stand in the term."""
    found, amount = [], process.yields(model.named)[term.state]
    labels = ("coefficient", *SLOTS)
    for label, name in zip(labels, (process.coefficient, *process.law.constants), strict=False):
        own = _estimated(model, name, uncertainty) if name else Constant(1.0)
        if process.origin != GIVEN or name[:2] in ("", "__"):
            name, own = label, own.times(amount if label == labels[0] else 1)
        found.append(Estimate(name=name, value=own.value, interval=own.interval))
    return found


def experiments(
    fit: Fit, record: Record, simulation: Array, written: Listing, data: Dataset
) -> list[ExperimentFit]:
    """One for each of the data's. Any that the fit did not reach start as the first does."""
    model = fit.model
    own = [name for name in written.names if model.constants[name].varies and len(fit.values) > 1]
    whole = len(record.rows) == len(data.experiments)
    numbers = {experiment.name: k for k, experiment in enumerate(record.data.experiments)}
    order = np.argsort(record.experiment[record.row], kind="stable")
    edges = np.searchsorted(record.experiment[record.row][order], np.arange(len(record.rows) + 1))
    found = []
    for place, experiment in enumerate(data.experiments):
        k = place if whole else numbers.get(experiment.name, 0)
        local = fit.of_experiment(k) if own else model
        fitted = whole or experiment.name in numbers
        found.append(
            ExperimentFit(
                name=experiment.name,
                start=dict(zip(model.states, fit.starts[k].tolist(), strict=True)),
                r2=r_squared(record, simulation, order[edges[k] : edges[k + 1]]) if fitted else {},
                equations=local.equations() if own else None,
                constants={written.names[n][0]: written.names[n][1] * local.named[n] for n in own},
            )
        )
    return found


def _estimated(model: Model, name: str, uncertainty: Uncertainty) -> Constant:
    return Constant(model.named[name], interval=uncertainty.interval(name))
