"""A proposed mechanism, fitted as given in a frame of its own, and then with a constant less."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np
import sympy

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Dataset
from dolq_engine.errors import InputError
from dolq_engine.inference.objective import Fit
from dolq_engine.inference.record import Record
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.inference.uncertainty import Uncertainty
from dolq_engine.model.constants import Constant
from dolq_engine.model.functions import TIME, symbol
from dolq_engine.model.hypothesis import Mechanism
from dolq_engine.model.knowledge import Knowledge
from dolq_engine.model.model import Model, start_of
from dolq_engine.model.parsing import parse_terms
from dolq_engine.model.terms import Term
from dolq_engine.scoring.adequacy import explains, is_adequate
from dolq_engine.scoring.prior import KEPT, Names, mechanism_cost
from dolq_engine.search.archive import Archive, Entry
from dolq_engine.search.frame import Frame, Proposal, is_separate
from dolq_engine.search.given import explore_given
from dolq_engine.search.preparing import timings
from dolq_engine.search.pruning import RUN_OFF
from dolq_engine.search.rivals import MARGIN, around
from dolq_engine.search.session import Session
from dolq_engine.search.sharing import Sharing

# A fit takes too long, and says too little, with more unmeasured states than this.
MOST_UNMEASURED = 6
# A constant may be needless if its error is over this share of it. So many of those are tried.
DOUBTFUL, MOST_DOUBTED = 1 / 3, 3
# One has run off to zero if its error is this many times its value.
VANISHED = 100.0
# Two shapes are one in two spellings if their ratio varies by less than this share.
COPY = 0.03


def read(mechanism: Mechanism, data: Dataset) -> Model:
    """Scores compare only if every model accounts for every column. Raises `InputError`."""
    model = mechanism.model(data.input_names, data.dose_names)
    for state in sorted(set(model.states) & {TIME, *data.input_names, *data.dose_names}):
        raise InputError(f"{state} is the time or an input, so it cannot have an equation.")
    for name in data.state_names:
        if name not in (*model.states, *model.definitions):
            raise InputError(f"The measured {name} has no rate, process or definition.")
        if name in model.definitions:
            used = model.definitions[name].shape.variables
            if not used & set(model.states) or used & {delay.name for delay in model.delays}:
                raise InputError(f"The measured {name} must be defined by undelayed states.")
    if len(set(model.states) - set(data.state_names)) > MOST_UNMEASURED:
        raise InputError(f"It has over {MOST_UNMEASURED} unmeasured states.")
    return model


def loose_terms(model: Model, data: Dataset, origin: str) -> list[Term]:
    """The rates multiplied out, each term with constants of its own, as the search has them."""
    variables, found = (*data.variables, *model.states), dict[str, Term]()
    for term in model.terms:
        names = [
            sympy.Float(c.value) if c.fixed else symbol(f"c{k}_")
            for k, c in enumerate(term.constants)
        ]
        fitted = np.isfinite([c.value for c in term.constants]).all()
        text = model.written(term) if fitted else term.shape.expression(names[1:])
        with suppress(InputError):  # the pool takes no delay
            for part in parse_terms(str(text), term.state, variables):
                found.setdefault(part.id, replace(part, origin=origin, reason=term.reason))
    return list(found.values())


def objection(session: Session, model: Model) -> str:
    """Why the user's knowledge or settings do not allow the mechanism as a whole."""
    context, order = session.context, session.settings.order
    data = context.data.arranged(list(dict.fromkeys((*model.states, *context.data.state_names))))
    harmless = {"suggested", "forbidden_terms", "forbidden_variables", "positive"}
    if context.knowledge.model_dump(exclude=harmless) != Knowledge().model_dump(exclude=harmless):
        return "The user gave a part of the model, so only its terms were tried."
    if order and (order == 2) != bool(model.velocities.keys() - set(context.data.state_names)):
        return f"The user asked for equations of order {order}."
    for term in (*model.terms, *loose_terms(model, data, "")):
        if not session.jury.admits(term, replace(context, data=data)):
            return f"The term {term} is not allowed in the rate of {term.state}."
    return ""


