"""PySINDy's STLSQ over a sweep of libraries and thresholds, on spline rates or in weak form."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pysindy
from choosing import choose, smoothed

from dolq_engine.api import Array, Candidate, Dataset
from dolq_engine.model.parsing import parse_terms

# On the coefficients as they stand, which is PySINDy's default...
THRESHOLDS = (0.001, 0.01, 0.05, 0.2)
# ...and on each term's share of the rate, which holds in any units.
SHARES = (0.01, 0.03, 0.1, 0.3)
RIDGE = 1e-5
MOST_MONOMIALS = 40
# The weak form's test functions: how many, and their half-widths as shares of the whole time.
WINDOWS, HALF_WIDTHS = 150, (0.04, 0.12)


def plain(dataset: Dataset) -> dict[str, str]:
    (runs, states, slopes), names = smoothed(dataset), dataset.state_names
    sweep = []
    for library in _libraries(len(names)):
        columns = library.fit_transform(states)
        sweep += _models(library.get_feature_names(list(names)), columns, slopes, names)
    return choose(sweep, runs)


def weak(dataset: Dataset) -> dict[str, str]:
    (runs, _, _), names = smoothed(dataset), dataset.state_names
    np.random.seed(0)  # PySINDy places its windows with the global generator
    sweep = []
    # PySINDy fails on a window that holds fewer than two rows.
    least = 1.01 * max(np.diff(run.times).max() for run in runs)
    span = min(np.ptp(run.times) for run in runs)
    for half_width in np.unique(np.maximum(np.multiply(HALF_WIDTHS, span), least)):
        forms = [
            (pysindy.WeakPDELibrary(spatiotemporal_grid=run.times, K=WINDOWS, H_xt=half_width), run)
            for run in runs
        ]
        slopes = np.vstack([form.convert_u_dot_integral(run.measured) for form, run in forms])
        for library in _libraries(len(names)):
            for form, _ in forms:
                form.function_library = library
            columns = np.vstack([np.asarray(f.fit_transform(run.measured)) for f, run in forms])
            sweep += _models(forms[0][0].get_feature_names(list(names)), columns, slopes, names)
    return choose(sweep, runs)


def _libraries(states: int) -> Iterator[pysindy.feature_library.base.BaseFeatureLibrary]:
    for degree in (1, 2, 3, 5):
        if degree <= 2 or math.comb(states + degree, degree) <= MOST_MONOMIALS:
            yield pysindy.PolynomialLibrary(degree)
    for degree in (1, 2):
        yield pysindy.PolynomialLibrary(degree) + pysindy.FourierLibrary()


def _models(
    features: list[str], columns: Array, slopes: Array, names: tuple[str, ...]
) -> Iterator[Candidate]:
    columns, slopes = np.asarray(columns), np.asarray(slopes)
    texts = [feature.replace(" ", "*") for feature in features]
    terms = [parse_terms(text, "", names)[0] for text in texts]
    sizes = np.linalg.norm(slopes, axis=0)
    fits = [pysindy.STLSQ(t, RIDGE).fit(columns, slopes).coef_ for t in THRESHOLDS]
    for share in SHARES:
        optimizer = pysindy.STLSQ(share, RIDGE, normalize_columns=True)
        fits.append(optimizer.fit(columns, slopes / sizes).coef_ * sizes[:, None])
    for fit in fits:
        kept = np.argwhere(fit)
        chosen = (replace(terms[j], state=names[i]).with_values([fit[i, j]]) for i, j in kept)
        yield Candidate.of(names, chosen)
