"""What the rounds so far have taught."""

from dataclasses import dataclass, field
from typing import Literal

from dolq_engine.arrays import Array
from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Term

Vote = Literal["keep", "hold", "remove"]


@dataclass(frozen=True)
class Finding:
    """An evaluator's vote on one term."""

    term: Term
    vote: Vote
    reason: str = ""


@dataclass(frozen=True)
class Scored:
    """A fitted candidate. Lower scores are better; `errors` is each state's MSE over variance.

    `impacts` gives, by term id, the factor by which the error grows if the term is zeroed.
    """

    candidate: Candidate
    score: float
    errors: dict[str, float]
    impacts: dict[str, float] = field(default_factory=dict)


@dataclass
class Feedback:
    """The state of the search. Only `insight` is for components to change.

    `current` is the candidate under evaluation and `previous` the one of the round before;
    `rivals` score about as well as `best`, which is `adequate` if it explains the data, and
    `simple` if its terms are few and common. `verdicts` combine the last round's votes, and `bans`
    are the terms removed so far. `points` samples every variable along the smoothed trajectories;
    `unexplained` is, at those points, each state's rate less the best candidate's.
    """

    round: int = 1
    best: Scored | None = None
    current: Scored | None = None
    previous: Scored | None = None
    rivals: tuple[Scored, ...] = ()
    adequate: bool = False
    verdicts: tuple[Finding, ...] = ()
    bans: tuple[Term, ...] = ()
    insight: str = ""
    points: dict[str, Array] = field(default_factory=dict)
    unexplained: dict[str, Array] = field(default_factory=dict)
    simple: bool = True