def priced(
    session: Session, mechanism: Mechanism, origin: str, turn: int, rivals: int, smooth: Smooth
) -> Proposal:
    """As one of so many `rivals`, named after `turn` looks at a fit."""
    data = smooth.record.data
    model = read(mechanism, data)
    hidden = tuple(x for x in model.states if x not in data.state_names)
    knowledge = session.context.knowledge
    frame = Frame(Model(model.states), model.states, smooth, knowledge, Names(), unmeasured=hidden)
    unnamed = frame.prior.total(loose_terms(model, data, origin))
    return Proposal(mechanism, origin, mechanism_cost(turn, rivals, unnamed), unnamed)


def enter(session: Session, archive: Archive, proposal: Proposal, data: Dataset) -> None:
    """From the likely values and the weak form; with unmeasured states, from many starts too."""
    frame, model = _framed(session, proposal, data)
    if np.isfinite(model.values).all():
        _attempt(archive, model, frame)
    for start in frame.weak.starts(model, archive.fitter.minimize) if frame.weak else ():
        _attempt(archive, start, frame)
    sharing = Sharing.of(session.settings, len(data.experiments))
    sharing.reconsider(archive, frame)
    if (best := archive.best(frame)) is None or not (frame.weak or _is_level(archive, best)):
        known, resort = len(session.archives), session.last_resort
        try:
            explore_given(session, frame.known, data)
            found = session.archives[known].best()
        finally:
            session.archives[known:], session.last_resort = [], resort
        if found:
            own = replace(frame, smooth=found.frame.smooth, is_retimed=found.frame.is_retimed)
            same = own.smooth.record.timing == frame.smooth.record.timing
            _attempt(archive, found.model, frame if same else own, found.fit)
    archive.calibrate()
    sharing.reconsider(archive, frame)


def _is_level(archive: Archive, entry: Entry) -> bool:
    """Whether fresh starts could gain little. Subjects who differ leave a pattern in any model."""
    fit, ranked = entry.fit, archive.ranked()
    own = (x.fit for x in ranked if x.frame is entry.frame and is_separate(x.model))
    if is_adequate(fit) or any(x.converged and explains(x) for x in own):
        return True
    bar = entry.evidence.misfit - MARGIN
    return fit.converged and archive.leaves_noise(entry) and ranked[0].evidence.misfit > bar


def prune(session: Session, archive: Archive, entry: Entry, data: Dataset) -> None:
    """Take doubtful constants to zero or infinity, for as long as that improves the score."""
    for proposal, is_limit in _simpler(archive, entry, data):
        with suppress(InputError):
            frame, model = _framed(session, proposal, data)
            old = entry.model.constants
            if model.states != entry.model.states or len(model.constants) >= len(old):
                continue
            model = model.with_constants(lambda c, old=old: c if c.fixed else old.get(c.name, c))  # type: ignore[misc]
            frame = replace(frame, smooth=entry.frame.smooth, is_retimed=entry.frame.is_retimed)
            simpler = archive.add(model, frame, entry.fit.path, entry.fit.values_for(model))
            if simpler and archive.score(simpler) < archive.score(entry) + RUN_OFF * is_limit:
                archive.drop([entry] * is_limit)
                return prune(session, archive, simpler, data)
    return None


def has_run_off(archive: Archive, entry: Entry, data: Dataset) -> bool:
    """Whether, along the data, it has become a plainer model that the search has too."""
    terms = loose_terms(entry.model, data, "")
    return any(
        _inner(other.model.terms) < _inner(terms)
        and other.evidence.misfit < entry.evidence.misfit + RUN_OFF
        for other in _forms(archive, terms, entry.fit.points)
    )


