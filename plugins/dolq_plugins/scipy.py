"""The `scipy` integrator: all hops as one banded system for LSODA."""

import threading
import time
import warnings
from collections.abc import Mapping

import numpy as np
from pydantic import Field, PositiveInt
from scipy.integrate import ODEintWarning, odeint

from dolq_engine.api import Array, Hops, Integrator, hookimpl

# One bad hop spoils its whole batch, so a batch that fails is halved, this many times at most.
SPLITS = 24

_LOCK = threading.Lock()  # LSODA keeps its state in globals
warnings.filterwarnings("ignore", category=ODEintWarning, module=__name__)  # NaN says it


class Scipy(Integrator):
    """LSODA, which switches to implicit steps by itself. Slower than `casadi`."""

    steps: PositiveInt = Field(5000, description="A hop that needs more has failed.")

    def advance(self, hops: Hops) -> Array:
        ends = np.full((len(hops.spans), len(hops.candidate.states)), np.nan)
        batches, splits = [np.arange(len(ends))], 0
        while batches and time.monotonic() < hops.deadline:
            rows = batches.pop()
            ends[rows] = self._solve(hops, rows)
            if (
                np.isnan(ends[rows]).any()
                and not hops.jointly
                and len(rows) > 1
                and (splits := splits + 1) <= SPLITS
            ):
                batches += np.array_split(rows, 2)
        return ends

    def _solve(self, hops: Hops, rows: np.ndarray) -> Array | float:
        size = len(hops.candidate.states)
        starts, spans, values = hops.starts[rows].T, hops.spans[rows], hops.values[rows].T
        slopes = hops.slopes[rows].T

        def rates(flat: Array, done: float) -> Array:
            states = flat.reshape(-1, size).T
            point = [
                starts[0] + done * spans,
                *states,
                *(starts[1 + size :] + done * spans * slopes),
            ]
            found = hops.candidate.rates(dict(zip(hops.variables, point, strict=True)), values)
            result = np.column_stack([rate * spans for rate in found]).ravel()
            if not np.isfinite(result).all() or time.monotonic() > hops.deadline:
                raise FloatingPointError
            return result

        # LSODA bounds each step's error, and the steps' errors add up.
        tolerance = max(hops.tolerance / 10, 1e-13)
        try:
            with _LOCK, np.errstate(all="ignore"):
                path, report = odeint(
                    rates,
                    starts[1 : 1 + size].T.ravel(),
                    [0, 1],
                    rtol=tolerance,
                    atol=np.tile(tolerance * hops.floors, len(rows)),
                    ml=size - 1,
                    mu=size - 1,
                    tcrit=[1],
                    mxstep=self.steps,
                    full_output=True,
                )
        except FloatingPointError:
            return np.nan
        done = report["message"] == "Integration successful."
        return np.asarray(path[-1].reshape(-1, size)) if done else np.nan


@hookimpl
def dolq_integrators() -> Mapping[str, type[Integrator]]:
    return {"scipy": Scipy}
