"""What is settled before a search starts: the states, the known terms, how the table is read."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dolq_engine.data.dataset import Dataset, Variable
from dolq_engine.errors import InputError, unknown
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.inference.weak import WeakForm
from dolq_engine.model.constants import Constant
from dolq_engine.model.hypothesis import Mechanism
from dolq_engine.model.knowledge import Knowledge
from dolq_engine.model.model import Model
from dolq_engine.model.parsing import parse_terms
from dolq_engine.model.parts import GIVEN
from dolq_engine.model.reading import read_model
from dolq_engine.model.terms import Term
from dolq_engine.scoring.prior import MISSING, Names, Prior
from dolq_engine.search.conservation import conserve
from dolq_engine.search.doses import dosed
from dolq_engine.search.gauge import held

# The prior chance of second order, and of each course of the inputs but the one that they suggest.
SECOND_ORDER, RETIMED = 0.25, 0.05
# The same of a delay, and of each state that was not measured and is no rate.
UNSEEN = 0.02
# An equation is simple if its shapes, and 2 for each term, cost less than this many nats and this
# many choices of a variable.
SIMPLE, SIMPLE_CHOICES = 16.0, 6
# Screening around a fit costs the fourth power of the states. Beyond so many, it is rationed.
WIDE_SYSTEM = 12


@dataclass(frozen=True)
class Proposal:
    """A mechanism and its proposer. The prior charges `cost`, and `unnamed` had nobody named it."""

    mechanism: Mechanism
    origin: str
    cost: float
    unnamed: float


@dataclass(frozen=True, eq=False)
class Frame:
    """The `known` model is in every candidate. The search adds to the `open` equations.

    The search brought in the `unmeasured` states, so their scale is arbitrary.
    """

    known: Model
    open: tuple[str, ...]
    smooth: Smooth
    knowledge: Knowledge
    names: Names
    is_retimed: bool = False
    unmeasured: tuple[str, ...] = ()
    is_autonomous: bool = False
    is_nearly_whole: bool = False
    proposal: Proposal | None = None  # where the known model came from, if not from the user

    @staticmethod
    def of(smooth: Smooth, knowledge: Knowledge, names: Names, order: int = 1) -> Frame:
        """At second order each state gets an unmeasured rate, and the equations are for those."""
        data, equations = smooth.record.data, dict[str, str]()
        for state in data.state_names if order == 2 else ():
            name = f"{state.rstrip('_')}_dot"
            while name in (*data.variables, *equations.values()):
                name += "2"
            equations[state] = name
        states = (*data.state_names, *equations.values())
        variables = (*data.variables, *equations.values())
        knowledge.check_names(states, variables)
        equations |= knowledge.equations
        for state in knowledge.terms.keys() & equations.keys():
            raise InputError(
                f"[knowledge] gives both the whole equation of {state} and terms of it."
            )
        lines = [f"{state}' = {text}" for state, text in equations.items()]
        terms = [(x, text) for x, texts in knowledge.terms.items() for text in texts]
        named = {
            x: [t for s, t in terms if s == x and _is_named(t, variables)] for x in knowledge.terms
        }
        lines += [f"{state}' = {' + '.join(texts)}" for state, texts in named.items() if texts]
        known = read_model(lines, data.input_names, (), states, whole=False)
        plain = (
            t for x, text in terms if text not in named[x] for t in parse_terms(text, x, variables)
        )
        known = known.with_terms(
            replace(t, origin=GIVEN, constants=(Constant(), *t.constants[1:])) for t in plain
        )
        open_ = tuple(state for state in states if state not in equations)
        return Frame(
            dosed(constrained(known, knowledge, variables), smooth), open_, smooth, knowledge, names
        )

    @cached_property
    def data(self) -> Dataset:
        """The data as components see them, with a column for each state."""
        data = self.smooth.record.data
        data = data.arranged(list(dict.fromkeys((*self.known.states, *data.state_names))))
        # A delayed variable that terms may name is shown as one more input.
        names = [delay.name for delay in self.known.delays if delay.name.isidentifier()]
        padded = (
            replace(e, inputs=np.pad(e.inputs, ((0, 0), (0, len(names))))) for e in data.experiments
        )
        inputs = (*data.inputs, *map(Variable, names))
        return replace(data, inputs=inputs, experiments=tuple(padded)) if names else data

    @property
    def is_wide(self) -> bool:
        return len(self.open) > WIDE_SYSTEM

    @cached_property
    def weak(self) -> WeakForm | None:
        """None unless the data show every state."""
        seen = len(self.smooth.curves(self.known)) == len(self.known.states)
        return WeakForm(self.smooth, self.known) if seen else None

    @cached_property
    def prior(self) -> Prior:
        record, positions = self.smooth.record, self.known.velocities
        own = {state: {state, positions.get(state, state)} for state in self.open}
        base = -math.log(SECOND_ORDER) * any(
            x in positions for x in self.open if x not in record.columns
        )
        base -= math.log(UNSEEN) * (
            len(self.unmeasured) + sum(x.name.isidentifier() for x in self.known.delays)
        )
        base -= math.log(RETIMED) * self.is_retimed
        base += self.proposal.cost if self.proposal else 0
        return Prior(
            own,
            len(self.data.variables) - 1,
            self.names,
            base,
            MISSING if self.is_nearly_whole else None,
        )

    @cached_property
    def unaided(self) -> Prior:
        """The prior if nothing had been named."""
        proposal = self.proposal and replace(self.proposal, cost=self.proposal.unnamed)
        return replace(self, names=Names(), proposal=proposal).prior

    @cached_property
    def positive(self) -> frozenset[str]:
        """The states that never go below zero."""
        record = self.smooth.record
        values = {name: record.value[own] for name, own in record.columns.items()}
        for name in values.keys() & set(self.knowledge.positive):
            if np.median(values[name]) < 0:
                raise InputError(
                    f"[knowledge] calls {name} positive, but its values are mostly negative."
                )
        return self.smooth.positive.union(self.knowledge.positive, self.unmeasured)

    def complete(self, known: Model, terms: Iterable[Term], separate: bool = False) -> Model:
        """The `known` part with these terms, and with what the conserved sums demand.

        If `separate`, each experiment has constants of its own.
        """
        model = known.with_terms(terms)
        if sums := self.knowledge.sums(model.states):
            model = conserve(model, sums, self.open)
        if self.unmeasured:
            model = held(model, self.unmeasured)
        return separated(model, separate) if not self.knowledge.separate else model

    def intricacy(self, model: Model, prior: Prior | None = None) -> float:
        """What the costliest equation's shapes cost, as a multiple of what counts as simple."""
        simple = SIMPLE + SIMPLE_CHOICES * math.log(len(self.data.variables) - 1)
        equations = (chosen(model.equation(state)) for state in self.open)
        costs = ((prior or self.prior).structure(terms) + 2 * len(terms) for terms in equations)
        return max(costs, default=0) / simple


