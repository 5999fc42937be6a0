"""The banded solve against the same least squares written out densely."""

import numpy as np
import pytest

from dolq_engine.inference.linearization import START_SPREAD, Links, Sensors, Smoother

ROWS, STATES, SEEN = 12, 3, 20
SIZES = np.array([1e-3, 1, 1e4])


class Case:
    """Two experiments, the second from row 7, in which each observation mixes two states."""

    def __init__(self, drifting, delayed):
        self.rng = rng = np.random.default_rng(0)
        rows = np.setdiff1d(np.arange(ROWS), [0, 7])
        self.links = [self.link(rows, 1, np.eye(STATES))]
        self.links += [self.link(np.array([3, 4, 5, 6, 10, 11]), 3, 0)] * delayed
        self.links += [self.link(np.array(own), 0, 0) for own in ([2, 9], [9, 10]) * delayed]
        states = np.array([rng.choice(STATES, 2, replace=False) for _ in range(SEEN)])
        slopes = 30 * rng.normal(size=states.shape) / SIZES[states]
        self.sensors = Sensors(rng.integers(ROWS, size=SEEN), states, slopes)
        self.free, self.drift = np.zeros((ROWS, STATES), bool), np.zeros((ROWS, STATES))
        self.free[[0, 7], :2] = True
        self.drift[rows, 1:] = drifting * (0.05 * SIZES[1:]) ** 2
        drift = self.drift if drifting else None
        self.smoother = Smoother(self.links, self.sensors, SIZES, self.free, drift)

    def link(self, rows, back, mean):
        slopes = mean + 0.3 * self.rng.normal(size=(len(rows), STATES, STATES))
        return Links(rows, rows - back, slopes * SIZES[:, None] / SIZES)

    def dense(self):
        """The shift for a unit of each defect, `H`, and the shift for a unit of each freedom."""
        steps = np.eye(ROWS * STATES).reshape(ROWS, STATES, ROWS, STATES)
        for link in self.links:
            steps[link.rows, :, link.sources] -= link.slopes
        seen = np.zeros((SEEN, ROWS, STATES))
        sensors = self.sensors
        seen[np.arange(SEEN)[:, None], sensors.rows[:, None], sensors.states] = sensors.slopes
        carried = np.linalg.inv(steps.reshape(ROWS * STATES, -1))
        deviations = np.sqrt(self.drift) + self.free * START_SPREAD * SIZES
        return carried, seen.reshape(SEEN, -1), carried * deviations.ravel()


@pytest.fixture(params=["plain", "drifting", "delayed", "drifting and delayed"])
def case(request):
    return Case("drifting" in request.param, "delayed" in request.param)


def test_the_shift_is_the_least_squares_one(case):
    defects, errors = case.rng.normal(size=(ROWS, STATES)) * SIZES, case.rng.normal(size=SEEN)
    carried, seen, freedoms = case.dense()
    closed = carried @ defects.ravel()
    design = np.vstack([seen @ freedoms, np.eye(ROWS * STATES)])
    used = np.linalg.lstsq(design, np.append(-errors - seen @ closed, 0 * closed))[0]
    expected = closed + freedoms @ used

    (residuals,), (shift,) = case.smoother.solve(defects[None], errors[None])

    assert shift / SIZES == pytest.approx(expected.reshape(shift.shape) / SIZES, abs=1e-7)
    assert residuals[:SEEN] == pytest.approx(errors + seen @ expected, abs=1e-6)
    assert residuals[SEEN:] == pytest.approx(used[case.drift.ravel() > 0], abs=1e-6)


def test_the_volume_is_the_log_ratio_of_prior_to_posterior(case):
    _, seen, freedoms = case.dense()
    singular = np.linalg.svd(seen @ freedoms, compute_uv=False)
    assert case.smoother.volume == pytest.approx(np.log1p(singular**2).sum() / 2)


def test_the_adjoint_is_the_transpose_of_the_solve(case):
    defects = case.rng.normal(size=(4, ROWS, STATES)) * SIZES
    residuals = case.smoother.solve(defects)[0]
    directions = case.rng.normal(size=(2, residuals.shape[1]))
    pulled = np.einsum("drs,krs->dk", case.smoother.adjoint(directions), defects)
    assert pulled == pytest.approx(directions @ residuals.T, rel=1e-6)


def test_dynamics_that_are_not_finite_are_refused(case):
    case.links[0].slopes[3] = np.nan
    with pytest.raises(np.linalg.LinAlgError):
        Smoother(case.links, case.sensors, SIZES, case.free)
