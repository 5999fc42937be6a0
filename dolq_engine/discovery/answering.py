"""From the ranking to the answer: the best model that can be simulated, and how far to trust it."""

import numpy as np
from scipy.special import stdtrit

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Dataset
from dolq_engine.discovery.conservation import merged
from dolq_engine.discovery.ranking import Entry
from dolq_engine.discovery.rivals import distinct, next_experiment, rivals
from dolq_engine.discovery.study import Study
from dolq_engine.discovery.ties import tied
from dolq_engine.discovery.trust import verdict
from dolq_engine.errors import NoModel
from dolq_engine.fitting.noise import noise_from_residuals
from dolq_engine.fitting.prediction import forecast, predict, scores, simulations
from dolq_engine.model.answer import (
    Alternative,
    Answer,
    Estimate,
    ExperimentFit,
    Noise,
    Opinion,
    Prediction,
    TermReport,
)
from dolq_engine.model.shapes import SLOTS
from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Term

# Models this many nats behind the best hold no share of the evidence worth counting.
NEGLIGIBLE = 10.0
LABELS = ("coefficient", *SLOTS)


def answer(study: Study, test: Dataset | None) -> Answer:
    ranking, context = study.ranking, study.context
    series = ranking.series
    best, final, pairs = _simulable(study)
    fit, states = final.fit, final.candidate.states
    close = rivals(ranking, best)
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
        noise_from_residuals(series, fit.path.rows, ranking.share),
        np.sqrt(series.averaged),
    )
    suggest = close and word == "ambiguous"
    return Answer(
        equations=merged(fit.candidate).equations(),
        r2=r2,
        verdict=word,
        summary=summary,
        score=ranking.reported(best),
        terms=_terms(study, best, final),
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
    for entry in ranking.ranked:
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
            if all(np.isfinite(simulated).all() for _, simulated in pairs):
                return entry, version, pairs
    raise NoModel(
        "No model could be integrated over the data. Check the equations and their constants."
    )


def _terms(study: Study, best: Entry, final: Entry) -> list[TermReport]:
    ranking, fit = study.ranking, final.fit
    likely = distinct(
        ranking,
        [best, *(e for e in ranking.ranked if ranking.total(e) < ranking.total(best) + NEGLIGIBLE)],
    )
    weights = np.exp([min(ranking.total(best) - ranking.total(entry), 0) for entry in likely])
    impacts = ranking.scored(final).impacts
    estimates = _estimates(study, final)
    reports = []
    for term in merged(fit.candidate).terms:
        source, lowest = study.pool.source(term.shape), study.ledger.lowest(term)
        votes = study.ledger.votes.get(term.id, {})
        holders = [any(other.id == term.id for other in entry.candidate.terms) for entry in likely]
        impact = impacts.get(term.id, np.nan)
        reports.append(
            TermReport(
                id=term.id,
                state=term.state,
                shape=str(term),
                text=str(term.written()),
                constants=estimates.get(term)
                or [
                    Estimate(name=name, value=c.value)
                    for name, c in zip(LABELS, term.constants, strict=False)
                ],
                origin=term.origin or (source.origin if source else "start"),
                reason=term.reason or (source.reason if source and not term.origin else ""),
                support=float(weights @ holders / weights.sum()),
                impact=impact if np.isfinite(impact) else None,
                vote=lowest.vote if lowest else None,
                opinions=[
                    Opinion(evaluator=name, vote=f.vote, reason=f.reason)
                    for name, f in votes.items()
                ],
            )
        )
    return reports


def _estimates(study: Study, entry: Entry) -> dict[Term, list[Estimate]]:
    """Student intervals from the effective sample size. With separate constants, for their mean."""
    fit, ranking = entry.fit, study.ranking
    parameters, candidate = fit.problem.parameters, fit.candidate
    spent = len(fit.solution) + ranking.series.measured.shape[1] * len(ranking.series.rows)
    freedom = max(ranking.effective - spent, 1)
    reach = stdtrit(freedom, 0.975) * np.sqrt(ranking.effective / freedom)
    blend = (parameters.index[..., None] == np.arange(len(fit.solution))).mean(
        0
    ) * parameters.factor[:, None]
    errors = np.sqrt(np.einsum("sp,pq,sq->s", blend, entry.score.covariance, blend))
    # Where the prior sets the width, the data have left the constant open.
    open_ = errors > 0.5 * np.abs(blend) @ entry.score.widths
    estimates: dict[Term, list[Estimate]] = {}
    for term, at in zip(candidate.terms, candidate.slots, strict=True):
        estimates[term] = own = []
        for label, constant, error, loose in zip(
            LABELS, term.constants, errors[at], open_[at], strict=False
        ):
            named = bool(constant.name) and not constant.name.startswith("_") and bool(term.origin)
            value, error = (
                (constant.value / constant.factor, error / abs(constant.factor))
                if named
                else (constant.value, error)
            )
            interval = (value - reach * error, value + reach * error)
            known = error > 0 and not loose and np.isfinite(interval).all()
            own.append(
                Estimate(
                    name=constant.name if named else label,
                    value=value,
                    interval=interval if known else None,
                )
            )
    return estimates


def _frontier(study: Study, best: Entry) -> list[Entry]:
    """The best model of each size, wherever it fits more closely than the smaller ones."""
    sized = {_size(study, entry.candidate): entry for entry in [*study.ranking.ranked[::-1], best]}
    frontier: list[Entry] = []
    for entry in (sized[size] for size in sorted(sized)):
        if entry is best or not frontier or entry.fit.misfit < frontier[-1].fit.misfit:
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
