"""Help for testing plugins. Derive a pytest class from your role's contract:

class TestNoClock(EvaluatorContract):
    component = NoClock()
"""

from dolq_engine.testing.backends import BackendContract
from dolq_engine.testing.evaluators import EvaluatorContract
from dolq_engine.testing.integrators import IntegratorContract
from dolq_engine.testing.optimizers import OptimizerContract
from dolq_engine.testing.proposers import ProposerContract
from dolq_engine.testing.samples import candidate, sample_context
from dolq_engine.testing.scripted import Scripted

__all__ = [
    "BackendContract",
    "EvaluatorContract",
    "IntegratorContract",
    "OptimizerContract",
    "ProposerContract",
    "Scripted",
    "candidate",
    "sample_context",
]
