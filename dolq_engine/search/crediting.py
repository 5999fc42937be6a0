"""The names that proposers and evaluators gave, carried into the answer."""

from dolq_engine.model.model import Model
from dolq_engine.model.parts import GIVEN
from dolq_engine.model.writing import Listing
from dolq_engine.plugin.roles.evaluator import Evaluator
from dolq_engine.plugin.roles.proposer import Proposer
from dolq_engine.results.answer import Answer, Credit, Remark, TermReport
from dolq_engine.search.frame import Proposal
from dolq_engine.search.session import Session


def credited(
    answer: Answer, session: Session, proposal: Proposal | None, model: Model, written: Listing
) -> Answer:
    labels, meanings = session.jury.labels, dict[str, Remark]()
    for process in model.processes:
        own = (process.coefficient, *process.law.constants)
        for by, label in (labels[t.id] for t in model.terms_of(process) if t.id in labels):
            for name, text in zip(own, label.constants, strict=False):
                if text and name in written.names and name not in written.ratios:
                    meanings.setdefault(written.names[name][0], Remark(text=text, by=by))
    credit = None
    if proposal:
        mechanism, by = proposal.mechanism, proposal.origin
        credit = Credit(name=mechanism.name, reason=mechanism.reason, by=by)
        said = {name.removesuffix("(0)"): text for name, text in mechanism.meanings.items()}
        known = {*answer.constants, *model.states} - set(session.context.data.state_names)
        meanings |= {x: Remark(text=text, by=by) for x, text in said.items() if text and x in known}

    def named(term: TermReport) -> TermReport:
        process = None
        if proposal and term.origin == GIVEN:
            process = Remark(text=term.reason, by=proposal.origin) if term.reason else None
            term = term.model_copy(update={"origin": proposal.origin, "reason": ""})
        if process is None and term.id in labels and (text := labels[term.id][1].process):
            process = Remark(text=text, by=labels[term.id][0])
        return term.model_copy(update={"process": process})

    team = session.team
    members: dict[str, Proposer | Evaluator] = {**team.proposers, **team.evaluators}
    return answer.model_copy(
        update={
            "terms": [named(term) for term in answer.terms],
            "mechanism": credit,
            "meanings": meanings,
            "llm_components": [name for name, member in members.items() if member.uses_llm],
        }
    )
