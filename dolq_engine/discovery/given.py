"""The user's own equations, fitted and scored as a discovered system would be."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Dataset
from dolq_engine.discovery.answering import answer
from dolq_engine.discovery.forms import WeakForm
from dolq_engine.discovery.ranking import Ranking
from dolq_engine.discovery.settings import SearchSettings
from dolq_engine.discovery.study import Study
from dolq_engine.errors import InputError
from dolq_engine.fitting.guessing import guesses
from dolq_engine.fitting.series import arranged
from dolq_engine.fitting.shooting import Fit, Shooting
from dolq_engine.fitting.smoothing import Path
from dolq_engine.model.answer import Answer
from dolq_engine.model.parsing import parse_system
from dolq_engine.model.systems import Candidate
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.events import Notice
from dolq_engine.plugin.roles.team import Team

STARTS = 12
# No further start is tried once this many have ended at the best fit, and it leaves only noise.
AGREEING = 3
# Optima often differ in the size of the unmeasured states, so the best is retried at other sizes.
RESIZINGS = (4, 16, 1 / 4, 1 / 16)


def fit_given(
    equations: Mapping[str, str],
    settings: SearchSettings,
    team: Team,
    context: Context,
    test: Dataset | None = None,
) -> Answer:
    """Fit the constants of `equations`, whose states need not all have been measured."""
    _check(equations, context)
    knowledge = context.knowledge.model_copy(update={"equations": dict(equations)})
    context = replace(context, data=arranged(context.data, list(equations)), knowledge=knowledge)
    with np.errstate(all="ignore"):
        study = Study(settings, team, context)
        ranking, candidate = study.ranking, study.skeleton.complete(study.skeleton.known.terms)
        best = None
        if ranking.series.is_measured.all():
            started = WeakForm(ranking).fit(candidate, candidate.states)
            best = ranking.shooting.fit(started, ranking.smooth.rows)
        free = not (ranking.series.is_measured.all() and candidate == candidate.frozen())
        if free and (best is None or not (best.converged and ranking.explains(best))):
            best = _from_guesses(candidate, ranking, context, best)
        if best is not None:
            ranking.adopt(best.path)
            study.add(best.candidate, best.path.rows, study.separate)
            ranking.calibrate()
            study.try_separate()
        return answer(study, test)


def _check(equations: Mapping[str, str], context: Context) -> None:
    data = context.data
    if not set(equations) & set(data.state_names):
        raise InputError(
            f"None of the equations' states ({', '.join(equations)}) was measured; the data have "
            f"{', '.join(data.state_names)}. Match them with --state NAME=COLUMN."
        )
    for state in equations:
        if state in ("t", *data.input_names):
            raise InputError(f"{state} is the time or an input, so it cannot have an equation.")
    names = {
        c.name for term in parse_system(equations, data.input_names).terms for c in term.constants
    }
    for state in data.state_names:
        if state in names:
            raise InputError(
                f"The equations use {state}, which has none. Give it one, or pass --input {state}."
            )
        if state not in equations:
            context.emit(Notice(text=f"{state} has no equation and is left out."))


def _from_guesses(
    candidate: Candidate, ranking: Ranking, context: Context, best: Fit | None
) -> Fit | None:
    series, usual = ranking.series, ranking.shooting
    fits = [best] if best else []

    def attempt(start: Candidate, rows: Array) -> None:
        # Each start gives the unmeasured states another size.
        path = Path(rows, ranking.smooth.nodes)
        shooting = Shooting(series, usual.noise, path, usual.optimizer, context)
        fits.extend(filter(None, [shooting.fit(start, rows)]))
        fits.sort(key=lambda fit: (not fit.converged, fit.misfit))

    for start, rows in guesses(candidate, series, ranking.smooth.rows, context, STARTS):
        attempt(start, rows)
        agreeing = sum(fit.converged and fit.misfit < 1.01 * fits[0].misfit for fit in fits)
        if agreeing >= AGREEING and ranking.is_adequate(fits[0]):
            return fits[0]
    for factor in RESIZINGS if fits else ():
        attempt(fits[0].candidate, fits[0].path.rows * np.where(series.is_measured, 1, factor))
    return fits[0] if fits else None
