"""The `hybrid` optimizer against the DoLQ paper's recipe, on the same problems in the same run.

Each equation of the paper's eight systems is fitted to finite-difference rates three times: with
its true terms, with a wrong plain term added, and with terms that have inner constants.
"""

import time

import numpy as np
from dolq_plugins.casadi import Casadi
from dolq_plugins.de import DifferentialEvolution
from dolq_plugins.hybrid import Hybrid
from threadpoolctl import threadpool_limits

from dolq_engine.api import Candidate, Context, RateProblem
from dolq_engine.examples.observing import as_dataset, observe
from dolq_engine.examples.systems import load_suite

CURVED = [
    "x0 + 1/(1 + exp(a*x1 + b))",
    "x0 + x0*x1/(k + x0**2)",
    "x1 + sin(a*x0 + b)",
    "x0*x1 + exp(a*x1)",
    "x1 + x0**a",
    "x1 + x0/(k + x0) + x0*exp(a*x1)",
]
# Losses this close count as equal: both optimizers stop at a tolerance.
SAME = 1e-6


def problems():
    for system in load_suite("paper"):
        data = as_dataset(system, *observe(system), described=False)
        context, experiment = Context(data, Casadi()), data.experiments[0]
        rates = np.gradient(experiment.states, experiment.times, axis=0)
        for k, state in enumerate(data.state_names):
            curved = [CURVED[(2 * system.id + k + step) % len(CURVED)] for step in (0, 3)]
            for text in (system.rhs[k], f"{system.rhs[k]} + x0*x1**3", *curved):
                terms = {term.shape: term for term in context.parse(f"1 + {text}", state)}
                candidate = Candidate.of(data.state_names, terms.values())
                yield (
                    system.name,
                    text,
                    RateProblem.of(candidate, data.columns(), rates[:, k]),
                    context,
                )


def main():
    print("system\thybrid loss\tpaper loss\tspeed-up\tterms")
    speedups, worse, better = {False: [], True: []}, 0, 0
    for name, text, problem, context in problems():
        losses, seconds = [], []
        for optimizer in (Hybrid(), DifferentialEvolution(polish=True)):
            started = time.process_time()
            solution = optimizer.minimize(problem, context)
            seconds.append(time.process_time() - started)
            losses.append(problem.loss(solution))
        speedups[not problem.linear.all()].append(seconds[1] / seconds[0])
        worse += losses[0] > losses[1] * (1 + SAME)
        better += losses[0] < losses[1] * 0.99
        print(f"{name}\t{losses[0]:.6g}\t{losses[1]:.6g}\t{seconds[1] / seconds[0]:.0f}\t{text}")
        if name == "rivalry" and "4.89" in text and "**3" not in text:
            found = problem.model.with_values(Hybrid().minimize(problem, context))
            print("\t", found.equations(4))
    for label, kinds in (("linear", [False]), ("inner constants", [True]), ("all", [False, True])):
        chosen = [speedup for kind in kinds for speedup in speedups[kind]]
        print(
            f"{label}: {len(chosen)} problems, {np.exp(np.mean(np.log(chosen))):.0f} times faster"
        )
    print(f"hybrid's loss is worse on {worse}, and better by over 1% on {better}")


if __name__ == "__main__":
    with threadpool_limits(1), np.errstate(all="ignore"):
        main()
