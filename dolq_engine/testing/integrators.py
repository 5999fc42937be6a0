"""What the engine expects of an integrator."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from dolq_engine.arrays import Array
from dolq_engine.plugin.roles.integrator import Integrator
from dolq_engine.simulation.hops import Hops
from dolq_engine.testing.components import Contract
from dolq_engine.testing.samples import candidate

TOLERANCE = 1e-9
# Errors add up over the steps of a hop.
ALLOWED = 1000 * TOLERANCE


def _hops(equations: dict[str, str], starts: Sequence[Sequence[float]], span: float = 1) -> Hops:
    """Each start has a time, the states and an input `u`, which rises at the rate 3."""
    model, count = candidate(equations, ["u"]), len(starts)
    return Hops(
        candidate=model,
        variables=("t", *equations, "u"),
        starts=np.array(starts, dtype=float),
        spans=np.full(count, float(span)),
        slopes=np.full((count, 1), 3.0),
        values=np.tile(model.values, (count, 1)),
        tolerance=TOLERANCE,
        floors=1e-6 * np.abs(np.array(starts, dtype=float)[:, 1:-1]).max(axis=0),
    )


class IntegratorContract(Contract[Integrator]):
    def advance(self, hops: Hops) -> Array:
        starts = hops.starts.copy()
        ends = self.component.advance(hops)
        assert_array_equal(hops.starts, starts, "the hops must be left as they were")
        assert ends.shape == (len(starts), len(hops.candidate.states))
        return ends

    def test_each_hop_has_its_own_start_span_and_values(self) -> None:
        hops = _hops({"x": "-x"}, [[0, 1, 0], [5, 2, 0], [9, -3, 0]])
        hops = replace(hops, spans=np.array([0.1, 1, 4]), values=np.array([[-2], [0.5], [-1]]))
        exact = hops.starts[:, 1] * np.exp(hops.values[:, 0] * hops.spans)
        assert_allclose(self.advance(hops)[:, 0], exact, ALLOWED)

    def test_time_and_inputs_move_during_a_hop(self) -> None:
        hops = _hops({"x": "cos(1.5*t)", "y": "u", "z": "0"}, [[2, 1, 1, 7, 5]], span=2)
        exact = [1 + (np.sin(6) - np.sin(3)) / 1.5, 1 + 5 * 2 + 3 * 2**2 / 2, 7]
        assert_allclose(self.advance(hops)[0], exact, ALLOWED)

    def test_small_states_are_as_precise_as_large_ones(self) -> None:
        hops = _hops({"x": "-0.01*x", "y": "-3.0*y"}, [[0, 1e9, 1e-12, 0]])
        assert_allclose(self.advance(hops)[0], [1e9 * np.exp(-0.01), 1e-12 * np.exp(-3)], ALLOWED)

    def test_a_hop_that_fails_gives_nan_and_spares_the_others(self) -> None:
        blows_up, undefined, fine = [0, 5, 1, 0], [0, 0.5, -1, 0], [0, 0.5, 1, 0]
        ends = self.advance(_hops({"x": "x**2", "y": "sqrt(y)"}, [blows_up, fine, undefined]))
        assert np.isnan(ends[[0, 2]]).any(axis=1).all(), f"expected NaN, got {ends[[0, 2]]}"
        assert_allclose(ends[1], [1, 2.25], ALLOWED)

    def test_a_stiff_hop_is_solved_or_given_up(self) -> None:
        ends = self.advance(_hops({"x": "1e9*y - 1e9*x", "y": "-y"}, [[0, 5, 1, 0]]))
        assert np.isnan(ends).any() or np.allclose(ends, np.exp(-1), ALLOWED, 0), ends
