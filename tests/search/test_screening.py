from itertools import combinations_with_replacement

import numpy as np
import pytest

from dolq_engine.api import Regression, Term, parse_equation
from dolq_engine.search.pool import Pool
from dolq_engine.search.screening.columns import ColumnMaker
from dolq_engine.search.screening.shortlist import screen
from dolq_engine.search.screening.subsets import Subsets


@pytest.mark.parametrize("seed", range(3))
def test_two_terms_that_show_only_together_are_found_among_many_variables(seed):
    rng, names = np.random.default_rng(seed), list("xabcdefghijk")
    points = dict(zip(names, rng.normal(size=(12, 200)), strict=True))
    points["c"] = points["b"] + 0.02 * points["c"]
    rate = 3 - points["x"] + 30 * points["a"] * (points["b"] - points["c"])
    regression = Regression(
        "x", points, np.eye(200), rate + rng.normal(0, 0.01, 200), 60, 1e-9, 1.0, 100, False
    )
    texts = ["*".join(x) for degree in (1, 2) for x in combinations_with_replacement(names, degree)]
    pool = Pool()
    pool.add((term for x in ("1", *texts) for term in parse_equation(x, "x", names)), "test")
    columns = ColumnMaker(pool, points).make(points)
    costs = [shape.degree if "x" in shape.variables else 10.0 for shape in columns.shapes]
    terms = [Term.of(shape, "x") for shape in columns.shapes]

    options = screen(Subsets(regression, columns, terms, costs), [], wide=True)

    found = [{str(term.shape) for term in option.terms} for option in options]
    assert {"1", "x", "a*b", "a*c"} in found
