"""A forecast from a stored run, whose fit is made again from the model and the data in it."""

from dataclasses import replace

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Dataset, Experiment
from dolq_engine.errors import InputError
from dolq_engine.inference import forecasting
from dolq_engine.inference.accounts import Account, Accounts
from dolq_engine.inference.drifting import drifting
from dolq_engine.inference.noise import Noise, Weights
from dolq_engine.inference.objective import Fit, Fitter
from dolq_engine.inference.record import Record
from dolq_engine.inference.scatter import Scatter
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.inference.uncertainty import Uncertainty
from dolq_engine.model.constants import Constant
from dolq_engine.results.scenario import Scenario
from dolq_engine.results.stored import Stored
from dolq_engine.scoring.adequacy import explains
from dolq_engine.search.preparing import without
from dolq_engine.search.studying import has_its_deviations
from dolq_engine.simulation.course import Course
from dolq_engine.simulation.trajectory import simulate

# Of more rows than this, the last of the one experiment are used. That only widens the bands.
MOST_ROWS = 2000


def forecast(result: Stored, number: int, course: Course, times: Array) -> dict[str, Array]:
    """Of the experiment with that number, driven by the `course`."""
    if result.run.settings.get("problem"):
        raise InputError("A PEtab problem has no forecast. Use simulate.")
    scenario, rng = Scenario.of(result.answer, result.data, number), np.random.default_rng(0)
    for delay in (x for x in scenario.model.delays if x.source in scenario.model.states):
        raise InputError(f"A forecast cannot follow the delayed state {delay.name}. Use simulate.")
    varies = bool(scenario.fit.constants)
    few = sum(len(e.times) for e in result.data.experiments) <= MOST_ROWS
    numbers = list(range(len(result.data.experiments))) if few and not varies else [number]
    fitter = Fitter(lambda problem: problem.start, result.integrator.advance, rng)
    with np.errstate(all="ignore"):
        fit, noise = _fit(result, numbers, fitter)
        followed = fit and not explains(fit) and drifting(fit, fitter, anew=False)
        plain, scatter = (followed.plain, followed.scatter) if followed else (None, None)
        if fit and not followed:
            plain, accounts = Uncertainty(fit, len(fit.residuals)), Accounts(fit, not noise.log)
            known = has_its_deviations(fit)
            odds = {Account("independent", "fitted"): 1.0} if known else accounts.all()
            if (scatter := Scatter.of(accounts, plain, odds)) and known:
                scatter = replace(scatter, scales=np.ones(1), freedom=np.full(1, np.inf))
        if plain is None or scatter is None:
            raise InputError(
                "There is no forecast: the model cannot be followed through the data, or has as "
                "many constants as there are measurements."
            )
        place = numbers.index(number)
        return forecasting.forecast(scatter, plain, noise, place, course, times, rng)


def _fit(result: Stored, numbers: list[int], fitter: Fitter) -> tuple[Fit | None, Noise]:
    answer = result.answer
    scenarios = [Scenario.of(answer, result.data, number) for number in numbers]
    data, model = _fitted_data(result, numbers), scenarios[0].model
    free = scenarios[0].fit.constants or answer.constants.keys() - answer.fixed

    def freed(constant: Constant) -> Constant:
        start, log = constant.name.endswith("(0)"), result.is_given and constant.value > 0
        return replace(constant, fixed=not (start or constant.name in free), varies=start, log=log)

    model = model.with_constants(freed)
    if len(data.experiments[0].times) > MOST_ROWS:
        data = replace(data, experiments=(data.experiments[0].part(slice(-MOST_ROWS, None)),))
        model = replace(model, starts={}, origin=None)
    timing = answer.timing.model_copy(update={"own_clocks": False})
    record = Record.of(data, timing, model.origin)
    smooth, parts = Smooth(record), []
    for own, rows in zip(scenarios, record.rows, strict=True):
        start = np.array(list(own.start.values()))
        found = simulate(
            own.model, fitter.advance, own.course, own.origin, start, record.times[rows]
        )
        parts.append(np.column_stack([found[state] for state in model.states]))
    # Chaos leaves any one simulation, so the measurements stand in where there are any.
    path, measured = np.vstack(parts), smooth.path(model)
    if min(x or 0 for x in answer.r2.values()) < 0.9:
        path = np.where(np.isnan(measured), path, measured)
    stated = [answer.noise.get(name) for name in data.state_names]
    sizes = np.array([(x.additive, x.proportional) if x else (1, 0) for x in stated]).T
    noise = Noise(
        sizes[0],
        sizes[1],
        log=any(x and x.log for x in stated),
        counts=any(x and x.counts for x in stated),
    )
    values = np.array([own.model.values for own in scenarios])
    several = any(c.varies for c in model.constants.values())
    weights = Weights.of(noise, record, smooth.expected)
    return fitter.fit(model, smooth, weights, path, values if several else values[:1]), noise


def _fitted_data(result: Stored, numbers: list[int]) -> Dataset:
    """On the model's clock, and without what the run left out."""
    answer = result.answer
    data = answer.timing.clocked(result.data).arranged(list(answer.r2))

    def omitted(experiment: Experiment) -> Array:
        mask = np.zeros(experiment.states.shape, dtype=bool)
        for value in (x for x in answer.left_out if x.experiment == experiment.name):
            mask[experiment.lines == value.line, data.state_names.index(value.column)] = True
        return mask

    data = replace(data, experiments=tuple(data.experiments[number] for number in numbers))
    return without(data, map(omitted, data.experiments))
