"""How time and memory grow with the rows, through Python and through the command line."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

import dolq_engine


def measurements(rows, noise):
    """A predator and its prey over four cycles."""
    times = np.linspace(0, 40, rows)

    def rates(t, x):
        return [1.1 * x[0] - 0.4 * x[0] * x[1], 0.1 * x[0] * x[1] - 0.4 * x[1]]

    states = solve_ivp(rates, (0, 40), [10, 3], "DOP853", times, rtol=1e-11, atol=1e-12).y.T
    return times, states * (1 + noise * np.random.default_rng(0).standard_normal(states.shape))


def main():
    dolq_engine.discover(measurements(200, 0.01))  # imports and caches are not what is timed
    print("rows\tnoise\tPython s\tcommand s\tpeak MB\tequations")
    for rows in (200, 10_000, 1_000_000):
        for noise in (0.0, 0.01):
            times, states = measurements(rows, noise)
            started = time.perf_counter()
            result = dolq_engine.discover((times, states))
            in_process = time.perf_counter() - started
            with tempfile.TemporaryDirectory() as folder:
                table = pd.DataFrame({"t": times, "x0": states[:, 0], "x1": states[:, 1]})
                table.to_csv(Path(folder, "data.csv"), index=False)
                started = time.perf_counter()
                command = [sys.executable, "-m", "dolq_engine", "run", "data.csv"]
                subprocess.run(command, cwd=folder, capture_output=True, check=True)
                whole = time.perf_counter() - started
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
            terms = [f"{term.state}: {term.shape}" for term in result.answer.terms]
            print(
                f"{rows}\t{noise}\t{in_process:.2f}\t{whole:.2f}\t{peak:.0f}\t{terms}", flush=True
            )


if __name__ == "__main__":
    main()
