"""Does `run --equations` put back a process that was taken out, and add nothing to a whole model?

    python contrib/suites/lacking.py [SEED [ID ...]]

The models are the first twenty of `odebase` that have a process to lose: all the terms of one
shape, which make up a twentieth or more of some rate. The data are three experiments with 1% noise.
Each constant is left to be fitted, from its true value times up to two.
"""

import re
import sys
import time
import warnings

import numpy as np
import pandas as pd

import dolq_engine
from dolq_engine.bench.equations import plainly
from dolq_engine.bench.judging import judge
from dolq_engine.bench.trials import Condition, plan
from dolq_engine.examples.systems import read

MODELS, VISIBLE = 20, 0.05
DECIMAL = re.compile(r"(?<![\w.])\d+\.?\d*e[-+]?\d+|(?<![\w.])\d+\.\d+")


def losable(terms, points):
    """The shapes that matter, and leave each equation some term."""
    sizes = {t: np.abs(t.coefficient * t.shape.evaluate(points, t.inner)).mean() for t in terms}
    shares = {t: sizes[t] / sum(sizes[x] for x in terms if x.state == t.state) for t in terms}
    return [
        shape
        for shape in dict.fromkeys(t.shape for t in terms if shares[t] > VISIBLE)
        if {t.state for t in terms if t.shape != shape} == {t.state for t in terms}
    ]


def extended(table, terms, states, rng):
    guesses = {}

    def named(number):
        guesses[name := f"c{len(guesses)}"] = float(number[0]) * 2 ** rng.uniform(-1, 1)
        return name

    rates = (" + ".join(plainly(t) for t in terms if t.state == state) for state in states)
    lines = [f"{x}' = {DECIMAL.sub(named, rate)}" for x, rate in zip(states, rates, strict=True)]
    settings = {"group": "run", "constants": "shared", "knowledge": {"guesses": guesses}}
    return dolq_engine.discover(table, equations=lines, **settings).answer


def main(seed, *ids):
    outcomes = []
    for trial in plan(["odebase"], [], [Condition(noise=0.01, experiments=3)], [seed]):
        system, data, began = trial.system, trial.data(), time.process_time()
        terms, points = read(system.rhs).terms, data.columns()
        if len(outcomes) == MODELS or (ids and system.id not in ids):
            continue
        if not (shapes := losable(terms, points)):
            continue
        rng = np.random.default_rng([seed, system.id])
        lost = shapes[rng.integers(len(shapes))]
        table = pd.DataFrame(points).assign(run=np.arange(len(points["t"])) // system.points)
        short = extended(table, [t for t in terms if t.shape != lost], system.states, rng)
        whole = extended(table, terms, system.states, rng)
        added = [
            [x.process for x in answer.edits if x.action == "add"] for answer in (short, whole)
        ]
        restored = judge(system, list(short.equations.values())).exact
        outcomes.append((restored, not added[1]))
        seconds = time.process_time() - began
        gap = whole.log_likelihood - short.log_likelihood
        outcome = f"{restored}, {added}, {gap:.1f} nats behind the whole, {seconds:.0f} s"
        print(f"{system.name} less {lost}: {outcome}", flush=True)
    restored, untouched = map(sum, zip(*outcomes, strict=True))
    print(f"Of {len(outcomes)}: {restored} restored, and nothing added to {untouched} whole ones.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*map(int, sys.argv[1:] or ["0"]))
