"""The engine on one trial. The truth is looked at only after the engine has answered."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dolq_engine.bench.equations import plainly, rates, substitute
from dolq_engine.bench.judging import box
from dolq_engine.bench.matching import project
from dolq_engine.bench.outcomes import Checked, Outcome, attempt, judged
from dolq_engine.bench.trials import Trial
from dolq_engine.data.dataset import Dataset
from dolq_engine.examples.systems import read
from dolq_engine.model.language import parse_expression
from dolq_engine.model.model import Model
from dolq_engine.model.shapes import SLOTS, Shape
from dolq_engine.model.terms import Term
from dolq_engine.plugin.registry import Registry
from dolq_engine.plugin.roles.context import Context
from dolq_engine.results.answer import Answer, TermReport
from dolq_engine.run import engine
from dolq_engine.run.result import Result
from dolq_engine.run.settings import Settings
from dolq_engine.run.team import assemble, complete
from dolq_engine.search.clock import Clock
from dolq_engine.search.comparison import compare
from dolq_engine.search.session import Session

METHOD = "dolq-engine"


def run_trial(
    trial: Trial,
    settings: Settings,
    described: bool = False,
    records: Path | None = None,
    offline: bool = False,
) -> Outcome:
    """The LLM's replies are kept in the folder `records`, and those that it holds come first."""
    data = trial.data(described)
    if len(data.experiments) > 1:
        settings = settings.model_copy(update={"constants": settings.constants or "shared"})
    # This imports the plugins, which a worker's first trial should not be charged for.
    registry = Registry(settings.plugin, settings.prefer)
    team, record = assemble(settings, registry), records and records / trial.file_name

    def find(data: Dataset) -> Result:
        job = engine.Job(data, complete(settings, registry), offline=offline)
        return engine.play(job, registry, record, engine.ignore)

    outcome, result = attempt(trial, METHOD, data, find)
    if result is None:
        return outcome
    answer, llm = result.answer, result.run.llm
    outcome = judged(outcome, trial, data, answer.equations, [e.start for e in answer.experiments])
    news: dict[str, Any] = {
        "verdict": answer.verdict,
        "failure": answer.failure or outcome.failure,
        "tokens": llm.input_tokens + llm.output_tokens,
        "requests": llm.calls,
        "models": tuple(llm.models),
    }
    if trial.system.measured:  # its constants and its score have no counterpart in the answer
        return outcome.model_copy(update=news)
    truth = _truth(trial, data)
    if outcome.judgement.exact:
        if answer.mechanism is None:  # else its constants are not those of its terms
            news["constants"] = tuple(_checked(answer, truth, trial, data))
    elif outcome.answer and not team.method:  # a plugin's method does not go by the score
        found = read(tuple(answer.equations[s] for s in data.state_names), data.state_names)
        context = Context(data, team.integrator, settings.knowledge)
        true, ours = compare([truth, found], Session(settings, team, context, Clock(None)))
        scores = {"true_score": true, "answer_score": ours}
        news |= {name: score for name, score in scores.items() if math.isfinite(score)}
        news["fault"] = "search" if true < ours else "score or data"
    return outcome.model_copy(update=news)


def _truth(trial: Trial, data: Dataset) -> Model:
    """The true system in the data's names and units."""
    names = dict(zip(trial.system.states, data.state_names, strict=True))
    truth = read(trial.units.equations(trial.system.rhs))
    rhs = [" + ".join(map(plainly, truth.equation(state))) for state in truth.states]
    return read(substitute(rhs, names), data.state_names)


def _checked(answer: Answer, truth: Model, trial: Trial, data: Dataset) -> Iterator[Checked]:
    """The answer may be written unlike the truth, so its own terms are fitted to the true rates."""
    points = trial.units.points(box(trial.system))
    named = dict(zip(data.variables, points, strict=True))
    for state, target in zip(data.state_names, rates(truth, points), strict=True):
        reports = [report for report in answer.terms if report.state == state]
        terms, orders = zip(*(_term(report, data) for report in reports), strict=True)
        fitted = project(terms, named, target)
        for report, term, order in zip(reports, fitted.terms, orders, strict=True):
            for position, constant in zip(order, term.constants, strict=True):
                true = constant.value if math.isfinite(fitted.misfit) else None
                estimate = report.constants[position].model_dump()
                yield Checked(**estimate, state=state, shape=report.shape, true=true)


def _term(report: TermReport, data: Dataset) -> tuple[Term, list[int]]:
    """The reported term, and where each of its constants stands in the report."""
    shape, slots = Shape.of(parse_expression(report.shape, data.variables), data.variables)
    order = [0, *(1 + SLOTS.index(slot.name) for slot in slots)]
    return Term.of(shape).with_values(report.constants[at].value for at in order), order
