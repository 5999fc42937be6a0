"""The names that proposers and evaluators gave, carried into the answer."""

from collections.abc import Iterator

from dolq_engine.model.model import Model
from dolq_engine.model.parts import GIVEN
from dolq_engine.model.writing import Listing
from dolq_engine.plugin.roles.evaluator import Evaluator
from dolq_engine.plugin.roles.proposer import Proposer
from dolq_engine.results.answer import Answer, Credit, Remark
from dolq_engine.search.frame import Proposal
from dolq_engine.search.session import Session


def credited(
    answer: Answer, session: Session, proposal: Proposal | None, model: Model, written: Listing
) -> Answer:
    """A mechanism's own names come before an evaluator's."""
    labels, ids = session.jury.labels.items(), {term.id for term in answer.terms}
    processes = {id: Remark(text=x.process, by=by) for id, (by, x) in labels if id in ids}
    meanings, terms, credit = dict(_labelled(session, model, written)), answer.terms, None
    if proposal:
        mechanism, by = proposal.mechanism, proposal.origin
        credit = Credit(name=mechanism.name, reason=mechanism.reason, by=by)
        said = {name.removesuffix("(0)"): text for name, text in mechanism.meanings.items()}
        known = {*answer.constants, *model.states} - set(session.context.data.state_names)
        meanings |= {x: Remark(text=text, by=by) for x, text in said.items() if text and x in known}
        own = [term for term in terms if term.origin == GIVEN]
        processes |= {term.id: Remark(text=term.reason, by=by) for term in own if term.reason}
        terms = [
            t.model_copy(update={"origin": by, "reason": ""}) if t in own else t for t in terms
        ]
    members: dict[str, Proposer | Evaluator] = {**session.team.proposers, **session.team.evaluators}
    return answer.model_copy(
        update={
            "terms": terms,
            "mechanism": credit,
            "processes": {id: remark for id, remark in processes.items() if remark.text},
            "meanings": meanings,
            "llm_components": [name for name, member in members.items() if member.uses_llm],
        }
    )


def _labelled(session: Session, model: Model, written: Listing) -> Iterator[tuple[str, Remark]]:
    """A constant that is now written as a ratio no longer means what it was called."""
    labels = session.jury.labels
    for process in reversed(model.processes):
        own = (process.coefficient, *process.law.constants)
        for by, label in (labels[t.id] for t in model.terms_of(process) if t.id in labels):
            for name, text in zip(own, label.constants, strict=False):
                if text and name in written.names and name not in written.ratios:
                    yield written.names[name][0], Remark(text=text, by=by)
