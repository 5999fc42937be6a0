"""What came of a trial: a row of the benchmark's JSON."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from dolq_engine.bench.equations import substitute
from dolq_engine.bench.judging import Judgement, judge
from dolq_engine.bench.trials import Condition, Trial
from dolq_engine.bench.unmeasured import judge_unmeasured
from dolq_engine.data.dataset import Dataset
from dolq_engine.errors import LLMError, ParseError
from dolq_engine.examples.systems import read, state_names
from dolq_engine.model.reading import parse_system
from dolq_engine.results.answer import Estimate, Part, Verdict


class Checked(Estimate):
    """A constant of the answer, with the value at which the answer would be the truth."""

    state: str
    shape: str
    true: float | None


class Outcome(Part):
    """`equations` are as found; `answer` is the same in `x0`, `x1`, ... and the suite's units.

    `true_score` and `answer_score` are both models' scores after a refit, taken for each miss.
    The `fault` is the search's if the truth scores better, and otherwise the score's or the data's.
    `rational` marks the systems whose terms keep their form in any units.
    """

    method: str
    suite: str
    id: int
    system: str
    rational: bool
    condition: Condition
    seed: int
    seconds: float
    cpu_seconds: float
    failure: str | None = None
    equations: dict[str, str] = Field(default_factory=dict)
    answer: tuple[str, ...] = ()
    judgement: Judgement = Judgement()
    verdict: Verdict | None = None
    constants: tuple[Checked, ...] = ()
    tokens: int = 0
    requests: int = 0
    models: tuple[str, ...] = ()
    true_score: float | None = None
    answer_score: float | None = None
    fault: Literal["search", "score or data"] | None = None


def attempt[T](
    trial: Trial, method: str, data: Dataset, find: Callable[[Dataset], T]
) -> tuple[Outcome, T | None]:
    """Time `find`, which is given nothing but the data. A crash is a miss, and is recorded."""
    found, failure = None, None
    wall, cpu = time.perf_counter(), time.process_time()
    try:
        found = find(data)
    except LLMError:
        raise  # every other trial would fail alike
    except Exception as error:
        failure = f"{type(error).__name__}: {error}"
    outcome = Outcome(
        seconds=time.perf_counter() - wall,
        cpu_seconds=time.process_time() - cpu,
        method=method,
        suite=trial.suite,
        id=trial.system.id,
        system=trial.system.name,
        rational=all(
            factor.expression.is_rational_function()
            for term in read(trial.system.rhs).terms
            for factor in term.shape.factors
        ),
        condition=trial.condition,
        seed=trial.seed,
        failure=failure,
    )
    return outcome, found


def judged(
    outcome: Outcome,
    trial: Trial,
    data: Dataset,
    equations: Mapping[str, str],
    starts: Sequence[Mapping[str, float]] = ({},),
) -> Outcome:
    """An answer with a delay is a miss, as is one that adds a state where all were measured.

    `starts` are those that the method fitted, one for each experiment.
    """
    news: dict[str, Any] = {"equations": dict(equations)}
    system, others = trial.system, [x for x in equations if x not in data.state_names]
    if not equations.keys() >= set(data.state_names):  # a column is a formula of other states
        return outcome.model_copy(update=news)
    plain = dict(zip([*data.state_names, *others], state_names(len(equations)), strict=True))
    units = replace(trial.units, factors=trial.units.factors + (1.0,) * len(others))
    try:
        if not parse_system(equations).delays and (system.measured or not others):
            answer = units.inverse.equations(substitute([equations[s] for s in plain], plain))
            guesses = [[start[state] for state in others] for start in starts]
            judgement = (
                judge_unmeasured(system, answer, guesses)
                if system.measured
                else judge(system, answer)
            )
            news |= {"judgement": judgement, "answer": answer}
    except ParseError as error:
        news["failure"] = str(error)
    return outcome.model_copy(update=news)
