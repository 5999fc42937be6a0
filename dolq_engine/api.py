"""Everything that a plugin needs. Import from here and nowhere else in dolq-engine."""

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Dataset, Experiment, Variable
from dolq_engine.errors import DolqError, InputError, LLMError, ParseError
from dolq_engine.hookspecs import hookimpl
from dolq_engine.llm.http import Response, fetch, origin, probe
from dolq_engine.llm.prompts import render
from dolq_engine.llm.schemas import object_of, without
from dolq_engine.llm.text import dig, plain
from dolq_engine.model.functions import FUNCTIONS, symbol
from dolq_engine.model.parsing import parse_equation
from dolq_engine.model.shapes import Shape
from dolq_engine.model.systems import Candidate
from dolq_engine.model.terms import Constant, Term
from dolq_engine.plugin.roles.backend import Backend, Reply, Request, TransientError
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.evaluator import Evaluator
from dolq_engine.plugin.roles.events import Event, Notice, RoundFinished
from dolq_engine.plugin.roles.feedback import Feedback, Finding, Scored, Vote
from dolq_engine.plugin.roles.integrator import Hops, Integrator
from dolq_engine.plugin.roles.optimizer import Optimizer, Problem
from dolq_engine.plugin.roles.proposer import Proposer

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
    "Hops",
    "InputError",
    "Integrator",
    "LLMError",
    "Notice",
    "Optimizer",
    "ParseError",
    "Problem",
    "Proposer",
    "Reply",
    "Request",
    "Response",
    "RoundFinished",
    "Scored",
    "Shape",
    "Term",
    "TransientError",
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
    "symbol",
    "without",
]
