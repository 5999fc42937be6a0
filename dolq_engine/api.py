"""Everything that a plugin needs. Import from here and nowhere else in dolq-engine."""

from dolq_engine.arrays import Array, triangle_of
from dolq_engine.cores import side_by_side
from dolq_engine.data.dataset import Dataset, Experiment, Variable
from dolq_engine.errors import DolqError, InputError, LLMError, ParseError
from dolq_engine.hookspecs import hookimpl
from dolq_engine.inference.rates import RateProblem
from dolq_engine.llm.http import Response, fetch, origin, probe
from dolq_engine.llm.prompts import render
from dolq_engine.llm.schemas import object_of, without
from dolq_engine.llm.text import dig, plain
from dolq_engine.model.constants import Constant
from dolq_engine.model.functions import FUNCTIONS, symbol
from dolq_engine.model.hypothesis import Mechanism
from dolq_engine.model.model import Model
from dolq_engine.model.reading import parse_equation
from dolq_engine.model.shapes import Shape
from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.backend import Backend, Reply, Request, TransientError
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.evaluator import Evaluator
from dolq_engine.plugin.roles.events import Event, Leading, Notice, RoundFinished
from dolq_engine.plugin.roles.feedback import (
    Feedback,
    Finding,
    Insight,
    Label,
    Objection,
    Regression,
    Scored,
    Trial,
    Vote,
)
from dolq_engine.plugin.roles.integrator import Integrator
from dolq_engine.plugin.roles.method import Method
from dolq_engine.plugin.roles.optimizer import Optimizer
from dolq_engine.plugin.roles.problems import Objective, Problem, Step
from dolq_engine.plugin.roles.proposer import Proposer
from dolq_engine.simulation.hops import Hops
from dolq_engine.simulation.paths import Follow, Journey, Path

Candidate = Model  # a model under trial

__all__ = [
    "FUNCTIONS",
    "Array",
    "Backend",
    "Candidate",
    "Constant",
    "Context",
    "Dataset",
    "DolqError",
    "Evaluator",
    "Event",
    "Experiment",
    "Feedback",
    "Finding",
    "Follow",
    "Hops",
    "InputError",
    "Insight",
    "Integrator",
    "Journey",
    "LLMError",
    "Label",
    "Leading",
    "Mechanism",
    "Method",
    "Model",
    "Notice",
    "Objection",
    "Objective",
    "Optimizer",
    "ParseError",
    "Path",
    "Problem",
    "Proposer",
    "RateProblem",
    "Regression",
    "Reply",
    "Request",
    "Response",
    "RoundFinished",
    "Scored",
    "Shape",
    "Step",
    "Term",
    "TransientError",
    "Trial",
    "Variable",
    "Vote",
    "dig",
    "fetch",
    "hookimpl",
    "object_of",
    "origin",
    "parse_equation",
    "plain",
    "probe",
    "render",
    "side_by_side",
    "symbol",
    "triangle_of",
    "without",
]
