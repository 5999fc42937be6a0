"""The accounts that could be given of a fit's errors, and the variances that each implies."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Literal

import numpy as np

from dolq_engine.arrays import Array
from dolq_engine.inference.filtering import Variances, has_memory
from dolq_engine.inference.noise import FEWEST, are_counts
from dolq_engine.inference.objective import Fit

Source = Literal["independent", "correlated", "dynamics", "totals"]
# How a variance depends on the value: as in the fit's weights, not at all, as its square, or as it.
Form = Literal["fitted", "additive", "proportional", "counts"]

# The prior odds of each source. Where counting could explain it, as much again goes to that.
ODDS: dict[Source, float] = {
    "independent": 0.65,
    "correlated": 0.15,
    "dynamics": 0.2,
    "totals": 0.6,
}
# Within a source, one form is this many times likelier than another. An instrument's baseline
# wanders whatever the value, while the surroundings disturb rates, and so states in proportion.
USUAL = 4.0
# From one row to the next: each correlation, with the share of the variance that is independent.
CORRELATIONS = [(x, 0.02) for x in (0.25, 0.45, 0.6, 0.72, 0.82, 0.9, 0.96)]
CORRELATIONS += [(0.7, 0.4), (0.9, 0.4), (0.98, 0.4)]
# The drift in a step is tried at so many strengths, up to this many times the noise's variance.
STRENGTHS, STRONGEST = 6, 100.0
# Proportional noise keeps an additive part of this share of its typical size.
KNEE = 0.03
# The variance of a measurement that counts every individual, beside that of one birth or death.
CENSUS = 1e-2


@dataclass(frozen=True)
class Account:
    """Measurement errors of one `form` have the share `white` of the variance. The rest is from
    the `source`: errors with a `correlation` between rows, a `drift` of the states, or the chance
    in each addition to a total. If `counted`, the numbers themselves say how large all that is.
    """

    source: Source
    form: Form
    white: float = 1.0
    correlation: float = 0.0
    drift: Form | None = None
    counted: bool = False

    @property
    def usualness(self) -> float:
        if self.source == "correlated":
            return float(USUAL ** (self.form == "additive"))
        return float(USUAL ** ((self.drift == "proportional") + (self.drift == self.form)))


class Accounts:
    """Variances are in units of the fit's weights. Unless `free`, those are of the right form.

    The columns' errors are taken to compare in size as they do in the fit, or in one `like` it.
    """

    def __init__(self, fit: Fit, free: bool, like: Fit | None = None) -> None:
        self.fit, self._record, self._like = fit, fit.record, like or fit
        record, self._slopes = fit.record, fit.weights.slopes(fit.predicted)
        self._counts = are_counts(record) and np.isnan(record.sd).all()
        self._forms: list[Form] = ["fitted"]
        if free and np.isnan(record.sd).all():
            self._forms += ["additive", "proportional", "counts"][: 2 + self._counts]  # type: ignore[arg-type]
        experiment = record.experiment[record.row]
        self._first = np.append(True, (np.diff(experiment) != 0) | (np.diff(record.column) != 0))
        self._gaps = np.where(self._first, np.inf, np.diff(record.times[record.row], prepend=0))
        self.step = float(np.median(self._gaps[(self._gaps > 0) & ~self._first]))
        self.drifts: list[Form] = [] if has_memory(fit.tangent) else ["additive"]
        if self.drifts and fit.smooth.positive >= record.columns.keys():
            self.drifts += ["proportional", "counts"]
        self.drift_scales = np.ones(len(fit.model.states))

    def all(self) -> dict[Account, float]:
        """With their prior odds."""
        odds, sums = {x: x.usualness for x in self._listed()}, defaultdict[object, float](float)
        for account, own in odds.items():
            sums[account.source, account.counted] += own
        return {x: own * ODDS[x.source] / sums[x.source, x.counted] for x, own in odds.items()}

    def _listed(self) -> Iterator[Account]:
        record, forms = self._record, self._forms
        yield from (Account("independent", form) for form in forms)
        for form, (correlation, white) in product(forms, CORRELATIONS):
            yield Account("correlated", form, white, correlation)
        # Weaker drift than this adds up to nothing over a whole experiment.
        weakest = min(100 * np.mean(self._first) ** 2, 0.3)
        whites = (1 / (1 + np.geomspace(weakest, STRONGEST, STRENGTHS))).tolist()
        for form, drift, white in product(forms[1:3] or forms, self.drifts, whites):
            yield Account("dynamics", form, white, drift=drift)
        if self._counts:
            yield Account("independent", "counts", counted=True)
            if "counts" in self.drifts:
                yield Account("dynamics", "counts", 0.0, drift="counts", counted=True)
            if (np.diff(record.value, prepend=0)[~self._first] >= 0).all():
                yield from (Account("totals", "counts", 0.0, counted=x) for x in (True, False))

    def variances(self, accounts: list[Account]) -> Variances:
        fit, limits = self.fit, self._record.side != 0
        white, loading, kept, fresh = np.zeros((4, len(accounts), len(self._gaps)))
        added = np.where(self._first, fit.predicted, np.diff(fit.predicted, prepend=0))
        for k, account in enumerate(accounts):
            form = self.variance(account, fit.predicted, self._record.column) * self._slopes**2
            form = np.ones_like(form) if account.form == "fitted" else form
            white[k] = account.white * form if account.white else CENSUS * self._slopes**2
            if account.source == "correlated":
                kept[k] = account.correlation ** (self._gaps / self.step)
                loading[k], fresh[k] = np.sqrt((1 - account.white) * form), 1 - kept[k] ** 2
            elif account.source == "totals":
                loading[k], kept[k], fresh[k] = self._slopes, 1, np.abs(added) + FEWEST
        white[:, limits], loading[:, limits] = 1, 0
        drift = np.array(
            [[self.strength(x) * (x.drift == d) for d in self.drifts] for x in accounts]
        )
        return Variances(white, loading, kept, fresh, drift, self._shapes)

    def variance(self, account: Account, values: Array, columns: Array) -> Array:
        """Of measuring these values of the data's columns, were the errors all of that kind."""
        shape = self._shape(account.form, values, columns)
        return shape if account.counted else shape * self._levels[account.form][columns]

    def strength(self, account: Account) -> float:
        """What the `diffusion` of the account's drift is multiplied by."""
        if account.drift is None or account.counted:
            return float(account.counted)
        return (1 - account.white) / self._felt[self.drifts.index(account.drift)]

    def diffusion(self, form: Form, points: Mapping[str, Array], values: Array) -> Array:
        """The covariance that the states gain in a unit of time, at each of the points."""
        model = self.fit.model
        states = np.column_stack([points[state] for state in model.states])
        if form != "counts":
            levels = states**2 / np.mean(self.fit.path**2, axis=0) if form != "additive" else 1
            variances = np.nan_to_num(levels * self._strays * self.drift_scales + 0 * states)
            return np.asarray(variances[..., None] * np.eye(len(model.states)))
        # Each event of a process moves its states together. Of a plain rate, only the net is known.
        named, flows = model.by_name(values), dict[object, Array]()
        for process in model.processes:
            flow, rate = np.zeros_like(states), process.rate(points, named, np)
            for state, amount in process.yields(named).items():
                flow[:, model.states.index(state)] = amount * rate
            key = model.rate_of(process)
            flows[key] = flows.get(key, 0) + np.nan_to_num(flow)
        joint = [flow for flow in flows.values() if flow.any(0).sum() > 1]
        found = np.abs(sum(flows.values(), 0 * states) - sum(joint))[..., None] * np.eye(
            len(model.states)
        )
        for flow in joint:
            events = np.where(flow == 0, np.inf, np.abs(flow)).min(1)
            found += flow[:, :, None] * flow[:, None] / events[:, None, None]
        return np.asarray(found)

    def _shape(self, form: Form, values: Array, columns: Array) -> Array:
        if form == "counts":
            return np.asarray(np.maximum(values, FEWEST))
        if form == "proportional":
            return np.asarray(values**2 + KNEE**2 * self._by_column(self._record.value**2)[columns])
        return np.ones_like(values)

    def _by_column(self, values: Array) -> Array:
        """The mean over each column's measured values."""
        column, measured = self._record.column, self._record.side == 0
        return np.asarray(np.bincount(column, values * measured) / np.bincount(column, measured))

    @cached_property
    def _squares(self) -> Array:
        return np.asarray((self._like.residuals**2 + self.fit.weights.floor) / self._slopes**2)

    @cached_property
    def _levels(self) -> dict[Form, Array]:
        given = self.fit.predicted, self._record.column
        forms: list[Form] = [*self._forms, "counts"]
        return {x: self._by_column(self._squares / self._shape(x, *given)) for x in forms}

    @cached_property
    def _strays(self) -> Array:
        """How far each state strays. One that was not measured does so as the others do."""
        names, spreads = self._record.data.state_names, self.fit.tangent.spreads
        own = dict(zip(names, self._by_column(self._squares), strict=False))
        shares = np.array([own.get(state, np.nan) for state in self.fit.model.states]) / spreads**2
        usual = np.nanmean(shares) if np.isfinite(shares).any() else 1.0
        return np.asarray(np.where(np.isnan(shares), usual, shares) * spreads**2)

    @cached_property
    def _shapes(self) -> Array:
        fit, record = self.fit, self._record
        points = record.at_rows | dict(zip(fit.model.states, fit.path.T, strict=True))
        points |= {delay.name: points[delay.source] for delay in fit.model.delays}
        values = fit.values[record.experiment % len(fit.values)].T
        shapes = np.zeros((len(self.drifts), *fit.path.shape, fit.path.shape[1]))
        carry, left = fit.tangent.links[0].slopes, record.left
        for shape, form in zip(shapes, self.drifts, strict=True):
            # The trapezoidal rule: what enters early in a hop is carried through it.
            early = self.diffusion(form, points, values)[left]
            carried = carry @ early @ carry.swapaxes(1, 2)
            shape[left + 1] = (carried + early) * record.spans[:, None, None] / 2
        return shapes

    @cached_property
    def _felt(self) -> list[float]:
        """For each drift, the variance that a step adds to an observation, or else to a state."""
        record, sensors = self._record, self.fit.tangent.sensors
        rates = self._shapes.diagonal(axis1=2, axis2=3).sum(1) / record.spans.sum()
        felt = (rates[:, sensors.states] * sensors.slopes**2).sum(2)
        # Where the noise is relative the weights span decades, so each row has its own rate.
        local = np.zeros(self._shapes.shape[:3])
        local[:, record.left + 1] = (
            self._shapes.diagonal(axis1=2, axis2=3)[:, record.left + 1] / record.spans[:, None]
        )
        own = (local[:, sensors.rows[:, None], sensors.states] * sensors.slopes**2).sum(2)
        typical = np.median(np.where(own > 0, own, felt), axis=1)
        return [float(x * self.step) or 1.0 for x in typical]
