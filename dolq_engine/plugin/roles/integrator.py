"""Integrators carry states forward in time."""

from abc import abstractmethod

from dolq_engine.arrays import Array
from dolq_engine.model.model import Model
from dolq_engine.plugin.roles.component import Component
from dolq_engine.simulation.hops import Hops
from dolq_engine.simulation.paths import Follow


class Integrator(Component):
    @abstractmethod
    def advance(self, hops: Hops) -> Array:
        """The states at the end of each hop, after a bounded effort; NaN where it failed."""

    def follower(self, model: Model) -> Follow | None:
        """Optional, for PEtab problems: what solves one `Journey`, or gives None if it fails."""
        return None
