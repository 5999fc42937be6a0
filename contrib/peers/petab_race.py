"""CPU seconds until a fitter first comes within 0.5 of a PEtab problem's published optimum.

    python contrib/peers/petab_race.py dolq|pypesto FOLDER [PROBLEM...] [--seeds 5] [--cap 60]

FOLDER holds problems of github.com/Benchmarking-Initiative/Benchmark-Models-PEtab. Each is copied
with the nominal values of its estimated parameters blanked. Imports, and AMICI's compiling, are
left out of the time. `pypesto` needs: pip install pypesto fides "amici[petab]" swig
"""

import argparse
import logging
import math
import shutil
import statistics
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

# Minus the log-likelihood at the published constants. Perelson's is that of its optimum.
PUBLISHED = {
    "Perelson_Science1996": 222.281,
    "Bruno_JExpBot2016": -46.688,
    "Boehm_JProteomeRes2014": 138.222,
    "Brannmark_JBC2010": 141.889,
    "Elowitz_Nature2000": -63.202,
    "Borghans_BiophysChem1997": -83.322,
}
WITHIN = 0.5


class Over(BaseException):
    """Passes through a fitter's `except Exception`."""


class Stopwatch:
    """Is shown each loss that a fitter computes, and ends the fit at the goal or the cap."""

    def __init__(self, goal, cap):
        self.goal, self.cap, self.best, self.began = goal, cap, math.inf, time.process_time()

    @property
    def seconds(self):
        return time.process_time() - self.began

    def see(self, loss):
        self.best = min(self.best, loss)
        if self.best <= self.goal or self.seconds > self.cap:
            raise Over


def dolq(path, models):
    """The default fit on one core, with reading on the clock. It may stop by its own rule."""
    from unittest.mock import patch

    import dolq_engine
    import dolq_engine.petab.answering
    import dolq_engine.petab.reading
    from dolq_engine.petab.likelihood import ROUGH, Likelihood

    evaluate = Likelihood.at

    def fit(seed, watch):
        def watched(*arguments, **keywords):
            point = evaluate(*arguments, **keywords)
            tolerance = arguments[2] if arguments[2:] else ROUGH
            watch.see(point.loss if tolerance < ROUGH else math.inf)  # a rough loss may flatter
            return point

        with patch.object(Likelihood, "at", watched):
            dolq_engine.fit(path, seed=seed, jobs=1)

    return fit


def pypesto(path, models):
    """AMICI's forward sensitivities and Fides, with their defaults, start after start."""
    from unittest.mock import patch

    from pypesto.objective import AmiciObjective
    from pypesto.optimize import FidesOptimizer, minimize
    from pypesto.petab import PetabImporter

    importer = PetabImporter.from_yaml(str(path), output_folder=str(models / path.stem))
    problem = importer.create_problem()
    evaluate = AmiciObjective.call_unprocessed
    logging.disable(logging.ERROR)

    def fit(seed, watch):
        def watched(*arguments, **keywords):
            found = evaluate(*arguments, **keywords)
            watch.see(found.get("fval", math.inf))
            return found

        np.random.seed(seed)
        with patch.object(AmiciObjective, "call_unprocessed", watched):
            while True:
                optimizer = FidesOptimizer(verbose=logging.CRITICAL)
                minimize(problem, optimizer, n_starts=1, progress_bar=False)

    return fit


def blanked(source, scratch):
    folder = Path(shutil.copytree(source, scratch / source.name, copy_function=shutil.copyfile))
    [file] = folder.glob("parameters*.tsv")
    table = pd.read_csv(file, sep="\t", dtype=str)
    table.loc[table["estimate"] == "1", "nominalValue"] = ""
    table.to_csv(file, sep="\t", index=False)
    return folder / f"{source.name}.yaml"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fitter", choices=["dolq", "pypesto"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("problems", nargs="*", default=list(PUBLISHED))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cap", type=float, default=60, help="CPU seconds for one fit.")
    parser.add_argument("--models", type=Path, help="Where to keep AMICI's compiled models.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.problems:
            path = blanked(given.folder / name, Path(scratch))
            fit = globals()[given.fitter](path, given.models or Path(scratch, "models"))
            times = []
            for seed in range(given.first_seed, given.first_seed + given.seeds):
                watch = Stopwatch(PUBLISHED[name] + WITHIN, given.cap)
                with suppress(Over):
                    fit(seed, watch)
                times.append(watch.seconds if watch.best <= watch.goal else math.inf)
                print(f"  seed {seed}: {watch.best:.3f} after {watch.seconds:.2f} s", flush=True)
            reached = f"{sum(map(math.isfinite, times))} of {len(times)}"
            print(f"{name}: reached {reached}, median {statistics.median(times):.2f} s", flush=True)


if __name__ == "__main__":
    main()
