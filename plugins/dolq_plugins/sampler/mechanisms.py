"""The Sampler's request for whole mechanisms, and what is read from the reply."""

import math
import re
from pathlib import Path
from typing import Any

from dolq_engine.api import (
    Dataset,
    Feedback,
    Mechanism,
    Request,
    Trial,
    dig,
    object_of,
    plain,
    render,
)
from dolq_plugins.sampler.features import behaviour, misses

TEMPLATES = Path(__file__).parent
TOKENS_A_MECHANISM, TOKENS_A_STATE = 250, 120
MOST_STATEMENTS = 60  # a server that ignores the schema may send any number
LONGEST_STATEMENT, LONGEST_NAME, LONGEST_REASON = 500, 80, 200  # characters
MOST_SHOWN = 8  # trials, so that the prompt cannot grow
CLOSE = 4.0  # nats; a smaller difference decides nothing

_VALUE = re.compile(r"([^\W\d]\w*(?:\(0\))?) *= *([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")


def request(data: Dataset, feedback: Feedback, most: int) -> Request:
    # The limits end the rambling of a small model.
    name, reason = ({"type": "string", "maxLength": x} for x in (LONGEST_NAME, LONGEST_REASON))
    texts = {"type": "array", "items": {"type": "string", "maxLength": LONGEST_STATEMENT}}
    one = object_of({"name": name, "reason": reason, "statements": texts, "values": texts})
    prompt = render(
        TEMPLATES / "mechanisms.jinja",
        data=data,
        feedback=feedback,
        behaviour=behaviour(data),
        trials=feedback.trials[-MOST_SHOWN:],
        percentages=_percentages,
        written=lambda x: ", ".join(s.partition("#")[0].strip() for s in x.mechanism.statements),
        outcome=_outcome,
    )
    return Request(
        "sampler",
        render(TEMPLATES / "mechanisms-system.jinja", most=most),
        prompt,
        object_of({"mechanisms": {"type": "array", "items": one, "maxItems": most}}),
        most * (TOKENS_A_MECHANISM + TOKENS_A_STATE * len(data.states)),
    )


def read(answer: Any, most: int) -> list[Mechanism]:
    """The engine reads the statements, and says in a trial what is wrong with them."""
    found = []
    for number, entry in enumerate(_list(dig(answer, "mechanisms"))[:most], 1):
        texts = [plain(text, LONGEST_STATEMENT) for text in _list(dig(entry, "statements"))]
        values, meanings = {}, {}
        for text in _list(dig(entry, "values"))[: 2 * MOST_STATEMENTS]:
            line, _, meaning = plain(text).partition("#")
            if (match := _VALUE.match(line)) and math.isfinite(float(match[2])):
                name = "lambda_" if match[1] == "lambda" else match[1]  # as the parser spells it
                values[name], meanings[name] = float(match[2]), plain(meaning, LONGEST_NAME)
        name = plain(dig(entry, "name"), LONGEST_NAME) or f"Mechanism {number}"
        reason = plain(dig(entry, "reason"), LONGEST_REASON)
        statements = tuple(filter(None, texts))[:MOST_STATEMENTS]
        found.append(Mechanism(name, statements, reason, values, meanings))
    return found


def is_junk(trials: tuple[Trial, ...]) -> bool:
    return 2 * sum(trial.readable for trial in trials) < len(trials)


def could_gain(feedback: Feedback) -> bool:
    """Whether another mechanism could matter: the best falls short, or may be an imitation."""
    if feedback.best is None or not feedback.adequate:
        return True
    return feedback.best.mechanism is None and (not feedback.simple or bool(feedback.rivals))


def _outcome(trial: Trial) -> str:
    if (scored := trial.scored) is None:
        return f"Not fitted. {plain(trial.problem, 200)}"
    constants = scored.candidate.constants.items()
    values = ", ".join(
        f"{name}={c.value:.2g}{'' if c.interval else ' (open)'}"
        for name, c in constants
        if not c.fixed and name.isidentifier()
    )
    if trial.behind < CLOSE:
        why = "It is the best, or close to it"
    elif trial.misfit > trial.behind / 2:
        why = f"It lost by {trial.behind:.0f} nats, as it fits worse"
    else:
        why = f"It lost by {trial.behind:.0f} nats, as it has more constants than the data need"
    shape = "".join(f"; {words}" for words in misses(scored))
    return f"{why}. Errors {_percentages(scored.errors)}{shape}. Fitted {plain(values, 200)}."


def _percentages(shares: dict[str, float]) -> str:
    return ", ".join(f"{name} {100 * math.sqrt(share):.3g}" for name, share in shares.items())


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
