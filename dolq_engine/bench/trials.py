"""A trial is one system, measured under one condition with one seed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np
from pydantic import Field

from dolq_engine.bench.equations import Units
from dolq_engine.data.dataset import Dataset
from dolq_engine.errors import InputError, unknown
from dolq_engine.examples.observing import as_dataset, observe
from dolq_engine.examples.systems import System, load_suite
from dolq_engine.plugin.validation import validate
from dolq_engine.results.answer import Part

# Seconds as milliseconds, time in calendar years, and states in any unit up to 10,000 times off.
STRETCH, SHIFT, DECADES = 1e3, 1900.0, 4


class Condition(Part):
    """Under `rescale`, time is stretched or shifted, and each state is multiplied by a factor."""

    noise: float = Field(0, ge=0)
    drop: float = Field(0, ge=0, le=0.9)
    rescale: Literal["stretch", "shift"] | None = None
    experiments: int = Field(1, ge=1)

    def __str__(self) -> str:
        noise = f"{100 * self.noise:g}% noise" if self.noise else "clean"
        drop = f"{100 * self.drop:g}% dropped" if self.drop else None
        count = f"{self.experiments} experiments" if self.experiments > 1 else None
        return ", ".join(filter(None, [noise, drop, count, self.rescale]))

    @property
    def is_random(self) -> bool:
        return bool(self.noise or self.drop or self.rescale)


PROTOCOL = {
    "clean": Condition(),
    "low": Condition(noise=0.01),
    "high": Condition(noise=0.05),
    "sparse": Condition(noise=0.05, drop=0.5),
}


@dataclass(frozen=True)
class Trial:
    suite: str
    system: System
    condition: Condition
    seed: int

    @property
    def file_name(self) -> str:
        """Of the record of its LLM's replies."""
        words = f"{self.suite} {self.system.name} {self.condition} seed {self.seed}"
        return re.sub(r"[^\w.]+", "-", words) + ".jsonl"

    @property
    def units(self) -> Units:
        count = len(self.system.columns)
        if self.condition.rescale is None:
            return Units((1.0,) * count)
        rng = np.random.default_rng([self.seed, self.system.id, 1])
        factors = tuple((10 ** rng.uniform(-DECADES, DECADES, count)).tolist())
        if self.condition.rescale == "stretch":
            return Units(factors, stretch=STRETCH)
        return Units(factors, shift=SHIFT)

    def data(self, described: bool = False) -> Dataset:
        starts = self.system.seen_starts[: self.condition.experiments]
        first, *others = parts = [self._data_from(start, described) for start in starts]
        named = (replace(part.experiments[0], name=str(n)) for n, part in enumerate(parts, 1))
        return replace(first, experiments=tuple(named)) if others else first

    def _data_from(self, start: int, described: bool) -> Dataset:
        noise, drop = self.condition.noise, self.condition.drop
        times, states = observe(self.system, noise, drop, self.seed, start)
        points = self.units.points(np.vstack([times, states.T]))
        return as_dataset(self.system, points[0], points[1:].T.copy(), described)


def conditions(
    noises: Sequence[float],
    drops: Sequence[float],
    protocol: bool,
    rescalings: Sequence[str],
    experiments: int = 1,
) -> list[Condition]:
    """Each noise with each drop, after those of the protocol; then all again, rescaled."""
    pairs = [(c.noise, c.drop) for c in PROTOCOL.values()] if protocol else []
    if noises or drops or not protocol:
        pairs += product(noises or [0], drops or [0])
    return [
        validate(
            Condition,
            {"noise": noise, "drop": drop, "rescale": rescale, "experiments": experiments},
            "--",
        )
        for rescale, (noise, drop) in product([None, *rescalings], pairs)
    ]


def plan(
    suites: Sequence[str],
    names: Sequence[str],
    conditions: Sequence[Condition],
    seeds: Sequence[int],
) -> list[Trial]:
    """Each system of the `suites`, or those of these `names`. Clean data needs only one seed."""
    systems = [(suite, system) for suite in dict.fromkeys(suites) for system in load_suite(suite)]
    known = [system.name for _, system in systems]
    for name in names:
        if name not in known:
            raise unknown(f"system of {', '.join(suites)}", name, known)
    for condition, (suite, system) in product(conditions, systems):
        if condition.experiments > (most := len(system.seen_starts)):
            raise InputError(f"--experiments can be at most {most} for the suite {suite}.")
    return [
        Trial(suite, system, condition, seed)
        for condition, (suite, system) in product(dict.fromkeys(conditions), systems)
        if not names or system.name in names
        for seed in dict.fromkeys(seeds if condition.is_random else seeds[:1])
    ]
