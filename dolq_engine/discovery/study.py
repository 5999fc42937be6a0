"""Everything that one search, or one fit of given equations, works on."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.discovery.pool import Pool
from dolq_engine.discovery.prior import Prior
from dolq_engine.discovery.ranking import Entry, Ranking
from dolq_engine.discovery.settings import SearchSettings
from dolq_engine.discovery.skeleton import Skeleton
from dolq_engine.discovery.verdicts import Ledger
from dolq_engine.errors import InputError
from dolq_engine.fitting.series import Series
from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.events import Notice
from dolq_engine.plugin.roles.team import Team

# The user thought of these terms, which makes them about as likely as a product of two states.
SUGGESTED_COST = 3.0
SEPARATE_TRIALS = 2
# An equation is simple if its shapes cost less than this many nats and this many choices of a
# variable. A term is plainly needed if without it the error grows by this factor.
SIMPLE, SIMPLE_CHOICES = 10.0, 4
NEEDED = 1e6


class Study:
    """`derivatives` names unmeasured states that are another's rate: `{"x_dot": "x"}`."""

    def __init__(
        self,
        settings: SearchSettings,
        team: Team,
        context: Context,
        derivatives: Mapping[str, str] | None = None,
        started: float | None = None,
    ) -> None:
        self.settings, self.team, self.context = settings, team, context
        self.started = time.monotonic() if started is None else started
        self.derivatives = dict(derivatives or {})
        data, knowledge = context.data, context.knowledge
        self.skeleton = Skeleton(data, knowledge, self.derivatives)
        self.ledger = Ledger({name: e.sway for name, e in team.evaluators.items()})
        self.pool = Pool(self._allow)
        suggested = [term for text in knowledge.suggested for term in context.parse(text)]
        self.pool.add((replace(term, cost=SUGGESTED_COST) for term in suggested), "suggested")
        series = Series.of(data, self.derivatives)
        lowest = np.fmin.reduce(series.measured)
        positive = {name for name, low in zip(data.state_names, lowest, strict=True) if low >= 0}
        for name, column in zip(data.state_names, series.measured.T, strict=True):
            if name in knowledge.positive and np.nanmedian(np.append(column, 0)) < 0:
                raise InputError(
                    f"[knowledge] calls {name} positive, but its values are mostly negative."
                )
        prior = Prior(self.pool, positive | set(knowledge.positive), self.skeleton.known)
        equal = settings.noise == "equal"
        self.ranking = Ranking(series, prior, team.optimizer, context, equal, self.ledger.shift)
        if series.left_out and started is None:
            context.emit(
                Notice(
                    text=f"Left {series.left_out} outlying value(s) out of the fit.",
                    level="warning",
                )
            )

    @property
    def separate(self) -> bool:
        """Whether the user asked for experiments to have constants of their own."""
        asked = self.settings.constants == "separate" or bool(self.context.knowledge.separate)
        return asked and len(self.ranking.series.rows) > 1

    @property
    def may_separate(self) -> bool:
        return (
            self.settings.constants is None
            and len(self.ranking.series.rows) > 1
            and not self.separate
        )

    def intricacy(self, candidate: Candidate) -> float:
        """What the shapes of the dearest equation cost, as a multiple of what counts as simple."""
        simple = SIMPLE + SIMPLE_CHOICES * math.log(len(self.context.data.variables) - 1)
        return (
            max(self.ranking.prior.structure(candidate.equation(s)) for s in candidate.states)
            / simple
        )

    @property
    def is_settled(self) -> bool:
        """Whether a simple model fits to the last digit, which no further term could better."""
        best = self.ranking.best
        if (
            best is None
            or not self.ranking.is_exact(best.fit)
            or self.intricacy(best.candidate) > 1
        ):
            return not self.skeleton.open
        return min(self.ranking.scored(best).impacts.values(), default=math.inf) > NEEDED

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    @property
    def out_of_time(self) -> bool:
        return self.settings.time_limit is not None and self.seconds > self.settings.time_limit

    def add(self, candidate: Candidate, rows: Array, separate: bool) -> Entry | None:
        """Fit and rank a candidate; if `separate`, with each experiment's own constants."""
        values = np.tile(candidate.values, (len(self.ranking.series.rows) if separate else 1, 1))
        return self.ranking.add(candidate, rows, values, self.context.knowledge.separate or None)

    def try_separate(self) -> None:
        """Let the score decide whether the best models' constants differ between experiments."""
        ranking = self.ranking
        if self.may_separate:
            for entry in ranking.ranked[:SEPARATE_TRIALS]:
                other = len(entry.fit.values) == 1
                if not ranking.has_tried(entry.candidate, other) and not ranking.is_exact(
                    entry.fit
                ):
                    self.add(entry.candidate, entry.fit.path.rows, other)
            ranking.calibrate()

    def permits(self, candidate: Candidate) -> bool:
        """Whether no binding evaluator removes a term. The loop only shows them the best model."""
        own = {term.id for term in candidate.terms}
        return not any(
            finding.vote == "remove" and finding.term.id in own
            for judge in self.team.evaluators.values()
            if judge.sway == math.inf and not judge.uses_llm
            for finding in judge.evaluate(candidate, self.context)
        )

    def _allow(self, term: Term) -> Term | None:
        if all(judge.admits(term, self.context) for judge in self.team.evaluators.values()):
            return self.context.knowledge.bound(term, self.context.data.variables)
        return None
