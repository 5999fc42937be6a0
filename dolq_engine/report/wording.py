"""The sentences that the terminal and the page share."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Change, Dataset, Variable
from dolq_engine.data.names import listed
from dolq_engine.model.statements import statements
from dolq_engine.report.notation import Notation
from dolq_engine.report.numerals import goodness, numeral
from dolq_engine.results.answer import Alternative, Answer, ExperimentFit, Noise
from dolq_engine.results.info import RunInfo
from dolq_engine.results.stored import variables

LONGEST_TEXT = 2000
# Past this many states, their R² is given as a range.
MOST_LISTED = 6
# A simulation has drifted if its error is this many times the fit's, and not small anyway.
DRIFT = 10
SMALL_ERROR = 0.003
# An additive noise below this share of the proportional one, at every value, goes unsaid.
NEGLIGIBLE = 0.01

_STOPS = {
    "rounds": "stopped at its limit of rounds",
    "time": "stopped at its time limit",
    "tokens": "stopped when its tokens were spent",
    "interrupted": "was interrupted",
    "failed": "could not go on",
}
_COURSES = {"linear": "a straight line", "smooth": "a smooth curve"}


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def visible(text: str) -> str:
    """Text that must stay whole, with escapes for the characters that cannot be printed."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def labels(data: Dataset) -> dict[str, str]:
    return {variable.name: label(variable) for variable in variables(data)}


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
    drive = "input" if data.hold_inputs else "input, interpolated"
    names = ["time", *["state"] * len(data.states), *[drive] * len(data.inputs)]
    names += ["dose"] * len(data.doses)
    spans = []
    for column in data.columns().values():
        missing = np.isnan(column).sum()
        spans.append(f"{_span(column)}, {missing:,} missing" if missing else _span(column))
    for column in np.vstack([experiment.doses for experiment in data.experiments]).T:
        spans.append(f"{_span(column)}, in {count(np.isfinite(column).sum(), 'row')}")
    return list(zip(variables(data), names, spans, strict=True))


def _span(column: Array) -> str:
    known = column[~np.isnan(column)]
    return f"{numeral(known.min())} to {numeral(known.max())}" if known.size else "empty"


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


def same_start(answer: Answer) -> bool:
    return all(fit.start == answer.experiments[0].start for fit in answer.experiments)


def starts(answer: Answer) -> str:
    """The heading for the starting states."""
    times = [statement.time for statement in statements(answer.model) if statement.kind == "start"]
    return f"Start, at t = {numeral(times[0], 12)}" if times else "Start, at the first row"


def lag(model: Alternative, answer: Answer) -> str:
    """How far a model's score is behind the answer's."""
    return f"{model.score - answer.score:+,.1f}"


def tally(answers: Sequence[Answer]) -> str:
    verdicts = Counter(answer.verdict for answer in answers).most_common()
    return f"{count(len(answers), 'problem')}: " + ", ".join(f"{n} {word}" for word, n in verdicts)


def next_experiment(answer: Answer, notation: Notation) -> str:
    if not answer.next_experiment:
        return ""
    start = {x: value for x, value in answer.next_experiment.items() if x in answer.equations}
    inputs = {u: value for u, value in answer.next_experiment.items() if u not in start}
    held = f" and hold {state(inputs, notation)}" if inputs else ""
    return f"Start from {state(start, notation)}{held}, where the rivals differ most."


def evidence(answer: Answer) -> str:
    score = f"Score {answer.score:,.2f} nats (lower is better)"
    if answer.log_likelihood is None:
        return f"{score}."
    return f"{score}, log-likelihood {answer.log_likelihood:,.2f}."


def lacks(model: Alternative, answer: Answer, notation: Notation) -> str:
    """Names the answer's states that a rival does without. Their lines would pass for unchanged."""
    gone = [notation.name(x) for x in answer.equations if x not in model.equations]
    return f"no {' or '.join(gone)}" if gone else ""


def noise(answer: Answer, data: Dataset) -> str:
    """The noise that the fit and its intervals assume."""
    columns = data.columns()
    sizes = [f"{name} {_noise(own, columns.get(name))}" for name, own in answer.noise.items()]
    said = f"Noise: {listed(sizes, MOST_LISTED)}." if sizes else ""
    if (errors := answer.errors) is None:
        return said
    drift = (f"{x} by {_share(size, errors.relative)}" for x, size in errors.drift.items())
    source = {
        "independent": "independent",
        "correlated": f"correlated, by {errors.correlation:.1f} from row to row",
        "dynamics": f"in the dynamics, moving {listed(drift, MOST_LISTED)} in a unit of time",
        "totals": "that of running totals",
    }[errors.source]
    return f"{said} It is likeliest {source} ({errors.support:.0%} of the evidence)."


