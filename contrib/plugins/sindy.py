"""A proposer that wraps PySINDy. It needs `pip install pysindy`.

dolq-engine run data.csv --plugin sindy.py --proposer sindy --proposer library
"""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pysindy
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from dolq_engine.api import Candidate, Context, Feedback, Proposer, hookimpl

RIDGE = 1e-5


class Sindy(Proposer):
    """Propose the sparse models that PySINDy finds for each degree and threshold."""

    informed: ClassVar[bool] = False  # its terms are read off the data

    degree: PositiveInt = Field(3, description="The highest degree of the polynomials.")
    frequencies: NonNegativeInt = Field(0, description="Harmonics of sin and cos to add.")
    thresholds: tuple[PositiveFloat, ...] = Field(
        (0.003, 0.01, 0.03, 0.1, 0.3), description="Terms below this share of a rate are dropped."
    )

    def propose(self, feedback: Feedback, context: Context) -> Iterable[Candidate]:
        if feedback.best is None:  # the smoothed rates come with the first round's feedback
            return
        states, points = feedback.best.candidate.states, feedback.points
        names = [name for name in points if name != "t"]
        explained = zip(states, feedback.best.candidate.rates(points), strict=True)
        rates = np.nan_to_num([feedback.unexplained[state] + part for state, part in explained]).T
        # With unit targets and unit columns, a threshold means the same in any units.
        sizes = np.linalg.norm(rates, axis=0)
        rates /= np.where(sizes, sizes, 1)
        table = np.column_stack([points[name] for name in names])
        for degree in range(1, self.degree + 1):
            library = pysindy.PolynomialLibrary(degree)
            if self.frequencies:
                library += pysindy.FourierLibrary(self.frequencies)
            columns = np.asarray(library.fit_transform(table))
            texts = [name.replace(" ", "*") for name in library.get_feature_names(names)]
            live = np.flatnonzero(columns.any(axis=0))
            for threshold in self.thresholds:
                optimizer = pysindy.STLSQ(threshold, RIDGE, normalize_columns=True)
                with warnings.catch_warnings(action="ignore"):  # that it dropped every term
                    kept = np.argwhere(optimizer.fit(columns[:, live], rates).coef_)
                terms = (t for i, j in kept for t in context.parse(texts[live[j]], states[i]))
                reason = f"kept by STLSQ at a threshold of {threshold:g}"
                yield Candidate.of(states, (replace(term, reason=reason) for term in terms))


@hookimpl
def dolq_proposers() -> Mapping[str, type[Proposer]]:
    return {"sindy": Sindy}
