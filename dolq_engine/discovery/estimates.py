"""What is known about each term of the answer: its constants, support, origin and votes."""

import numpy as np
from scipy.special import stdtrit

from dolq_engine.discovery.conservation import merged
from dolq_engine.discovery.ranking import Entry
from dolq_engine.discovery.rivals import distinct
from dolq_engine.discovery.score import posterior
from dolq_engine.discovery.study import Study
from dolq_engine.model.answer import (
    Estimate,
    Opinion,
    TermReport,
)
from dolq_engine.model.shapes import SLOTS
from dolq_engine.model.terms import Term

# Models this many nats behind the best hold no share of the evidence worth counting.
NEGLIGIBLE = 10.0
# Intervals rest on the data alone, so the priors are made this many times wider than the score's.
VAGUE, OPEN = 1e3, 0.1
LABELS = ("coefficient", *SLOTS)


def report_terms(study: Study, best: Entry, final: Entry) -> list[TermReport]:
    """`final` is the `best` entry with its ties made."""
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
    widths = VAGUE * entry.score.widths
    covariance, _ = posterior(VAGUE * entry.score.slopes, widths)
    errors = np.sqrt(np.einsum("sp,pq,sq->s", blend, covariance, blend))
    # Where even so vague a prior sets the width, the data have left the constant open.
    open_ = errors > OPEN * np.abs(blend) @ widths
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
