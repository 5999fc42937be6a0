"""The Scientist's last word: it ranks the rivals, and names the processes and their constants."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dolq_engine.api import Candidate, Dataset, Label, Objection, Request, Term, dig, plain, render
from dolq_plugins.scientist import grades

TEMPLATES = Path(__file__).parent
TOKENS_A_TERM = 120  # with its names; the ranking and the insight take as many
LONGEST_NAME = 60  # characters


def request(data: Dataset, models: Sequence[Candidate], terms: Sequence[Term]) -> Request:
    names = {"type": "array", "items": {"type": "string", "maxLength": LONGEST_NAME}, "maxItems": 6}
    ranking = {"type": "array", "items": {"type": "integer"}, "maxItems": 9}
    return Request(
        "scientist",
        render(TEMPLATES / "review-system.jinja"),
        render(TEMPLATES / "review.jinja", data=data, models=models, terms=terms),
        grades.schema(terms, {"constants": names}, {"ranking": ranking}),
        TOKENS_A_TERM * (len(terms) + 1),
    )


def labels(terms: Sequence[Term], answer: Any) -> Iterator[Label]:
    """A term that is graded bad has no process to be named after."""
    for term in terms:
        entry = dig(answer, "grades", term.id)
        if plain(dig(entry, "grade")).lower() in ("good", "neutral"):
            names = (dig(entry, "constants", k) for k in range(len(term.constants)))
            process = plain(dig(entry, "reason"), grades.LONGEST_REASON)
            yield Label(term, process, tuple(plain(name, LONGEST_NAME) for name in names))


def places(answer: Any, count: int) -> list[float]:
    """Where each model stands, from 0 for the first to 1 for the last or one that is left out."""
    listed = dig(answer, "ranking")
    numbers = [x for x in listed if type(x) is int] if isinstance(listed, list) else []
    order = list(dict.fromkeys(x - 1 for x in numbers if 1 <= x <= count))
    if not order or count < 2:
        return [0.0] * count
    return [order.index(k) / (count - 1) if k in order else 1.0 for k in range(count)]


def objections(
    models: Sequence[Candidate], ballots: Sequence[Sequence[float]], sway: float
) -> Iterator[Objection]:
    for model, place in zip(models, np.mean(ballots, axis=0).tolist(), strict=True):
        if place:
            yield Objection("the Scientist ranks a rival above it", sway * place, model)
