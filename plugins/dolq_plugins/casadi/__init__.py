"""The `casadi` integrator: adaptive steps on all hops at once, explicit or, if stiff, implicit."""

import threading
import time
from collections.abc import Mapping

import numpy as np
from pydantic import Field, PositiveInt

from dolq_engine.api import Array, Follow, Hops, Integrator, Model, hookimpl
from dolq_plugins.casadi.paths import Follower
from dolq_plugins.casadi.system import IMPLICIT, NARROW, WIDE, System, system_of

# A hop whose step has shrunk to this share of its span has met a pole.
STALLED = 1e-14
# An explicit step is held back by stability once its size times the fastest rate is above this.
STIFF = 3.0
# One call makes about this many steps at most, over all hops, so that a stop comes soon.
CALL = 50_000
# Up to so many hops are quicker one by one, once that has earned the time to build its step.
FEW = 8

_LOCK = threading.Lock()  # CasADi's symbols and buffers are not made for threads


class Casadi(Integrator):
    """Dormand-Prince steps of order 8, and Rosenbrock's of order 4, in CasADi's virtual machine."""

    libraries = ("casadi",)

    explicit_steps: PositiveInt = Field(1000, description="A hop that needs more has failed.")
    stiff_steps: PositiveInt = Field(5000, description="The same for a stiff hop.")

    def advance(self, hops: Hops) -> Array:
        count, size = len(hops.spans), len(hops.candidate.states)
        # Each row holds the states, the share of the hop that is done, the next step's share and
        # the last one's stiffness.
        work = np.column_stack([hops.starts[:, 1 : 1 + size], np.tile([0.0, 1, 0], (count, 1))])
        accuracy = np.tile(np.append(hops.floors, hops.tolerance), (count, 1))
        given = np.column_stack([hops.spans, hops.starts, hops.slopes, hops.values, accuracy])
        with _LOCK:
            system = system_of(hops)
            stiff = _march(system, False, work, given, np.arange(count), self.explicit_steps, hops)
            # The hardest few go first, since their failure may spare the rest.
            order = work[stiff, -3].argsort()
            for some in np.split(stiff.take(order), [3] * hops.jointly):
                _march(system, True, work, given, some, self.stiff_steps, hops)
                if hops.jointly and (work[some, -3] < 1).any():
                    break
        ends, failed = work[:, :size], work[:, -3:-2] < 1
        return np.where(failed, np.nan, ends)

    def follower(self, model: Model) -> Follow:
        with _LOCK:
            return Follower(model)


def _march(
    system: System, implicit: bool, work: Array, given: Array, active: Array, most: int, hops: Hops
) -> Array:
    """Step the `active` rows of `work` on. Returns those that turned out to be stiff."""
    stiff, taken = [active[:0]], 0
    while active.size and taken < most and time.monotonic() < hops.deadline:
        steps = 1 if taken < 2 and active.size > 16 else min(max(taken, 2), 64)
        while steps > 1 and steps * active.size > CALL:
            steps //= 2
        before = work[active, -3]
        alone = active.size <= FEW and (len(work) <= FEW or taken >= 64)
        stepping = IMPLICIT if implicit else NARROW if alone else WIDE
        work[active] = rows = system.step(stepping, work[active], given[active], steps)
        done, wish, stiffness = rows[:, -3:].T
        taken += steps
        going, held = (done < 1) & (wish > STALLED), done < 0
        if taken >= 16 and not implicit:
            held = going & (stiffness > STIFF) & (1 - done > 32 * wish)
            # At a fine tolerance a fast rate limits the step well before stability does.
            held |= going & (stiffness > STIFF / 6) & (1 - done > (most - taken) * wish)
            stiff.append(active[held])
            going &= ~held
        if taken >= most / (
            2 if implicit else 8
        ):  # at this pace, and not speeding up, it would never arrive
            pace = np.maximum((done - before) / steps, wish)
            going &= (pace * 4 * most > 1 - done) | (done > 1.5 * before)
        if hops.jointly and ((done < 1) & ~going & ~held).any():
            return active[:0]
        active = active[going]
    return np.concatenate(stiff)


@hookimpl
def dolq_integrators() -> Mapping[str, type[Integrator]]:
    return {"casadi": Casadi}
