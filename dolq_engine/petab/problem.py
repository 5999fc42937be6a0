"""A PEtab problem as plain values, with names and formulas of the model language."""

import math
import re
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from dolq_engine.model.statements import statements

Scale = Literal["lin", "log", "log10"]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Prior(_Part):
    """A density of a parameter's value, or of its logarithm. `uniform` has two ends for numbers.

    With `of_value`, it is a logarithm that has this shape, but the density is that of the value.
    """

    shape: Literal["uniform", "normal", "laplace"]
    scale: Scale
    numbers: tuple[float, float]
    of_value: bool = False


class Parameter(_Part):
    """One that is estimated. `starts` is where first guesses come from, if not from all over."""

    name: str
    log: bool
    low: float
    high: float
    nominal: float | None = None
    prior: Prior | None = None
    starts: Prior | None = None


class Observable(_Part):
    """`noise` is the formula of the spread of a measurement, on the given `scale`."""

    column: str
    formula: str
    noise: str
    scale: Scale = "lin"
    shape: Literal["normal", "laplace"] = "normal"


class Measurement(_Part):
    """Under `condition`, from the steady state of the one `before`, if any.

    With no `time`, it is of the steady state. `overrides` and `noise` fill the placeholders of the
    observable's two formulas.
    """

    observable: str
    condition: str
    before: str = ""
    time: float | None
    value: float
    overrides: dict[str, str] = {}
    noise: dict[str, str] = {}


class Problem(_Part):
    """`dynamics`, `rules` and `initial` are as in `Network`. A condition replaces `initial`s."""

    name: str
    dynamics: tuple[str, ...]
    rules: dict[str, str]
    initial: dict[str, str]
    conditions: dict[str, dict[str, str]]
    parameters: tuple[Parameter, ...]
    observables: dict[str, Observable]
    measurements: tuple[Measurement, ...]

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        conditions = {"", *self.conditions}
        if not self.measurements or not all(
            m.observable in self.observables
            and m.condition
            and {m.condition, m.before} <= conditions
            for m in self.measurements
        ):
            raise ValueError("it needs measurements, each with its observable and conditions")
        return self

    @property
    def definitions(self) -> dict[str, str]:
        return self.rules | {name: x.formula for name, x in self.observables.items()}

    @property
    def span(self) -> float:
        """The time of the last measurement, or 1 if none has passed."""
        return max(m.time or 0 for m in self.measurements) or 1.0

    def statements(self) -> list[str]:
        """The model, with the starts that hold in every experiment."""
        changed = {name for condition in self.conditions.values() for name in condition}
        fresh = not any(m.before for m in self.measurements)
        moved = [change.state for line in statements(self.dynamics) for change in line.changes]
        varying = {*moved, *self.rules}
        starts = {
            x: start
            for x, start in self.initial.items()
            if fresh and x not in changed and varying.isdisjoint(re.findall(r"\w+", start))
        }
        return [
            *self.dynamics,
            *(f"{x}(0) = {starts[x]}" for x in dict.fromkeys(moved) if x in starts),
            *(f"{name} := {formula}" for name, formula in self.definitions.items()),
        ]


def base(scale: Scale) -> float:
    """What a natural logarithm is divided by."""
    return math.log(10) if scale == "log10" else 1.0
