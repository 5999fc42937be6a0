"""The same model as a scientist would write it: processes with yields, and growth up to a limit.

Nothing is refitted. A constant gives way to its ratio to another, so the rates stay as they were.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

from dolq_engine.model.functions import Values, symbol
from dolq_engine.model.model import Model
from dolq_engine.model.parts import GIVEN, Change, Formula, Process


@dataclass(frozen=True)
class Ratio:
    """A constant now stands for the size of `above / below`, and is named with this `letter`."""

    letter: str
    above: str
    below: str

    def of(self, values: Values) -> Any:
        return abs(values[self.above] / values[self.below])


def mechanism(model: Model, firm: Collection[str], amounts: bool) -> tuple[Model, dict[str, Ratio]]:
    """Only constants that are `firm` enter a ratio, and only `amounts` have yields."""
    uses = Counter(name for process in model.processes for name in process.constants)
    ratios: dict[str, Ratio] = {}
    processes = list(model.processes)

    def pairs() -> Iterator[tuple[Process, Process]]:
        made = [p for p in processes if p.origin != GIVEN and p.coefficient in firm]
        return (pair for pair in permutations(made, 2) if uses[pair[1].coefficient] == 1)

    for join in [_with_yield] * amounts + [_with_limit]:
        while found := next(((a, b, x) for a, b in pairs() if (x := join(model, a, b))), None):
            first, second, (joined, ratios[second.coefficient]) = found
            uses[first.coefficient] += 1  # a ratio now rests on it
            processes = [joined if p is first else p for p in processes if p is not second]
    values = {name: ratio.of(model.named) for name, ratio in ratios.items()}
    whole = replace(model, processes=tuple(processes))
    return whole.with_values((model.named | values).values()), ratios


def _with_yield(model: Model, first: Process, second: Process) -> tuple[Process, Ratio] | None:
    """`x' = -a*f` and `y' = b*f` are `x -> Y y; a*f`, if `f` stops when `x` runs out."""
    laws = {model.rate_of(replace(process, coefficient="")) for process in (first, second)}
    if len(laws) > 1 or set(first.states) & set(second.states):
        return None
    used = [_moved(model, process, -1) for process in (first, second)]
    if not used[0] or not all(map(first.law.shape.vanishes_with, used[0] | used[1])):
        return None
    name = second.coefficient
    sign = 1 if model.named[name] * model.named[first.coefficient] > 0 else -1
    more = (Change(change.state, sign * change.factor, name) for change in second.changes)
    joined = replace(first, changes=(*first.changes, *more), reaction=True)
    return joined, Ratio("Y", name, first.coefficient)


def _with_limit(model: Model, first: Process, second: Process) -> tuple[Process, Ratio] | None:
    """`a*x - b*x**2` is `a*x*(1 - x/K)`: growth that feeds on itself, held back by its product."""
    a, b, made = first.coefficient, second.coefficient, _moved(model, first, 1)
    sign = -1 if model.named[a] * model.named[b] > 0 else 1
    opposed = set(first.changes) == set(second.scaled(sign).changes)
    if not opposed or not any(map(first.law.shape.vanishes_with, made)):
        return None
    symbols = {name: symbol(name) for name in model.constants}
    law = first.law.expression(symbols)
    brake = second.law.expression(symbols) / law
    if not (brake.is_Symbol and brake.name in made):
        return None
    limited = Formula.of(law * (1 - brake / symbols[b]), second.law.shape.variables)
    return replace(first, law=limited), Ratio("K", a, b)


def _moved(model: Model, process: Process, direction: int) -> set[str]:
    """The states that the process raises, or with a `direction` of -1 lowers."""
    push = direction * model.named[process.coefficient]
    own = (change for change in process.changes if change.factor * push > 0)
    return {change.state for change in own}
