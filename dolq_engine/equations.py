"""The left-hand sides that people write: `S`, `S'`, `dS/dt`, and `x''` or `d2x/dt2`."""

import re
from collections.abc import Iterator, Mapping

from dolq_engine.errors import InputError

NAME = r"([^\W\d]\w*)"
FIRST_ORDER = re.compile(rf"d\(?{NAME}\)?/dt|d/dt\(?{NAME}\)?|{NAME}'?")
SECOND_ORDER = re.compile(rf"d\^?[2²]\(?{NAME}\)?/dt\^?[2²]|{NAME}''")
PRIMES = str.maketrans({"’": "'", "′": "'", "″": "''"})


def rates(given: object) -> dict[str, str]:
    """Each state's rate, from a table or from lines such as `dS/dt = -beta*S*I`.

    A second-order equation for `x` becomes two, with its rate `x'` as the state `x_dot`.
    """
    found: dict[str, str] = {}
    for left, right in _sides(given):
        left, right = "".join(left.translate(PRIMES).split()), right.translate(PRIMES).strip()
        match = FIRST_ORDER.fullmatch(left) or SECOND_ORDER.fullmatch(left)
        if not (match and right):
            raise _unreadable(f"{left} = {right}")
        state = next(filter(None, match.groups()))
        right = re.sub(rf"{NAME}'(?!')", r"\1_dot", right)
        new = {state: right}
        if match.re is SECOND_ORDER:
            new = {state: f"{state}_dot", f"{state}_dot": right}
        for name in new.keys() & found:
            raise InputError(f"There are two equations for {name}. Give one for each state.")
        found |= new
    return found


def _sides(given: object) -> Iterator[tuple[str, str]]:
    if isinstance(given, Mapping):
        yield from ((str(left), str(right)) for left, right in given.items())
        return
    for text in given if isinstance(given, list | tuple) else [given]:
        for line in filter(str.strip, re.split(r"[;\n]", str(text))):
            left, equals, right = line.partition("=")
            if not equals:
                raise _unreadable(line)
            yield left, right


def _unreadable(line: str) -> InputError:
    return InputError(
        f"Cannot read the equation {line.strip()[:80]!r}. Write a state and its rate, as in "
        '"S = -beta*S*I", "dS/dt = -beta*S*I" or "x\'\' = -k*x - c*x\'".'
    )
