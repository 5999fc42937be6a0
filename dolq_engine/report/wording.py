"""The sentences that the terminal and the page share."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from dolq_engine.data.dataset import Dataset, Variable
from dolq_engine.report.notation import Notation
from dolq_engine.report.numerals import goodness, numeral
from dolq_engine.results.answer import Alternative, Answer
from dolq_engine.results.info import RunInfo

LONGEST_TEXT = 2000
# Past this many states, their R² is given as a range.
MOST_LISTED = 6
# A simulation has drifted if its error is this many times the fit's, and not small anyway.
DRIFT = 10
SMALL_ERROR = 0.003

_STOPS = {
    "rounds": "The search stopped at its limit of rounds",
    "time": "The search stopped at its time limit",
    "tokens": "The search stopped when its tokens were spent",
    "interrupted": "The search was interrupted",
    "failed": "The search could not go on",
}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def visible(text: str) -> str:
    """Text that must stay whole, with escapes for the characters that cannot be printed."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def variables(data: Dataset) -> tuple[Variable, ...]:
    return (data.time, *data.states, *data.inputs)


def label(variable: Variable) -> str:
    """The user's own name, with the unit unless it is in the name."""
    name = variable.column or variable.name
    stated = any(f"{left}{variable.unit}{right}" in name for left, right in ("()", "[]"))
    return f"{name} ({variable.unit})" if variable.unit and not stated else name


def extent(data: Dataset) -> str:
    rows = count(sum(len(experiment.times) for experiment in data.experiments), "row")
    several = len(data.experiments) > 1
    return f"{rows} in {count(len(data.experiments), 'experiment')}" if several else rows


def roles(data: Dataset) -> list[tuple[Variable, str, str]]:
    """Each variable with its role and its range."""
    held = "input, held" if data.hold_inputs else "input, interpolated"
    names = ["time", *["state"] * len(data.states), *[held] * len(data.inputs)]
    spans = []
    for column in data.columns().values():
        known = column[~np.isnan(column)]
        span = f"{numeral(known.min())} to {numeral(known.max())}" if known.size else "empty"
        missing = column.size - known.size
        spans.append(f"{span}, {missing:,} missing" if missing else span)
    return list(zip(variables(data), names, spans, strict=True))


def scores(r2: Mapping[str, float | None]) -> str:
    known = {name: value for name, value in r2.items() if value is not None}
    if len(known) == len(r2) > MOST_LISTED:
        worst = min(known, key=known.__getitem__)
        return f"from {goodness(known[worst])} ({worst}) to {goodness(max(known.values()))}"
    return ", ".join(f"{name} {goodness(value)}" for name, value in r2.items())


def state(values: Mapping[str, float], notation: Notation) -> str:
    return ", ".join(f"{notation.name(name)} = {numeral(x)}" for name, x in values.items())


def fitted_start(answer: Answer, notation: Notation) -> str:
    """Said where the data do not show it. Several experiments have a table instead."""
    [first, *others] = answer.experiments
    if others or set(answer.equations) <= set(answer.r2):
        return ""
    return f"From the fitted start {state(first.start, notation)}."


def lag(model: Alternative, answer: Answer) -> str:
    """How far a model's score is behind the answer's."""
    return f"{model.score - answer.score:+,.1f}"


def tally(answers: Sequence[Answer]) -> str:
    verdicts = Counter(answer.verdict for answer in answers).most_common()
    return f"{count(len(answers), 'problem')}: " + ", ".join(f"{n} {word}" for word, n in verdicts)


def next_experiment(answer: Answer, notation: Notation) -> str:
    if not answer.next_experiment:
        return ""
    return f"Start from {state(answer.next_experiment, notation)}, where the rivals differ most."


def drift(answer: Answer) -> str:
    """Why R² is low, if the fit was far closer than the simulation."""
    errors = [1 - r2 for r2 in answer.r2.values() if r2 is not None]
    fitted = [model.error for model in answer.frontier if model.score == answer.score]
    if not errors or not fitted or np.mean(errors) < DRIFT * max(fitted[0], SMALL_ERROR):
        return ""
    return (
        "The model follows the data from row to row, but one unbroken simulation drifts away "
        "from them and lowers R². That is to be expected if the system is chaotic."
    )


def early_stop(answer: Answer) -> str:
    if answer.stopped == "finished":
        return ""
    return f"{_STOPS[answer.stopped]}; this is the best so far. {answer.failure or ''}".strip()


def effort(answer: Answer, run: RunInfo) -> str:
    took = f"{run.seconds:.1f} s"
    took = f"{count(answer.rounds, 'round')} in {took}" if answer.rounds else f"Fitted in {took}"
    if not run.llm.calls:
        return f"{took}, with no LLM."
    return (
        f"{took}, with {count(run.llm.calls, 'call')} to {', '.join(run.llm.models) or 'the LLM'}: "
        f"{run.llm.input_tokens:,} tokens in, {run.llm.output_tokens:,} out."
    )
