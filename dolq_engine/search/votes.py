"""What the evaluators said, combined: votes with their bans and forgetting, and objections."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dolq_engine.model.model import Model
from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.feedback import Finding, Objection

_ORDER = ("remove", "hold", "keep")
HOLDS = 3


@dataclass
class Ledger:
    """`sways` gives each evaluator's most influence on a score, in nats, by its name."""

    sways: Mapping[str, float]
    votes: dict[str, dict[str, Finding]] = field(default_factory=dict)
    bans: dict[str, Term] = field(default_factory=dict)
    forbidden: dict[str, Finding] = field(default_factory=dict)
    objections: dict[Hashable, dict[str, Objection]] = field(default_factory=dict)
    _holds: dict[str, int] = field(default_factory=dict)
    _firm: set[str] = field(default_factory=set)
    _credit: dict[str, float] = field(default_factory=dict)

    def record(self, evaluator: str, findings: Iterable[Finding]) -> list[Finding]:
        findings = list(findings)
        for finding in findings:
            if finding.vote not in _ORDER:
                raise ValueError(f"{evaluator} voted {finding.vote!r}; a vote is one of {_ORDER}")
        for finding in sorted(findings, key=lambda finding: -_ORDER.index(finding.vote)):
            self.votes.setdefault(finding.term.id, {})[evaluator] = finding
            if finding.vote == "remove" and self.sways[evaluator] == math.inf:
                self.forbidden[finding.term.id], self.bans[finding.term.id] = finding, finding.term
        return findings

    def object(self, evaluator: str, model: Model, objections: Sequence[Objection]) -> None:
        """An evaluator's objections to a model replace its earlier ones."""
        if any(not objection.nats >= 0 for objection in objections):
            raise ValueError(f"{evaluator} gave an objection whose nats are not zero or more")
        own = self.objections.setdefault(model.structure, {})
        own.pop(evaluator, None)
        if objections:
            nats = min(sum(objection.nats for objection in objections), self.sways[evaluator])
            own[evaluator] = Objection("; ".join(x.reason for x in objections), nats)

    def lowest(self, term: Term) -> Finding | None:
        votes = self.votes.get(term.id, {}).values()
        return min(votes, key=lambda finding: _ORDER.index(finding.vote), default=None)

    def close_round(self, terms: Iterable[Term]) -> tuple[Finding, ...]:
        """The verdict on each of the terms voted on this round; a third hold in a row removes."""
        verdicts = []
        for term in {term.id: term for term in terms}.values():
            verdict = self.lowest(term)
            if verdict is None:
                continue
            self._holds[term.id] = self._holds.get(term.id, 0) + 1 if verdict.vote == "hold" else 0
            if self._holds[term.id] == HOLDS:
                self._holds[term.id] = 0
                verdict = Finding(term, "remove", f"held {HOLDS} times in a row: {verdict.reason}")
                for evaluator, finding in list(self.votes[term.id].items()):
                    if finding.vote == "hold" and self.sways[evaluator] == math.inf:
                        self.record(evaluator, [verdict])
            if verdict.vote == "remove":
                self.bans[term.id] = term
            verdicts.append(verdict)
        return tuple(verdicts)

    def forget(self, chance: float, rng: np.random.Generator) -> None:
        """Lift some of the bans that are not binding."""
        lifted = [
            name for name in self.bans if name not in self.forbidden and rng.random() < chance
        ]
        self.bans = {name: term for name, term in self.bans.items() if name not in lifted}

    def weigh_judges(self, firm: Sequence[Term]) -> None:
        """An evaluator that condemns terms which the data leave no doubt about loses its sway."""
        self._firm = {term.id for term in firm}
        for evaluator in self.sways:
            votes = [self.votes.get(term.id, {}).get(evaluator) for term in firm]
            wrong = [finding.vote == "remove" for finding in votes if finding]
            if wrong:
                self._credit[evaluator] = max(1 - 2 * sum(wrong) / len(wrong), 0)

    def penalty(self, model: Model) -> float:
        """What is added to a score: objections, a sway for a removal, and half for a doubt."""
        objections = self.objections.get(model.structure, {})
        advisers = {name: sway for name, sway in self.sways.items() if 0 < sway < math.inf}
        names = [term.id for term in model.terms] if self.forbidden or advisers else []
        if any(name in self.forbidden for name in names):
            return math.inf
        total = sum(x.nats for name, x in objections.items() if name not in advisers)
        for evaluator, sway in advisers.items():
            blame = 0.0
            if any(evaluator in votes for votes in self.votes.values()):
                findings = [self.votes.get(name, {}).get(evaluator) for name in names]
                votes = [finding.vote if finding else "hold" for finding in findings]
                # Terms that all the close rivals share say nothing about which of them is right.
                open_votes = [
                    v for v, name in zip(votes, names, strict=True) if name not in self._firm
                ]
                blame = max((1 - _ORDER.index(vote) / 2 for vote in open_votes), default=0)
            objection = objections.get(evaluator, Objection("", 0))
            total += self._credit.get(evaluator, 1.0) * min(sway * blame + objection.nats, sway)
        return total
