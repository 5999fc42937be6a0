"""The statements of the model language, each taken apart but with its formula still as text."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from dolq_engine.errors import InputError
from dolq_engine.model.language import MAX_LENGTH
from dolq_engine.model.parts import Change

Kind = Literal["rate", "process", "definition", "start", "jump"]

_NAME = r"([^\W\d]\w*)"
_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_FIRST_ORDER = re.compile(rf"d\(?{_NAME}\)?/dt|d/dt\(?{_NAME}\)?|{_NAME}'")
_SECOND_ORDER = re.compile(rf"d\^?[2²]\(?{_NAME}\)?/dt\^?[2²]|{_NAME}''")
_START = re.compile(rf"{_NAME}\((-?{_NUMBER})\)")
_SPECIES = re.compile(rf"({_NUMBER})?[ *]*(?:{_NAME}[ *]+)?{_NAME}")
_ASSIGNMENT = re.compile(r"([^=]*?)(:=|\+=|-=|=)(.*)")
_REACTION = re.compile(rf"(?:{_NAME} *:)?([^;=]*?)[-=]>([^;]*);(.*)")
_ARROW = re.compile(r"[-=]>")
_SPELLINGS = str.maketrans({"’": "'", "′": "'", "″": "''", "→": "->", "∅": "", "−": "-"})
_KINDS: dict[str, Kind] = {":=": "definition", "+=": "jump", "-=": "jump"}


@dataclass(frozen=True)
class Statement:
    """`name` is the state or the defined name on the left, or a process's label.

    A rate and a process have `changes`, and a start has its `time`.
    """

    kind: Kind
    name: str
    formula: str
    changes: tuple[Change, ...] = ()
    time: float = 0.0


def lines(given: object) -> tuple[str, ...]:
    """One checked statement a line, from text, a list of texts or a table of rates."""
    if isinstance(given, Mapping):
        given = [f"{left} = {right}" for left, right in given.items()]
    texts = given if isinstance(given, list | tuple) else [given]
    found = [line for text in texts for line in _split(str(text).translate(_SPELLINGS))]
    bare = [match for line in found if (match := re.fullmatch(rf"{_NAME} *=(?!>)(.*)", line))]
    if len(bare) == len(found):
        found = [f"{match[1]}' = {match[2].strip()}" for match in bare]
    elif bare:
        name, formula = bare[0][1], bare[0][2].strip()[:80]
        raise InputError(
            f'"{name} = {formula}" can be read in two ways. For the rate of {name}, write '
            f'"{name}\' = {formula}". For what {name} is, write "{name} := {formula}".'
        )
    statements(found)
    return tuple(found)


def mentions(texts: Iterable[str]) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """The names that could be measured, those that could be inputs, and possible doses."""
    measured, used = set[str](), {kind: set[str]() for kind in get_args(Kind)}
    for statement in statements(texts):
        measured.update(change.state for change in statement.changes)
        measured.update([statement.name] if statement.kind == "definition" else [])
        used[statement.kind].update(re.findall(rf"(?<![\w.]){_NAME}", statement.formula))
    driving = used["rate"] | used["process"] | used["definition"] | (used["start"] - used["jump"])
    return frozenset(measured), frozenset(driving), frozenset(used["jump"])


def statements(texts: Iterable[str]) -> list[Statement]:
    """A second-order equation for `x` becomes two, with its rate `x'` as the state `x_dot`."""
    found = [statement for text in texts for statement in _read(text)]
    seen = set()
    for statement in found:
        key = (statement.kind, statement.name)
        if key in seen and statement.kind not in ("process", "jump"):
            noun = "equation" if statement.kind == "rate" else statement.kind
            raise InputError(f"There are two {noun}s for {statement.name}. Give only one.")
        seen.add(key)
    return found


def _split(text: str) -> Iterator[str]:
    """A semicolon ends a statement, unless it stands before a process's rate."""
    for line in text.splitlines():
        pieces = iter(" ".join(line.partition("#")[0].split()).split(";"))
        for piece in pieces:
            if len(piece) > MAX_LENGTH + 100 or not piece.isprintable():
                raise _unreadable(piece)
            if _ARROW.search(piece):
                yield f"{piece}; {next(pieces, '').strip()}".strip()
            elif piece.strip():
                yield piece.strip()


def _read(text: str) -> list[Statement]:
    if reaction := _REACTION.fullmatch(text):
        changes = (*_side(reaction[2], -1, text), *_side(reaction[3], 1, text))
        if changes and reaction[4].strip():
            return [Statement("process", reaction[1] or "", _dotted(reaction[4]), changes)]
    elif (match := _ASSIGNMENT.fullmatch(text)) and match[3].strip():
        left, sign, formula = "".join(match[1].split()), match[2], _dotted(match[3])
        if sign in _KINDS and _dotted(left).isidentifier():
            signed = f"-({formula})" if sign == "-=" else formula
            return [Statement(_KINDS[sign], _dotted(left), signed)]
        if sign == "=" and (start := _START.fullmatch(_dotted(left))):
            if math.isinf(float(start[2])):
                raise _unreadable(text)
            return [Statement("start", start[1], formula, time=float(start[2]))]
        if sign == "=" and (rate := _FIRST_ORDER.fullmatch(left) or _SECOND_ORDER.fullmatch(left)):
            state = next(filter(None, rate.groups()))
            if rate.re is _FIRST_ORDER:
                return [_rate(state, formula)]
            return [_rate(state, f"{state}_dot"), _rate(f"{state}_dot", formula)]
    raise _unreadable(text)


def _rate(state: str, formula: str) -> Statement:
    return Statement("rate", state, formula, (Change(state),))


def _side(side: str, sign: int, text: str) -> Iterator[Change]:
    """Species such as `A`, `2 B` or, with a constant for its yield, `f C`."""
    for part in re.split(r"(?<!\d[eE])\+", side) if side.strip() not in ("", "0") else ():
        if not (species := _SPECIES.fullmatch(part.strip())) or math.isinf(float(species[1] or 1)):
            raise _unreadable(text)
        yield Change(species[3], sign * float(species[1] or 1), species[2] or "")


def _dotted(text: str) -> str:
    return re.sub(rf"{_NAME}'(?!')", r"\1_dot", text.strip())


def _unreadable(text: str) -> InputError:
    return InputError(
        f'Cannot read the equation {text[:80]!r}. Write a rate ("dS/dt = -beta*S*I", '
        '"x\'\' = -k*x"), a process ("A -> B; k*A"), a definition ("V := A + B"), a start '
        '("A(0) = 10") or a jump ("A += dose").'
    )
