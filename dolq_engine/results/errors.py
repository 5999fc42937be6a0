"""The noise as an answer states it: its size in each column, and where it comes from."""

import numpy as np

from dolq_engine.inference import noise
from dolq_engine.inference.record import Record
from dolq_engine.inference.scatter import Scatter
from dolq_engine.results.answer import Errors, Noise


def sizes(found: noise.Noise, record: Record, inflation: float = 1.0) -> dict[str, Noise]:
    """`inflation` is the noise's variance over that of the residuals."""
    stated = {}
    for name, own in record.columns.items():
        k, known = record.column[own.start], bool(np.isfinite(record.sd[own]).all())
        factor = 1 if known else np.sqrt(inflation)
        stated[name] = Noise(
            additive=found.additive[k] * factor,
            proportional=found.proportional[k] * factor,
            log=found.log,
            counts=found.counts,
            known=known,
        )
    return stated


def source(scatter: Scatter) -> Errors:
    account, accounts = scatter.tried[scatter.best], scatter.accounts
    drift: dict[str, float] = {}
    if account.drift:
        fit, scale = accounts.fit, scatter.scales[scatter.best] ** 2 * accounts.strength(account)
        states = np.column_stack([fit.points[state] for state in fit.model.states])
        gained = accounts.diffusion(account.drift, fit.points, fit.model.values)
        sizes = np.mean(states**2, axis=0) if account.drift == "proportional" else 1
        deviations = np.sqrt(scale * gained.diagonal(axis1=1, axis2=2).mean(0) / sizes)
        drift = dict(zip(fit.model.states, np.nan_to_num(deviations).tolist(), strict=True))
    return Errors(
        source=account.source,
        support=scatter.sources[account.source],
        correlation=account.correlation * (1 - account.white),
        drift=drift,
        relative=account.drift == "proportional",
    )
