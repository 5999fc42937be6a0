"""Integrators carry states forward in time."""

from abc import abstractmethod
from dataclasses import dataclass

from dolq_engine.arrays import Array
from dolq_engine.model.systems import Candidate
from dolq_engine.plugin.roles.component import Component


@dataclass(frozen=True, eq=False)
class Hops:
    """Many short initial-value problems of one system, a row each.

    The columns of `starts` are the `variables`: time, the states, the inputs. Over a hop's span
    each input changes at its rate in `slopes`. `values` stand in for `candidate.values`. A state's
    error should stay below `tolerance * (abs(state) + floor)`, with its entry in `floors`.
    """

    candidate: Candidate
    variables: tuple[str, ...]
    starts: Array
    spans: Array
    slopes: Array
    values: Array
    tolerance: float
    floors: Array


class Integrator(Component):
    @abstractmethod
    def advance(self, hops: Hops) -> Array:
        """The states at the end of each hop, after a bounded effort; NaN where it failed."""
