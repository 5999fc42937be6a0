"""One stiff trajectory at a time, with the polynomial of each of its steps."""

from typing import Any

import casadi
import numpy as np

from dolq_engine.api import Journey, Model, Path
from dolq_plugins.casadi.steps import GAMMA, next_step, rosenbrock_cubic

# Steps in one call: the call costs about one, and half of the last call's are idle.
STEPS_A_CALL = 12
# Effort goes with the fourth root of the tolerance. This allows 3,000 steps at 1e-4.
EFFORT = 300


class Follower:
    """A row of its table has the time, the next step, the states, and the last step's cubic."""

    def __init__(self, model: Model) -> None:
        size = self._size = len(model.states)
        row = casadi.SX.sym("row", 2 + 5 * size)
        time, wish, state = row[0], row[1], row[2 : 2 + size]
        values, floors = (
            casadi.SX.sym("values", len(model.constants)),
            casadi.SX.sym("floors", size),
        )
        end, tolerance = casadi.SX.sym("end"), casadi.SX.sym("tolerance")
        point = dict(zip(model.states, casadi.vertsplit(state), strict=True)) | {"t": time}
        now = casadi.vertcat(casadi.SX(0, 1), *model.rates(point, values.nonzeros(), casadi))
        rates = casadi.Function("rates", [state, time, values], [now])
        step = casadi.fmin(wish, end - time)
        solve = _eliminated(casadi.SX.eye(size) / (GAMMA * step) - casadi.jacobian(now, state))
        after, miss, cubic = rosenbrock_cubic(
            lambda x, t: rates(x, t, values), state, time, step, solve
        )
        scale = casadi.fmax(casadi.fabs(state), casadi.fabs(after)) + floors
        error = casadi.norm_2(miss / scale)
        good = error <= tolerance
        following = casadi.vertcat(
            casadi.if_else(good, casadi.if_else(wish >= end - time, end, time + step), time),
            next_step(step, error / tolerance, 4),
            casadi.if_else(good, after, state),
            *cubic,
        )
        given = casadi.vertcat(end, tolerance, floors, values)
        once = casadi.Function("step", [row, given], [casadi.densify(following)], {"cse": True})
        self._buffer, self._evaluate = once.mapaccum(STEPS_A_CALL, {"base": -1}).buffer()

    def __call__(self, journey: Journey) -> Path | None:
        size, end = self._size, journey.end
        given = np.concatenate([(end, journey.tolerance), journey.floors, journey.values])
        given = given[None].repeat(STEPS_A_CALL, axis=0)
        self._buffer.set_arg(1, given.data)
        last = np.zeros(2 + 5 * size)
        last[:2], last[2 : 2 + size] = (journey.begin, journey.first_step), journey.start
        tables = [last[None]]
        for _ in range(int(EFFORT / journey.tolerance**0.25 / STEPS_A_CALL)):
            tables.append(np.empty((STEPS_A_CALL, len(last))))
            self._buffer.set_arg(0, last.data)
            self._buffer.set_res(0, tables[-1].data)
            self._evaluate()
            last = tables[-1][-1]
            if last[0] == end:
                table = np.concatenate(tables)
                kept = table[1:][table[1:, 0] > table[:-1, 0]]
                times = np.concatenate([(journey.begin,), kept[:, 0]])
                return Path(times, kept[:, 2 + size :].reshape(-1, 4, size))
            if not last[1] > 1e-15 * last[0] + 1e-30 * end:  # a pole, or an undefined rate
                break
        return None


def _eliminated(matrix: Any) -> Any:
    """A solver by Gaussian elimination that skips the zeros, of which networks have many.

    It does not pivot: the diagonal grows as a step shrinks, and a bad step is tried again shorter.
    """
    size = matrix.shape[0]
    rows: list[dict[int, Any]] = [{} for _ in range(size)]
    for i, j, entry in zip(*matrix.sparsity().get_triplet(), matrix.nonzeros(), strict=True):
        rows[i][j] = entry
    left, order, moves = list(range(size)), [], []
    while left:
        k = min(left, key=lambda k: len(rows[k]) * sum(k in rows[i] for i in left))  # Markowitz
        left.remove(k)
        order.append((k, 1 / rows[k].pop(k)))
        for i in (i for i in left if k in rows[i]):
            moves.append((i, k, rows[i].pop(k) * order[-1][1]))
            for j, entry in rows[k].items():
                rows[i][j] = rows[i].get(j, 0) - moves[-1][2] * entry

    def solve(side: Any) -> Any:
        x = list(casadi.vertsplit(side))
        for i, k, factor in moves:
            x[i] = x[i] - factor * x[k]
        for k, inverse in reversed(order):
            x[k] = (x[k] - sum(entry * x[j] for j, entry in rows[k].items())) * inverse
        return casadi.vertcat(*x)

    return solve
