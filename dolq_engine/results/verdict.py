"""The verdict on the best model, in a word and in a sentence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dolq_engine.inference.objective import Fit
from dolq_engine.inference.prediction import Scores
from dolq_engine.model.terms import Term
from dolq_engine.results.answer import Edit, Value, Verdict
from dolq_engine.scoring.adequacy import (
    EXCESS,
    MEASUREMENTS_A_CONSTANT,
    PRECISE,
    errors,
    explains,
    is_adequate,
    is_exact,
    missed_time_scale,
)

# A simulation strays if it leaves this much more of a column's variance than the fit did.
STRAY = 0.05
# Enough special terms can mimic anything, so a model this intricate may be standing in for another.
INTRICATE = 1.5


@dataclass(frozen=True)
class Doubts:
    """What is known beside the fit. `test` is the model on the test data.

    If `closer`, the first rival has the better score, and the model is shown for being plainer.
    `lack` is a term that the user's model would gain by, with the nats. `excess` is the errors over
    their known SDs. If `counted`, the chance in counting explains the residuals, and if `drifting`,
    noise in the dynamics explains why no trajectory fits.
    """

    searched: bool = False
    rivals: int = 0
    closer: bool = False
    intricacy: float = 0.0
    hasty: bool = False
    cut_short: bool = False
    needless: Sequence[str] = ()
    open_constants: Sequence[str] = ()
    combinations: Mapping[str, Value] = field(default_factory=dict)
    complaint: str = ""
    test: Fit | None = None
    test_failed: bool = False
    lack: tuple[Term, float] | None = None
    excess: float | None = None
    counted: bool = False
    drifting: bool = False


def verdict(fit: Fit, r2: Scores, doubts: Doubts) -> tuple[Verdict, str]:
    """`r2` is that of one unbroken simulation, which chaos parts from even the right model."""
    if doubts.drifting and not doubts.complaint:
        return "ambiguous", (
            "No one trajectory follows the data, but with noise in the dynamics the model predicts "
            "each row from the one before. Its constants were fitted in that way."
        )
    own = errors(fit)
    strays = any(1 - r > 2 * own[name] + STRAY for name, r in r2.items() if r is not None)
    strays |= any(r is None and own[name] > 0 for name, r in r2.items()) and not doubts.cut_short
    if failure := _failure(fit, strays, doubts):
        return "inadequate", f"Do not rely on this model: {failure}."
    aside = " It is sensitive to its start, so a long simulation drifts off." if strays else ""
    if doubt := _doubt(fit, doubts):
        return "ambiguous", doubt + aside
    alone = ", and no other that was tried comes close" if doubts.searched else ""
    return "determined", f"The model explains the data down to the noise{alone}.{aside}"


def remarks(unmeasured: Sequence[str], edits: Sequence[Edit] | None) -> str:
    """What the search brought in, and if it started from the user's model, what to change there."""
    said = [
        f"{state} is a state that was not measured. Its scale is arbitrary, and was fixed."
        for state in unmeasured
    ]
    for edit in edits or ():
        rise = "" if edit.nats is None else f", which raises the evidence by {edit.nats:.1f} nats"
        said.append(f'{edit.action.capitalize()} "{edit.process}"{rise}.')
    if edits is not None and not edits:
        said.append("Nothing was found to add to your model or to drop from it.")
    return "".join(f" {sentence}" for sentence in said)


def _failure(fit: Fit, strays: bool, doubts: Doubts) -> str:
    if doubts.complaint:
        return f"an evaluator rejects it ({doubts.complaint})"
    if not explains(fit):
        subject = "nothing that was tried explains" if doubts.searched else "it does not explain"
        return f"{subject} the data"
    if strays and not is_adequate(fit):
        return "simulated in one go, it leaves the data"
    if doubts.test_failed or (
        doubts.test and not explains(doubts.test) and _worse(doubts.test, fit)
    ):
        return "it does not predict the test data"
    return ""


def _approximation(fit: Fit, doubts: Doubts) -> str:
    """What the model leaves unexplained, if it is not the law but stands in for one."""
    name, error = max(errors(fit).items(), key=lambda pair: pair[1])
    pattern = "" if is_adequate(fit) else ", with a pattern in it"
    left = f"It leaves {100 * error:.2g}% of the variance of {name} unexplained{pattern}."
    if doubts.closer:
        return (
            f"The model is a plain approximation. {left} The first rival fits more closely, "
            "but is more likely an imitation than the law."
        )
    if doubts.intricacy > INTRICATE:
        return (
            "The model is an approximation, with so many special terms that they may mimic a law "
            f"that was not found. {left}"
        )
    return f"The model is an approximation. {left}" if pattern else ""


def _doubt(fit: Fit, doubts: Doubts) -> str:
    if doubts.searched and (said := _approximation(fit, doubts)):
        return said
    if names := doubts.open_constants:
        fixed = "; ".join(f"{text} = {x.value:.3g}" for text, x in doubts.combinations.items())
        only = f" They determine only {fixed}." if fixed else ""
        if not (doubts.searched and doubts.rivals):
            return f"The data leave {', '.join(names)} open.{only}"
    if doubts.rivals and not doubts.searched:
        return "Quite other values of the constants fit about as well."
    if doubts.rivals:
        others = (
            "One other model fits"
            if doubts.rivals == 1
            else f"At least {doubts.rivals} other models fit"
        )
        return f"{others} about as well, so these data do not settle the equations."
    if doubts.needless:
        return f"The model fits, but the data do not show that it needs {doubts.needless[0]}."
    if doubts.test and _worse(doubts.test, fit):
        return "The model fits the test data clearly worse than those that it was fitted to."
    if doubts.lack:
        term, nats = doubts.lack
        return (
            f"A term {term.shape} in {term.state}' would fit better by about {nats:.0f} nats, so "
            "take the model as an approximation. `run --equations` searches for what it lacks."
        )
    if doubts.excess:
        return f"The model misses the data by {doubts.excess:.3g} times their standard deviations."
    if not (is_adequate(fit) or doubts.counted):
        return _approximation(fit, doubts)
    if missed := missed_time_scale(fit):
        return "The model does not follow {} over the first {:.3g} units of time.".format(*missed)
    if len(fit.residuals) < MEASUREMENTS_A_CONSTANT * fit.spent:
        return "The model fits, but there are too few measurements to rule others out."
    if doubts.cut_short and not doubts.searched:
        return "The model fits, but the work was stopped before other values were ruled out."
    if (doubts.hasty or doubts.cut_short) and not is_exact(fit):
        return "The model fits, but too few others were tried to call it the only one."
    return ""


def _worse(test: Fit, fit: Fit) -> bool:
    """Whether the errors on the test data exceed both the fit's and those data's own noise."""
    noise = test.smooth.noise.deviations(test.record, test.predicted) ** 2
    for name, own in test.record.columns.items():
        seen, values = fit.record.columns.get(name, slice(0)), test.record.value[own]
        usual = np.sum(fit.record.misses(fit.predicted)[seen] ** 2) / max(
            len(fit.predicted[seen]), 1
        )
        allowed = EXCESS * max(usual, noise[own].mean()) + PRECISE * values.var()
        if not np.mean(test.record.misses(test.predicted)[own] ** 2) <= allowed:
            return True
    return False
