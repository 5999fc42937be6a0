"""What evaluators say, and what the rounds so far have taught."""

import math
from dataclasses import dataclass, field
from typing import Literal

from dolq_engine.arrays import Array
from dolq_engine.model.hypothesis import Mechanism
from dolq_engine.model.model import Model
from dolq_engine.model.terms import Term

Vote = Literal["keep", "hold", "remove"]


@dataclass(frozen=True)
class Finding:
    """An evaluator's vote on one term."""

    term: Term
    vote: Vote
    reason: str = ""


@dataclass(frozen=True)
class Objection:
    """Rejects the whole candidate, or with finite `nats` makes its score that much worse.

    It may be `against` one of the candidate's rivals instead.
    """

    reason: str
    nats: float = math.inf
    against: Model | None = None


@dataclass(frozen=True)
class Label:
    """What the field calls a term's process, and each of its constants in turn."""

    term: Term
    process: str
    constants: tuple[str, ...] = ()


@dataclass(frozen=True)
class Insight:
    """Advice to the proposers, which replaces the last."""

    text: str


@dataclass(frozen=True)
class Scored:
    """A fitted candidate, whose constants have their intervals. Lower scores are better.

    For each column, `errors` has its MSE over its variance, and `residuals` its measurements less
    the model, at the `times`. `impacts` gives, by term id, the factor by which the error grows if
    the term is zeroed. `mechanism` is there if the candidate was proposed as one.
    """

    candidate: Model
    score: float
    errors: dict[str, float]
    impacts: dict[str, float] = field(default_factory=dict)
    residuals: dict[str, Array] = field(default_factory=dict, compare=False)
    times: dict[str, Array] = field(default_factory=dict, compare=False)
    mechanism: Mechanism | None = None


@dataclass(frozen=True)
class Trial:
    """How a mechanism fared. Without a fit, `problem` says why; `readable` if not for its text.

    Its score is `behind` the best by so many nats, of which `misfit` are for its errors and the
    rest for its constants and its prior.
    """

    mechanism: Mechanism
    scored: Scored | None = None
    problem: str = ""
    readable: bool = True
    behind: float = 0.0
    misfit: float = 0.0


@dataclass(frozen=True, eq=False)
class Regression:
    """A rate `f` at the `points` leaves the squared error `|f @ weights - target|²`.

    `count` is the effective number of measurements, `floor` the error that counts as none, and
    `rate` the typical size of the rate. An equation with more constants than `room` fits anything.
    A `positive` state never goes below zero.
    """

    state: str
    points: dict[str, Array]
    weights: Array
    target: Array
    count: float
    floor: float
    rate: float
    room: int
    positive: bool


@dataclass(frozen=True)
class Feedback:
    """The state of the search.

    `current` is the candidate under evaluation and `previous` the one of the round before;
    `rivals` score about as well as `best`, which is `adequate` if it explains the data, and
    `simple` if its terms are few and common. `verdicts` combine the last round's votes, and `bans`
    are the terms removed so far. `points` samples every variable along the smoothed trajectories;
    `unexplained` is, at those points, each state's rate less the best candidate's.

    `trials` has the mechanisms proposed so far, and `noise` the share of each column's variance
    that looks like noise. This round's votes are `heard` if an LLM is being asked for terms.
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
    trials: tuple[Trial, ...] = ()
    noise: dict[str, float] = field(default_factory=dict)
    heard: bool = True
