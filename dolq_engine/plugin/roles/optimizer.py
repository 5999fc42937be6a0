"""Optimizers fit a candidate's constants to the measurements."""

from abc import abstractmethod

from dolq_engine.arrays import Array
from dolq_engine.plugin.roles.component import Component
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.problems import Problem


class Optimizer(Component):
    @abstractmethod
    def minimize(self, problem: Problem, context: Context) -> Array:
        """The best values found."""
