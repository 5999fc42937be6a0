"""From the archive to the answer: the best model that can be simulated, and how far to trust it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.data.changes import ranges
from dolq_engine.data.dataset import Change, Dataset
from dolq_engine.errors import NoModel
from dolq_engine.inference.noise import Weights, noise_from_residuals
from dolq_engine.inference.objective import Fit
from dolq_engine.inference.prediction import forecast, r_squared, restarted, simulated
from dolq_engine.inference.record import Record
from dolq_engine.inference.uncertainty import Uncertainty
from dolq_engine.model.parts import GIVEN
from dolq_engine.model.writing import Listing, added, listing
from dolq_engine.plugin.roles.events import Notice
from dolq_engine.results import estimates
from dolq_engine.results.answer import (
    Alternative,
    Answer,
    LeftOut,
    Opinion,
    Prediction,
    TermReport,
)
from dolq_engine.results.errors import sizes, source
from dolq_engine.results.verdict import Doubts, remarks, verdict
from dolq_engine.scoring.adequacy import errors, explains, share
from dolq_engine.search.archive import HOPELESS, Archive, Entry
from dolq_engine.search.crediting import credited
from dolq_engine.search.lacking import lacking
from dolq_engine.search.polishing import polished
from dolq_engine.search.rivals import MARGIN, MOST, distinct, next_experiment, other_optima, rivals
from dolq_engine.search.session import GRACE, Session
from dolq_engine.search.studying import Study, study

# With fewer shapes than this in the pool, the lack of rivals says little.
WIDE = 20


@dataclass(frozen=True)
class Findings:
    """`explored` has all that was tried, and `archive` the best of it.

    Those were fitted to `whole`, which is the `data` less what was left out, unless a stop came.
    """

    archive: Archive
    explored: Archive
    data: Dataset
    left_out: list[LeftOut]
    whole: Dataset | None


def answer(session: Session, findings: Findings, test: Dataset | None) -> Answer:
    archive, context = findings.archive, session.context
    best, studied, record, simulation = _final(session, archive, findings.whole)
    fit, uncertainty, population = studied.fit, studied.uncertainty, studied.population
    model, expected, calibration = fit.model, fit.predicted_on(record), studied.calibration
    if record is not fit.record:  # between the rows of the fit, a simulation is the more precise
        expected = min(expected, simulation, key=lambda x: float(np.std(record.value - x)))
    noise = noise_from_residuals(record, expected, calibration.kind, share(fit))
    close = list(session.candidates(archive, rivals(archive, best, archive.ranked())))
    amounts = best.frame.positive >= set(model.states)
    firsts = [x.times[0] for x in record.timing.clocked(findings.data).experiments]
    firm = estimates.firm(model, uncertainty)
    written = listing(model, findings.data.variables, amounts, firm, firsts)
    proposal = best.frame.proposal
    if statements := proposal.mechanism.lines if proposal else session.statements:
        names = {
            name: (name, 1) for name in model.constants if name[:2] != "__" and name[-1] != ")"
        }
        more = added(model, findings.data.variables)
        made = {name for p in model.processes if p.origin != GIVEN for name in p.constants}
        names = {name: own for name, own in names.items() if name not in made} | more.names
        written = Listing([*statements, *more.statements], names)
    constants = estimates.constants(model, written, uncertainty, population)
    open_ = [
        n
        for n, (new, _) in written.names.items()
        if not (model.constants[n].fixed or constants[new].interval)
    ]
    combinations = estimates.combinations(open_, uncertainty) if statements else {}
    likelihood = Weights.of(noise, record, expected).log_likelihood(expected)
    if studied.drifting and studied.scatter:
        likelihood = studied.scatter.log_likelihood()
    offset = -likelihood - best.evidence.misfit
    if population:
        likelihood -= population.unlikelihood
        offset = population.cost - likelihood - best.evidence.total
    alternatives = [_alternative(entry.fit, archive.score(entry) + offset) for entry in close]
    others = other_optima(findings.explored, len(fit.residuals))
    alternatives += [
        _alternative(other, archive.score(best) + offset + gap) for other, gap in others
    ]
    experiments = estimates.experiments(fit, record, simulation, written, findings.data)

    predictions, tested, suggestion, lack = [], None, None, None
    if session.stopped != "interrupted":
        with session.stoppable():
            if test is not None:
                tested = restarted(model, test, record.timing, session.fitter, experiments[0].start)
                blank = {name: None for name in record.columns if name in test.state_names}
                scores = (
                    r_squared(tested.record, simulated(tested, session.fitter.advance))
                    if tested
                    else blank
                )
                predictions.append(Prediction(on="the test data", r2=scores))
            if explains(fit) and (
                held := forecast(fit, session.fitter, lambda s: calibration.weights_on(s, fit))
            ):
                predictions.insert(0, Prediction(on=held[0], r2=held[1]))
            if studied.scatter and studied.scatter.source == "dynamics":
                ahead = studied.scatter.r2_ahead()
                predictions.append(Prediction(on="each row, from those before it", r2=ahead))
            if not best.frame.open and not studied.is_counted and not studied.drifting:
                lack = lacking(fit, session.context.knowledge)
            suggestion = next_experiment(
                fit, [entry.model for entry in close], session.fitter.advance
            )
    r2 = r_squared(record, simulation)
    searched = bool(best.frame.open)
    doubts = Doubts(
        searched=searched,
        rivals=len(alternatives),
        closer=bool(close) and archive.score(close[0]) < archive.score(best) - MARGIN,
        intricacy=best.frame.intricacy(model),
        hasty=searched and len(session.pools.get(best.frame, ())) < WIDE,
        cut_short=session.stopped in ("time", "interrupted") or findings.whole is None,
        needless=[
            f"the term {p.law.shape} in {p.states[0]}'"
            for p in model.processes
            if p.origin != GIVEN
            and not p.law.constants
            and 0.5 < uncertainty.relative(p.coefficient) < np.inf
        ],
        open_constants=[written.names[name][0] for name in open_],
        combinations=combinations,
        complaint="" if searched else session.complaint(archive, best),
        test=tested,
        lack=lack,
        excess=studied.excess,
        counted=studied.is_counted,
        drifting=studied.drifting,
        test_failed=test is not None and tested is None and session.stop is None,
    )
    word, summary = verdict(fit, r2, doubts)
    unmeasured = best.frame.unmeasured
    summary += remarks(
        unmeasured, session.edits if searched and session.statements and not session.stop else None
    )
    score, least = archive.score(best) + offset, min(map(archive.score, [best, *close]))
    changes = list(_changes(findings.left_out))
    found = Answer(
        equations=model.equations(),
        model=written.statements,
        constants=constants,
        fixed=estimates.fixed(model, written),
        combinations=combinations,
        log_likelihood=likelihood,
        r2=r2,
        verdict=word,
        summary=summary,
        score=score,
        terms=list(_terms(session, findings.explored, best, fit, uncertainty)),
        rivals=alternatives,
        frontier=_frontier(session, findings.explored, fit, score, archive.score(best) - least),
        experiments=experiments,
        noise=sizes(noise, record, population.inflation if population else 1),
        errors=source(studied.scatter) if studied.scatter else None,
        edits=session.edits,
        timing=record.timing,
        changes=[*findings.data.changes, *changes],
        left_out=findings.left_out,
        derivatives={
            v: x for v, x in best.frame.known.velocities.items() if v not in record.columns
        },
        predictions=predictions,
        next_experiment=suggestion if word == "ambiguous" else None,
        insight=session.jury.insight,
        rounds=session.rounds,
        stopped=session.stopped,
        failure=session.failure,
    )
    for change in changes:
        where = f"{change.source}, line {change.lines:.200}"
        context.emit(Notice(text=f"{change.what} ({where}).", level="warning"))
    return credited(found, session, proposal, model, written)


def _final(
    session: Session, archive: Archive, data: Dataset | None
) -> tuple[Entry, Study, Record, Array]:
    """The best entry that can be simulated, its final fit, and its simulation of the data."""
    outcomes = []
    for entry in session.candidates(archive, archive.preferred()):
        fit, calibration = entry.fit, archive.calibration
        if session.stopped != "interrupted":
            with session.stoppable():
                made, weighed = polished(archive, entry)
                if not entry.frame.open or not session.complaint(archive, replace(entry, fit=made)):
                    fit, calibration = made, weighed
        studied = None
        if not session.stop and not session.team.method:
            with session.stoppable():
                given = not entry.frame.open
                studied = study(fit, calibration, session.fitter, session.settings, given)
        studied = studied or Study(fit, calibration, Uncertainty(fit, calibration.effective))
        fit = studied.fit
        record = fit.record_of(data) if data and not session.stop else fit.record
        simulation = record.value * np.nan
        if session.stop:
            session.clock.allow(GRACE * (1 if session.stopped == "interrupted" else 3))
        with session.stoppable():
            simulation = simulated(fit, session.fitter.advance, record)
        outcomes.append((entry, studied, record, simulation))
        if np.isfinite(simulation).all():
            return outcomes[-1]
        if session.stop or len(outcomes) > MOST:
            break
    if not outcomes:
        raise NoModel(session.why_none())
    return outcomes[0]


def _alternative(fit: Fit, score: float) -> Alternative:
    error = float(np.mean(list(errors(fit).values())))
    return Alternative(equations=fit.model.equations(), size=_size(fit), score=score, error=error)


def _size(fit: Fit) -> int:
    positions = fit.model.velocities.values()
    return sum(term.state not in positions or term.origin == "" for term in fit.model.terms)


def _frontier(
    session: Session, explored: Archive, final: Fit, score: float, lag: float
) -> list[Alternative]:
    """The best model of each size, wherever it fits more closely than the smaller ones.

    The `final` fit has that `score`, which is behind the best by `lag` if it won by its plainness.
    """
    ranked, ours = explored.ranked(), _alternative(final, score)
    sized = {_size(entry.fit): entry for entry in reversed(ranked)}
    frontier, least = [], np.inf
    for size, entry in sorted(sized.items()):
        if entry.fit.misfit < least and size != ours.size:
            for allowed in session.candidates(explored, [entry]):
                gap = explored.score(allowed) - explored.score(ranked[0])
                frontier.append(_alternative(allowed.fit, score - lag + gap))
        least = min(least, entry.fit.misfit)
    return sorted([*frontier, ours], key=lambda alternative: alternative.size)


def _terms(
    session: Session, explored: Archive, best: Entry, fit: Fit, uncertainty: Uncertainty
) -> Iterator[TermReport]:
    plain, ledger, model = explored.by_plainness(), session.jury.ledger, fit.model
    ranked, cost = (plain, explored.plainness) if plain else (explored.ranked(), explored.score)
    top = cost(ranked[0])
    likely = distinct(list(islice((e for e in ranked if cost(e) < top + HOPELESS), 30)))
    weights = np.exp([top - cost(entry) for entry in likely])
    pool = session.pools.get(best.frame)
    pairs = [(process, term) for process in model.processes for term in model.terms_of(process)]
    for process, term in sorted(pairs, key=lambda pair: model.terms.index(pair[1])):
        proposal, lowest = pool and pool.source(term.shape), ledger.lowest(term)
        holders = [any(other.id == term.id for other in entry.model.terms) for entry in likely]
        impact = fit.impacts.get(term.id, np.nan)
        votes = ledger.votes.get(term.id, {})
        yield TermReport(
            id=term.id,
            state=term.state,
            shape=str(term),
            text=str(model.written(term)),
            constants=estimates.of_term(model, process, term, uncertainty),
            origin=term.origin or (proposal.origin if proposal else "start"),
            reason=term.reason or (proposal.reason if proposal and not term.origin else ""),
            support=float(weights @ holders / weights.sum()),
            impact=impact if np.isfinite(impact) else None,
            vote=lowest.vote if lowest else None,
            opinions=[
                Opinion(evaluator=name, vote=x.vote, reason=x.reason) for name, x in votes.items()
            ],
        )


def _changes(left_out: list[LeftOut]) -> Iterator[Change]:
    def key(value: LeftOut) -> tuple[str, str, str]:
        return value.reason, value.experiment, value.column

    for (reason, experiment, column), values in groupby(sorted(left_out, key=key), key):
        lines = ranges(np.array([value.line for value in values]))
        yield Change(f"Left {column} out of the fit: {reason}", experiment, lines)