def supersede(archive: Archive, named: Entry, data: Dataset) -> None:
    """Drop the search's own forms of a mechanism, unless plainer or in need of more freedom."""
    terms = loose_terms(named.model, data, "")
    copies = [
        entry
        for entry in _forms(archive, terms, around(named.fit))
        if _inner(entry.model.terms) >= _inner(terms)
        if archive.score(named) < archive.score(entry) + MARGIN
    ]
    if copies:
        named.frame.names.spelling = max(min(x.unaided for x in copies) - named.unaided, 0)
        archive.drop(copies)


def _forms(archive: Archive, terms: list[Term], points: dict[str, Array]) -> list[Entry]:
    """The search's entries that have these terms, in any spelling, at the `points`."""

    def is_same(ours: Term, theirs: Term) -> bool:
        if ours.state != theirs.state or not theirs.shape.variables <= ours.shape.variables:
            return False
        one, other = (term.shape.evaluate(points, term.inner) for term in (ours, theirs))
        ratios = np.atleast_1d(one / other)
        return ours.id == theirs.id or np.nanstd(ratios) < COPY * abs(np.nanmean(ratios))

    return [
        entry
        for entry in archive.ranked()
        if not entry.frame.proposal and 0 < len(terms) == len(entry.model.terms)
        if all(any(is_same(ours, theirs) for theirs in entry.model.terms) for ours in terms)
    ]


def _inner(terms: Iterable[Term]) -> int:
    return sum(len(term.inner) for term in terms)


def _simpler(archive: Archive, entry: Entry, data: Dataset) -> Iterator[tuple[Proposal, bool]]:
    """Each with whether it is the limit to which a constant had already run off."""
    proposal, model = entry.frame.proposal, entry.model
    assert proposal is not None
    uncertainty = Uncertainty(entry.fit, archive.calibration.effective)
    free = (name for name, c in model.constants.items() if not c.fixed and name.isidentifier())
    errors = {name: uncertainty.relative(name) for name in free}
    doubtful = sorted((x for x in errors if errors[x] > DOUBTFUL), key=lambda x: -errors[x])
    for name, infinite in product(doubtful[:MOST_DOUBTED], (True, False)):
        with suppress(InputError):
            if not infinite or errors[name] > 1:
                variables = (*data.variables, *model.states)
                mechanism = proposal.mechanism.without(name, variables, infinite)
                is_limit = infinite or errors[name] > VANISHED
                cost = proposal.cost + math.log(KEPT / (1 - KEPT)) * (not is_limit)
                yield replace(proposal, mechanism=mechanism, cost=cost), is_limit


def _framed(session: Session, proposal: Proposal, data: Dataset) -> tuple[Frame, Model]:
    """The frame, and the model at its likely values."""
    known, values = read(proposal.mechanism, data), proposal.mechanism.values
    smooth = Smooth(Record.of(data, timings(data)[0], known.origin))
    states = tuple(x for x in known.states if x not in known.velocities.values())
    names, knowledge = Names(session.team.uses_llm), session.context.knowledge
    frame = Frame(known, states, smooth, knowledge, names, is_nearly_whole=True, proposal=proposal)
    hidden = [x for x in known.states if x not in (*smooth.curves(known), *known.starts)]
    starts = {start_of(state) for state in known.states}

    def likely(constant: Constant) -> Constant:
        if constant.fixed:
            return constant
        constant = constant.at(values.get(constant.name, np.nan))
        if constant.name in starts or constant.value <= 0:
            return constant
        # A bound keeps a coefficient linear, which the weak form needs; a logarithm is sturdier.
        return replace(constant, low=0) if frame.weak else replace(constant, log=True)

    model = known.with_starts(dict.fromkeys(hidden, np.nan)).with_constants(likely)
    separate = Sharing.of(session.settings, len(data.experiments)).asked
    return frame, frame.complete(model, (), separate)


def _attempt(archive: Archive, model: Model, frame: Frame, near: Fit | None = None) -> None:
    path, values = (near.path, near.values) if near else (None, None)
    if fit := archive.fitter.fit(model, frame.smooth, archive.calibration.weights, path, values):
        archive.enter(fit, frame)
