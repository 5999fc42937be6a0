"""The suites of systems whose equations are known.

`paper` has the systems of Song, Shin and Lee (arXiv 2605.07323), and `odebench` those of d'Ascoli
et al. (ODEFormer, ICLR 2024; MIT). `odebase` has published models from BioModels, as ODEBase gives
them, by way of jiangnanhugo/APPS-ODE (MIT). The other suites and all descriptions are this
project's, and model-written.
"""

from dataclasses import replace
from functools import lru_cache
from importlib.resources import files
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from dolq_engine.arrays import Array
from dolq_engine.data.dataset import Variable
from dolq_engine.errors import unknown
from dolq_engine.model.constants import Constant
from dolq_engine.model.model import Model
from dolq_engine.model.reading import parse_system
from dolq_engine.model.terms import Term

SUITES = (
    "paper",
    "odebench",
    "odebase",
    "textbook",
    "hidden",
    "fields-tune",
    "fields-report",
    "stress",
)


class System(BaseModel):
    """`rhs` has the rate of each state, in `t`, `x0`, `x1`, ...

    The second of the `starts` tests an answer, and a method may see the others. It sees only the
    states that are `measured`, if those are listed. `description`, `time_unit` and `variables`, one
    for each measured state, give the setting, never the equations.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    id: int
    name: str
    rhs: tuple[str, ...]
    starts: tuple[tuple[float, ...], ...] = Field(min_length=2)
    t_end: float
    points: int
    spacing: Literal["even", "random", "geometric"] = "even"
    outliers: int = 0
    measured: tuple[int, ...] = ()
    source: str = ""
    description: str = ""
    variables: tuple[Variable, ...] = ()
    time_unit: str = ""

    @property
    def states(self) -> tuple[str, ...]:
        return state_names(len(self.rhs))

    @property
    def columns(self) -> list[int]:
        """The positions of the states that are measured."""
        return list(self.measured or range(len(self.rhs)))

    @property
    def seen_starts(self) -> list[int]:
        return [0, *range(2, len(self.starts))]

    @property
    def times(self) -> Array:
        if self.spacing == "geometric":
            return np.append(0, np.geomspace(1e-4 * self.t_end, self.t_end, self.points - 1))
        if self.spacing == "random":
            inner = np.random.default_rng(self.id).uniform(0, self.t_end, self.points - 2)
            return np.sort(np.append(inner, [0, self.t_end]))
        return np.linspace(0, self.t_end, self.points)


def state_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(count))


@lru_cache(maxsize=256)
def read(rhs: tuple[str, ...], states: tuple[str, ...] = ()) -> Model:
    """The system with like terms added up, and every constant free to be fitted again."""
    states = states or state_names(len(rhs))
    merged: dict[object, Term] = {}
    for term in parse_system(dict(zip(states, rhs, strict=True))).terms:
        key = (term.id, term.inner)
        total = term.coefficient + (merged[key].coefficient if key in merged else 0)
        merged[key] = replace(term, constants=tuple(map(Constant, (total, *term.inner))))
    return Model.of(states, merged.values())


def load_suite(name: str) -> list[System]:
    if name not in SUITES:
        raise unknown("suite", name, SUITES)
    rows = files(__package__).joinpath("suites", f"{name}.json").read_bytes()
    return TypeAdapter(list[System]).validate_json(rows)