def chosen(terms: Iterable[Term]) -> list[Term]:
    """The terms that the search chose."""
    return [term for term in terms if term.origin != GIVEN]


def known_part(model: Model) -> Model:
    """The model without the processes that the search chose."""
    return model.with_processes(p for p in model.processes if p.origin == GIVEN)


def separated(model: Model, separate: bool) -> Model:
    """With each experiment's own constants, or with only its own starts."""

    def varied(constant: Constant) -> Constant:
        varies = not constant.fixed and (separate or constant.name.endswith("(0)"))
        return constant if varies == constant.varies else replace(constant, varies=varies)

    return model.with_constants(varied)


def is_separate(model: Model) -> bool:
    return any(c.varies and not name.endswith("(0)") for name, c in model.constants.items())


def constrained(model: Model, knowledge: Knowledge, variables: Sequence[str]) -> Model:
    """The user's model with the values and ranges that they know."""
    for name in (*knowledge.constants, *knowledge.separate):
        if name not in model.constants:
            raise unknown(
                "constant in [knowledge]", name, (n for n in model.constants if n[0] != "_")
            )
    model = model.with_constants(knowledge.constant)
    table = dict(model.constants)
    for process in model.processes:
        for term in model.terms_of(process):
            if objection := knowledge.objection(term, variables):
                raise InputError(
                    f"[knowledge] contradicts itself: {term} is given, but {objection}."
                )
            amount = process.yields(model.named)[term.state]
            bounded = knowledge.bound(term, variables).constants[0]
            if process.coefficient and math.isfinite(amount):
                own = bounded.times(1 / amount)
                table[process.coefficient] = replace(
                    table[process.coefficient], low=own.low, high=own.high
                )
    return replace(model, constants=table)


def _is_named(text: str, variables: Sequence[str]) -> bool:
    """Whether a known term names a constant. The numbers of one that does not are fitted."""
    return any(c.name for term in parse_terms(text, "", variables) for c in term.constants)
