"""What a change in the rates does to a fit, by collocation of the linearised equations.

Over a hop, a change `u` in the rates at its nodes moves its end by `G u`, and a change `e` in its
start moves it by `Φ e`. So any term can be tried at the cost of one column, with no integration.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.cores import pieces, side_by_side
from dolq_engine.inference.linearization import Smoother
from dolq_engine.inference.record import NODES, Record

_POWERS = np.arange(1, len(NODES) + 1)
# Row `a` integrates, from the hop's start to node `a`, the polynomial through the nodes.
_COLLOCATION = (NODES[:, None] ** _POWERS / _POWERS) @ np.linalg.inv(
    NODES[:, None] ** (_POWERS - 1)
)


def propagators(spans: Array, slopes: Array) -> tuple[Array, Array]:
    """`Φ[hop, i, j]` and `G[j, hop, node, i]`, from the rates' `slopes[hop, node, i, j]`."""
    parts = pieces(len(spans), len(NODES) * math.prod(slopes.shape[1:]))
    found = side_by_side(lambda own: _propagators(spans[own], slopes[own]), parts or [slice(0)])
    transitions, gains = zip(*found, strict=True)
    return np.concatenate(transitions), np.concatenate(gains, axis=1)


def _propagators(spans: Array, slopes: Array) -> tuple[Array, Array]:
    hops, nodes, size = slopes.shape[:3]
    steps = spans[:, None, None] * _COLLOCATION
    coupling = np.einsum("hab,hbij->hbjai", steps, slopes).reshape(hops, nodes * size, nodes * size)
    identity = np.eye(nodes * size)
    last = np.linalg.solve(identity - coupling, identity[None, :, -size:])
    last = last.reshape(hops, nodes, size, size)
    return last.sum(1).transpose(0, 2, 1), np.einsum("haji,hab->jhbi", last, steps)


@dataclass(frozen=True, eq=False)
class Response:
    """`points` has every variable at the nodes, where a column holds the values of a rate."""

    record: Record
    states: tuple[str, ...]
    points: dict[str, Array]
    gains: Array
    smoother: Smoother

    def defects(self, states: Sequence[str], columns: Array) -> Array:
        """The defects that each of the `columns` makes, as a rate of its state or of one state."""
        places = [self.states.index(state) for state in states]
        columns = columns.reshape(len(columns), *self.gains.shape[1:3])
        defects = np.zeros((len(columns), len(self.record.times), len(self.states)))

        def fill(own: slice) -> None:
            if len(states) == 1:
                moved = (columns[own].swapaxes(0, 1) @ self.gains[places[0]]).swapaxes(0, 1)
            else:
                moved = np.einsum("khn,khnd->khd", columns[own], self.gains[places[own]])
            defects[own, self.record.left + 1] = moved

        side_by_side(fill, pieces(len(columns), self.gains[0].size))
        return defects

    def weigh(self, states: Sequence[str], columns: Array) -> Array:
        """The change in the residuals that each of the `columns` makes."""
        return self.smoother.solve(self.defects(states, columns))[0]

    def weights(self, state: str, directions: Array) -> Array:
        """The matrix `W` with `columns @ W == weigh([state], columns) @ directions`."""
        pull = self.smoother.adjoint(directions.T)[:, self.record.left + 1]
        weights = self.gains[self.states.index(state)] @ pull.transpose(1, 2, 0)
        return np.asarray(weights.reshape(-1, directions.shape[1]))
