import numpy as np
import pytest

from dolq_engine.search.screening.exhaustive import Regressions, subsets_of


@pytest.mark.parametrize("seed", range(6))
def test_the_best_subset_is_that_of_plain_least_squares(seed):
    rng, forced = np.random.default_rng(seed), seed % 3
    tables = rng.normal(size=(4, 5 + forced, 30)) * 10 ** rng.uniform(-3, 3, (5 + forced, 1))
    target, costs = rng.normal(size=30), np.append(rng.uniform(0, 0.05, 5), 0)
    trials = []
    for number, table in enumerate(tables):
        for subset in subsets_of(5, 3):
            members, values = [*subset[subset < 5], *range(5, 5 + forced)], np.zeros(5 + forced)
            values[members] = np.linalg.lstsq(table[members].T, target)[0]
            merit = np.log(np.sum((values @ table - target) ** 2)) + costs[subset].sum()
            trials.append((merit, number, values))
    least, where, expected = min(trials, key=lambda trial: trial[0])

    merit, number, *values = Regressions(tables, target, subsets_of(5, 3), forced).best(costs)

    assert (merit, number) == (pytest.approx(least), where)
    assert np.concatenate(values) == pytest.approx(expected)
