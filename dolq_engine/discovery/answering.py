"""From the ranking to the answer: the best model that can be simulated, and how far to trust it."""

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Dataset
from dolq_engine.discovery.conservation import merged
from dolq_engine.discovery.estimates import report_terms
from dolq_engine.discovery.ranking import Entry
from dolq_engine.discovery.rivals import next_experiment, rivals
from dolq_engine.discovery.study import Study
from dolq_engine.discovery.ties import tied
from dolq_engine.discovery.trust import verdict
from dolq_engine.errors import NoModel
from dolq_engine.fitting.prediction import forecast, is_finite, predict, scores, simulations
from dolq_engine.model.answer import (
    Alternative,
    Answer,
    ExperimentFit,
    Noise,
    Prediction,
)
from dolq_engine.model.systems import Candidate


def answer(study: Study, test: Dataset | None) -> Answer:
    ranking, context = study.ranking, study.context
    series = ranking.series
    best, final, pairs = _simulable(study)
    fit, states = final.fit, final.candidate.states
    close = [rival for rival in rivals(ranking, best) if study.permits(rival.candidate)]
    r2 = scores(series, pairs)
    word, summary = verdict(study, fit, r2, len(close))
    starts = [
        dict(zip(states, fit.path.rows[rows[0]].tolist(), strict=True)) for rows in series.rows
    ]
    own = [fit.candidate.with_values(values).equations() for values in fit.values]
    predictions = (
        [] if word == "inadequate" or not (held := forecast(ranking.shooting, fit)) else [held]
    )
    if test is not None:
        predictions.append(
            (
                "the test data",
                predict(fit.candidate, test, context.integrator, starts[0], study.derivatives),
            )
        )
    noise, scale = (
        ranking.noise_of(fit),
        np.sqrt(series.averaged),
    )
    suggest = close and word == "ambiguous"
    return Answer(
        equations=merged(fit.candidate).equations(),
        r2=r2,
        verdict=word,
        summary=summary,
        score=ranking.reported(best),
        terms=report_terms(study, best, final),
        rivals=[_alternative(study, entry) for entry in close],
        frontier=[_alternative(study, entry) for entry in _frontier(study, best)],
        experiments=[
            ExperimentFit(
                name=e.name,
                start=start,
                r2=scores(series, [pair]),
                equations=own[k] if len(own) > 1 else None,
            )
            for k, (e, start, pair) in enumerate(
                zip(series.data.experiments, starts, pairs, strict=True)
            )
        ],
        noise={
            state: Noise(
                additive=noise.additive[k] * scale[k], proportional=noise.proportional[k] * scale[k]
            )
            for k, state in enumerate(states)
            if state in r2
        },
        derivatives=study.derivatives,
        predictions=[Prediction(on=on, r2=found) for on, found in predictions],
        next_experiment=next_experiment(
            ranking, fit.candidate, [e.candidate for e in close], context
        )
        if suggest
        else None,
        insight=context.feedback.insight,
    )


def _simulable(study: Study) -> tuple[Entry, Entry, list[tuple[Array, Array]]]:
    """The best entry that can be integrated over the data, it with its ties made, and its run."""
    ranking = study.ranking
    for entry in (entry for entry in ranking.ranked if study.permits(entry.candidate)):
        versions = [entry]
        if entry.score.ties:
            fit = ranking.shooting.fit(tied(entry.candidate, entry.score.ties), entry.fit.path.rows)
            if (
                fit is not None
                and fit.converged
                and (made := ranking.entry(fit)).score.total
                < entry.score.total + entry.score.refund
            ):
                versions.insert(0, made)
        for version in versions:
            pairs = simulations(ranking.series, version.fit, study.context.integrator)
            if is_finite(pairs):
                return entry, version, pairs
    raise NoModel(
        "No model could be integrated over the data. Check the equations and their constants."
    )


def _frontier(study: Study, best: Entry) -> list[Entry]:
    """The best model of each size, wherever it fits more closely than the smaller ones."""
    sized = {_size(study, entry.candidate): entry for entry in [*study.ranking.ranked[::-1], best]}
    frontier: list[Entry] = []
    for entry in (sized[size] for size in sorted(sized)):
        closer = not frontier or entry.fit.misfit < frontier[-1].fit.misfit
        if entry is best or (closer and study.permits(entry.candidate)):
            frontier.append(entry)
    return frontier


def _alternative(study: Study, entry: Entry) -> Alternative:
    error = float(np.mean(list(study.ranking.errors(entry.fit).values())))
    candidate = merged(entry.candidate)
    return Alternative(
        equations=candidate.equations(),
        size=_size(study, candidate),
        score=study.ranking.reported(entry),
        error=error,
    )


def _size(study: Study, candidate: Candidate) -> int:
    return sum(term.state in study.skeleton.fitted for term in candidate.terms)
