"""How to rank models when the one with the best score is itself only an approximation.

The score takes one of the models to be true. On real data none is, and every further term buys a
little more of the pattern that remains. So the fit then counts for less, and plainness for more.
"""

import numpy as np

from dolq_engine.inference.objective import Fit
from dolq_engine.model.functions import TIME
from dolq_engine.scoring.adequacy import LEAST_FREEDOM, Calibration, explains, is_established
from dolq_engine.search.frame import Frame

# The measurements count for this share of what they do in the score.
TEMPER = 0.25
# What it costs, in nats, to be no mechanism.
STAND_IN = 10.0
# A model of the measured states is plain enough as it is up to this intricacy.
PLAIN = 0.75
# An amount may dip below zero by this share of its peak.
DIP = 0.05


def is_mechanism(fit: Fit, frame: Frame) -> bool:
    """Whether the model needs no clock, and explains amounts by amounts."""
    amounts = fit.record.columns.keys() <= frame.positive
    unseen = fit.path[:, [state not in fit.record.columns for state in fit.model.states]]
    signed = (unseen.min(0) < -DIP * unseen.max(0)).any()
    rates = frame.known.velocities.keys() - fit.record.columns.keys()
    return TIME not in fit.model.variables and not (amounts and (signed or rates))


def is_imitation(fit: Fit, frame: Frame) -> bool:
    """Whether the data do not vouch for the model, and it is not plain either."""
    if not frame.open or frame.is_nearly_whole or is_established(fit):
        return False
    seen = len(fit.model.states) == len(fit.record.columns)
    plain = seen and is_mechanism(fit, frame) and frame.intricacy(fit.model) <= PLAIN
    return not (plain and explains(fit))


def tempered(evidence: float, fit: Fit, frame: Frame, calibration: Calibration) -> float:
    """What takes the place of the evidence, in nats."""
    share = np.clip(LEAST_FREEDOM / calibration.counts.mean(), TEMPER, 1)
    return float(share * evidence + STAND_IN * (not is_mechanism(fit, frame)))
