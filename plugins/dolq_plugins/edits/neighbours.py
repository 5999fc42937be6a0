"""The most promising edits of a law, ranked by linear least squares before any is tuned."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from dolq_engine.api import Array
from dolq_plugins.edits.fitting import Fit, Fitter
from dolq_plugins.edits.formulas import (
    Factor,
    Law,
    Product,
    constants,
    intricacy,
    is_power,
    law_of,
    outline,
    product,
)
from dolq_plugins.edits.parts import Parts
from dolq_plugins.edits.rewrites import richer, shared, simpler

Guess = tuple[float, Law]  # a likely score, and the law

# Of each kind of edit, so many of the best are tuned.
TUNED = 4
# The stock of new terms holds about this many at most.
STOCK = 4000
# A numerator of more terms than this fits too well with any denominator.
MOST_NUMERATORS = 6
# And a polynomial of more terms than this fits too well beside any curve.
MOST_PLAIN = 10
# A law shares most terms with its parent, so the products of so many with the curves are kept.
REMEMBERED = 64


class Neighbours:
    """`hints` are terms that have done well elsewhere."""

    def __init__(self, fitter: Fitter, hints: Sequence[Product]) -> None:
        self._fitter, self._weights = fitter, fitter.regression.weights
        self._times = lru_cache(REMEMBERED)(self._products)
        self._parts = parts = Parts(fitter.regression.points)
        lent = [(factor,) for term in hints for factor in term if not is_power(factor)]
        curves = dict.fromkeys([*parts.curves(), *lent])
        self._curves = [x for x in curves if np.isfinite(fitter.values(x)).all()]
        self._values = np.array([fitter.values(curve) for curve in self._curves])
        self._costs = np.array([intricacy((curve,)) for curve in self._curves])
        self._plain = parts.monomials(3)
        self._stock = [*parts.monomials(4), *hints]
        columns, costs = [fitter.columns(self._stock)], [intricacy((x,)) for x in self._stock]
        for monomial in self._plain[: max(STOCK // len(self._curves), 1)]:
            self._stock += [(*curve, *monomial) for curve in self._curves]
            columns.append(self._times(monomial))
            costs += list(self._costs + sum(factor.power for factor in monomial))
        self._columns, self._stock_costs = np.vstack(columns), np.array(costs)

    def of(self, fit: Fit, worth: float, is_new: Callable[[Law], bool]) -> Iterator[Law]:
        """A factor of e in the squared error is `worth` so many nats."""
        self._fitter.forget()
        law, slopes = fit.law, fit.slopes.sum(0)
        kinds = [
            self._ranked(simpler(law), slopes, worth),
            self._ranked(richer(law, self._parts, self._fitter), slopes, worth),
            self._ranked([*self._kindred(law), *shared(law)], slopes, worth),
            self._additions(fit, [()], worth),
            self._additions(fit, [(k,) for k in range(len(law))], worth),
            self._multiples(fit, worth),
        ]
        for guesses in kinds:
            laws = (law for score, law in sorted(guesses, key=lambda x: x[0]) if score < np.inf)
            yield from (law for _, law in zip(range(TUNED), filter(is_new, laws), strict=False))

    def fractions(self) -> Iterator[Law]:
        """Starts that owe nothing to a parent: a curve times a linear or quadratic numerator."""
        linear = self._parts.monomials(1)
        for numerator in (linear, self._parts.monomials(2)):
            if len(numerator) > MOST_NUMERATORS:
                return
            trials = np.stack([self._times(monomial) for monomial in numerator], axis=1)
            errors = self._fitter.errors(self._fitter.columns([]), trials)
            for k in np.argsort(errors)[: 6 * TUNED]:
                yield law_of((*self._curves[k], *monomial) for monomial in numerator)

    def supplements(self) -> Iterator[Law]:
        """More such starts: a whole polynomial, and one curved term for what that cannot do."""
        plain = self._parts.monomials(2)
        plain = plain if len(plain) <= MOST_PLAIN else self._parts.monomials(1)
        errors = self._fitter.errors_with_one(self._fitter.columns(plain), self._columns)
        for k in np.argsort(errors)[: 60 * TUNED]:
            if constants([self._stock[k]]):
                yield law_of([*plain, self._stock[k]])

    def _ranked(self, laws: Iterable[Law], slopes: Array, worth: float) -> list[Guess]:
        """The constants that the laws inherit can move along the parent's `slopes`."""
        found = list(dict.fromkeys(laws))
        if not found:
            return []
        terms = {term: k for k, term in enumerate(dict.fromkeys(t for x in found for t in x))}
        columns = np.vstack([self._fitter.columns(list(terms)), np.zeros(self._weights.shape[1])])
        width = max(map(len, found))
        places = [[terms[term] for term in law] + [-1] * (width - len(law)) for law in found]
        errors = self._fitter.errors(slopes, columns[np.array(places, dtype=int)])
        best: dict[str, Law] = {}
        guesses = []
        for k in np.argsort(errors)[: 12 * TUNED]:
            if best.setdefault(outline(found[k]), found[k]) is found[k]:
                guesses.append((worth * np.log(errors[k]) + intricacy(found[k]), found[k]))
        return guesses

    def _kindred(self, law: Law) -> Iterator[Law]:
        """With a plain term more, or one that is made of the law's own special factors."""
        special = [tuple(factor for factor in term if not is_power(factor)) for term in law]
        shared = dict.fromkeys([(), *special, *((f,) for term in special for f in term)])
        for factors in shared:
            yield from (law_of([*law, (*factors, *monomial)]) for monomial in self._plain)

    def _additions(self, fit: Fit, dropped: list[tuple[int, ...]], worth: float) -> list[Guess]:
        """With a term from the stock, in place of those at each set of `dropped` places."""
        guesses = []
        for places in dropped:
            kept, common = self._without(fit, places)
            errors = self._fitter.errors_with_one(common, self._columns)
            for k in np.argsort(worth * np.log(errors) + self._stock_costs)[: 3 * TUNED]:
                law = law_of([*kept, self._stock[k]])
                guesses.append((worth * np.log(errors[k]) + intricacy(law), law))
        return guesses

    def _multiples(self, fit: Fit, worth: float) -> list[Guess]:
        """With some terms times a curve, which may take the place of a factor of theirs."""
        law, guesses, times = fit.law, [], self._times
        groups: list[tuple[tuple[int, ...], Factor | None]] = [(tuple(range(len(law))), None)]
        for k, term in enumerate(law):
            groups += [((k,), factor) for factor in (None, *term)]
        for factor in (factor for term in law for factor in term if not is_power(factor)):
            having = tuple(k for k, term in enumerate(law) if factor in term)
            groups += [(having, None), (having, factor)]
        for places, lost in dict.fromkeys(groups):
            if not places:
                continue
            kept, common = self._without(fit, places)
            if lost is None:
                common = np.vstack([common, fit.slopes[list(places)].sum(0)])
            rests = [product(f for f in law[k] if f != lost) for k in places]
            errors = self._fitter.errors(common, np.stack([times(x) for x in rests], axis=1))
            for k in np.argsort(worth * np.log(errors) + self._costs)[:TUNED]:
                new = law_of([*kept, *((*rest, *self._curves[k]) for rest in rests)])
                guesses.append((worth * np.log(errors[k]) + intricacy(new), new))
        return guesses

    def _without(self, fit: Fit, places: tuple[int, ...]) -> tuple[list[Product], Array]:
        """The other terms, and the directions in which their constants move the residuals."""
        others = [k for k in range(len(fit.law)) if k not in places]
        kept = [fit.law[k] for k in others]
        return kept, np.vstack([self._fitter.columns(kept), fit.slopes[others].sum(0)])

    def _products(self, term: Product) -> Array:
        """The columns of the term times each curve."""
        return np.asarray(self._values @ (self._fitter.values(term)[:, None] * self._weights))