def _noise(noise: Noise, values: Array | None) -> str:
    if noise.known:
        return "as given"
    if noise.log or noise.counts:
        size = numeral(noise.proportional, 2)
        return f"log-normal, SD {size} in the logarithm" if noise.log else f"{size} times Poisson's"
    least = 0 if values is None else np.nanmin(np.abs(values[values != 0]), initial=np.inf)
    matters = not noise.proportional or noise.additive > NEGLIGIBLE * noise.proportional * least
    parts = ((noise.additive * matters, False), (noise.proportional, True))
    return "SD " + (" and ".join(_share(size, relative) for size, relative in parts if size) or "0")


def _share(size: float, relative: bool) -> str:
    return f"{numeral(100 * size, 2)}%" if relative else numeral(size, 2)


def timing(answer: Answer) -> list[str]:
    """How inputs and clocks were read, unless each input was held and time is as in the data."""
    sentences = [
        f"Between rows, {name} follows {_COURSES[course]}."
        for name, course in answer.timing.inputs.items()
        if course != "held"
    ]
    clocks = "Time counts from the first row of each experiment."
    return [*sentences, clocks] if answer.timing.own_clocks else sentences


def change(made: Change) -> str:
    """What was done, and to which lines. Never shortened."""
    lines = "all lines" if made.lines == "all" else f"lines {made.lines}"
    lines = f"line {made.lines}" if made.lines.isdigit() else lines
    return f"{made.what} ({made.source}, {lines})." if made.source else f"{made.what} ({lines})."


def own_constants(fit: ExperimentFit) -> str:
    return ", ".join(f"{name} = {numeral(value)}" for name, value in fit.constants.items())


def drift(answer: Answer) -> str:
    """Why R² is low, if the fit was far closer than the simulation and the model is sound."""
    errors = [1 - r2 for r2 in answer.r2.values() if r2 is not None]
    fitted = [model.error for model in answer.frontier if model.score == answer.score]
    if answer.verdict == "inadequate" or not errors or not fitted:
        return ""
    if np.mean(errors) < DRIFT * max(fitted[0], SMALL_ERROR):
        return ""
    return (
        "The model follows the data from row to row, but one unbroken simulation drifts away "
        "from them and lowers R². That is to be expected if the system is chaotic."
    )


def source(answer: Answer, name: str) -> str:
    """A proposer or an evaluator, marked if its words are an LLM's."""
    return f"{name} (LLM)" if name in answer.llm_components else name


def mechanism(answer: Answer) -> str:
    """Where the model and its names came from."""
    said, credit = [], answer.mechanism
    if credit:
        reason = f': "{credit.reason}"' if credit.reason else ""
        said.append(f'Proposed by {source(answer, credit.by)} as "{credit.name}"{reason}.')
    states = (state for state in answer.equations if state in answer.meanings)
    said += (f'{x} is "{answer.meanings[x].text}".' for x in states)
    authors = {remark.by for remark in answer.meanings.values()} | {credit.by if credit else ""}
    if authors & set(answer.llm_components):
        said.append("The quoted words are an LLM's, and the data do not check them.")
    return " ".join(said)


def early_stop(answer: Answer) -> str:
    if answer.stopped == "finished":
        return ""
    stop = f"The {'search' if answer.rounds else 'work'} {_STOPS[answer.stopped]}"
    return f"{stop}; this is the best so far. {answer.failure or ''}".strip()


def effort(answer: Answer, run: RunInfo) -> str:
    took = f"{run.seconds:.1f} s"
    took = f"{count(answer.rounds, 'round')} in {took}" if answer.rounds else f"Done in {took}"
    if not run.llm.calls:
        return f"{took}, with no LLM."
    return (
        f"{took}, with {count(run.llm.calls, 'call')} to {', '.join(run.llm.models) or 'the LLM'}: "
        f"{run.llm.input_tokens:,} tokens in, {run.llm.output_tokens:,} out."
    )
