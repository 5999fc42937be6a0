"""The errors that reach a user as one message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

OUT_OF_MEMORY = (
    "There is too little memory for these data. Use fewer rows or experiments (--until, --where), "
    "solve the experiments one by one (--each --jobs 1), or allow more memory."
)


class DolqError(Exception):
    """The run failed for a reason that the message explains. Exit code 1."""


class InputError(DolqError, ValueError):
    """The data, a setting or the usage is wrong. Exit code 2."""


class ParseError(InputError):
    """Text is outside the term language."""


class NoModel(DolqError):
    """No candidate could be integrated over the data."""


class OutOfTime(DolqError):
    """The time limit has passed."""


class LLMError(DolqError):
    """The LLM cannot be reached or used."""


def unknown(kind: str, value: str, choices: Iterable[str]) -> InputError:
    """An error that gives the bad value, the nearest valid one and the choices."""
    names = list(choices)
    nearest = get_close_matches(value, names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return InputError(f"Unknown {kind} {value!r}.{hint} Choices: {listed or 'none'}.")
