"""How the time and memory of a default run grow with its size, in each direction.

    python contrib/speed/scaling.py [DIRECTION[:SIZE,...]...] [--plot FILE] [--cli]

Each run has a process of its own, whose address space is capped at 4 GB. With `--cli` it is timed
as the command, with start-up, reading the CSV, the run folder and the report.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

NOISE, CAP = 0.01, 4 << 30
PREDATION = {"x0": {"x0", "x0*x1"}, "x1": {"x1", "x0*x1"}}


def measured(rates, start, times, rng):
    states = solve_ivp(rates, times[[0, -1]], start, "DOP853", times, rtol=1e-10, atol=1e-12).y.T
    table = pd.DataFrame(states * rng.normal(1, NOISE, states.shape)).add_prefix("x")
    return table.assign(t=times)


def predation(t, x):
    return [1.1 * x[0] - 0.4 * x[0] * x[1], 0.1 * x[0] * x[1] - 0.4 * x[1]]


def rows(count, rng):
    """Four cycles of a predator and its prey."""
    return measured(predation, [10, 3], np.linspace(0, 40, count), rng), PREDATION


def experiments(count, rng):
    """Thirty rows each, from starts of their own."""
    times = np.linspace(0, 12, 30)
    runs = (measured(predation, rng.uniform(2, 9, 2), times, rng) for _ in range(count))
    return pd.concat(run.assign(run=k) for k, run in enumerate(runs)), PREDATION


def periods(count, rng):
    """Van der Pol's oscillator, with forty rows a period."""
    times = np.linspace(0, 6.66 * count, 40 * count)
    table = measured(lambda t, x: [x[1], (1 - x[0] ** 2) * x[1] - x[0]], [2, 0], times, rng)
    return table, {"x0": {"x1"}, "x1": {"x0", "x1", "x0**2*x1"}}


def inputs(count, rng):
    """The rows of a first-order lag, whose input changes every fifth row."""
    u, kept = np.repeat(rng.normal(1, 1, count // 5), 5), np.exp(-0.7 * 0.2)
    x = lfilter([0, 1.5 / 0.7 * (1 - kept)], [1, -kept], u)
    table = {"t": 0.2 * np.arange(count), "x0": x + rng.normal(0, NOISE * x.std(), count), "u": u}
    return pd.DataFrame(table), {"x0": {"x0", "u"}}


def states(count, rng):
    """Lorenz's ring of 1996, which is chaotic."""

    def rates(t, x):
        return (np.roll(x, -1) - np.roll(x, 2)) * np.roll(x, 1) - x + 8

    def product(*places):
        return "*".join(sorted(f"x{k % count}" for k in places))

    terms = {
        f"x{k}": {"1", f"x{k}", product(k + 1, k - 1), product(k - 2, k - 1)} for k in range(count)
    }
    return measured(rates, rng.normal(2, 3, count), np.linspace(0, 10, 400), rng), terms


SIZES = {
    experiments: (5, 50, 500, 5000),
    states: (5, 10, 30, 50),
    periods: (10, 100, 1000),
    inputs: (1000, 10_000, 100_000, 1_000_000),
    rows: (200, 10_000, 1_000_000),
}
DIRECTIONS = {make.__name__: make for make in SIZES}


def trial(direction, size, cli, seed):
    """Print the seconds, the peak megabytes, and whether the terms were right."""
    table, truth = DIRECTIONS[direction](size, np.random.default_rng(seed))
    roles = {role: name for role, name in {"group": "run", "input": "u"}.items() if name in table}
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    if cli:
        with tempfile.TemporaryDirectory() as folder:
            table.to_csv(Path(folder, "data.csv"), index=False)
            flags = [f"--{role}={name}" for role, name in roles.items()]
            command = [sys.executable, "-m", "dolq_engine", "run", "data.csv", "--json", *flags]
            began = time.perf_counter()
            shown = subprocess.run(command, cwd=folder, capture_output=True, check=True)
            seconds, terms = time.perf_counter() - began, json.loads(shown.stdout)["terms"]
    else:
        import dolq_engine

        dolq_engine.discover(example="sir")  # imports are not what is timed
        began = time.perf_counter()
        answer = dolq_engine.discover(table, **roles).answer
        seconds, terms = time.perf_counter() - began, answer.model_dump()["terms"]
    found = {(term["state"], term["shape"]) for term in terms}
    right = found == {(state, shape) for state, shapes in truth.items() for shape in shapes}
    peak = resource.getrusage(resource.RUSAGE_CHILDREN if cli else resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([seconds, peak / 1024, right]))


def draw(table, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.2), layout="constrained")
    for axes, column in zip(figure.subplots(1, 2), ("seconds", "peak MB"), strict=True):
        for direction, own in table.groupby("direction", sort=False):
            axes.loglog(own["size"] / own["size"].iloc[0], own[column], "o-", label=direction)
        axes.set(xlabel="size, over the smallest", ylabel=column)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directions", nargs="*", default=list(DIRECTIONS))
    parser.add_argument("--plot")
    parser.add_argument("--cli", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trial", type=int, help=argparse.SUPPRESS)
    given, outcomes = parser.parse_args(), []
    if given.trial:
        return trial(given.directions[0], given.trial, given.cli, given.seed)
    for direction, _, sizes in (text.partition(":") for text in given.directions):
        for size in map(int, sizes.split(",")) if sizes else SIZES[DIRECTIONS[direction]]:
            flags = [f"--trial={size}", f"--seed={given.seed}", *["--cli"] * given.cli]
            shown = subprocess.check_output([sys.executable, __file__, direction, *flags])
            seconds, peak, right = json.loads(shown)
            outcomes.append((direction, size, seconds, peak))
            terms = "right" if right else "WRONG"
            print(f"{direction:12}{size:9,}{seconds:8.2f} s{peak:6.0f} MB  {terms}", flush=True)
    columns = ["direction", "size", "seconds", "peak MB"]
    return given.plot and draw(pd.DataFrame(outcomes, columns=columns), given.plot)


if __name__ == "__main__":
    main()
