"""The banded solves against NumPy's dense one."""

import numpy as np
import pytest

from dolq_engine.inference.banded import MANY, WIDE, Banded


@pytest.mark.parametrize("sides", [1, MANY])
@pytest.mark.parametrize(
    ("size", "width"), [(40, 3), (WIDE + 1, WIDE), (4 * WIDE, WIDE), (150, 41)]
)
def test_a_system_that_needs_pivoting_is_solved(size, width, sides):
    rng = np.random.default_rng(size)
    matrix = np.triu(np.tril(rng.normal(size=(size, size)), width), -width)
    np.fill_diagonal(matrix, 0)
    i, j = np.nonzero(matrix)
    band = np.zeros((3 * width + 1, size), order="F")
    band[2 * width + i - j, j] = matrix[i, j]
    given = rng.normal(size=(sides, size))
    system = Banded(band, width)
    expected = np.linalg.solve(matrix, given.T).T
    assert system.solver(sides)(given) == pytest.approx(expected, abs=1e-8)
    assert system.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1])
