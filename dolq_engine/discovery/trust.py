"""The verdict on the best model, in a word and in a sentence."""

from dolq_engine.discovery.study import Study
from dolq_engine.fitting.prediction import Scores
from dolq_engine.fitting.shooting import Fit
from dolq_engine.model.answer import Verdict

# Each constant needs this many measurements before the data can be said to determine a model.
MEASUREMENTS_A_CONSTANT = 5
# A simulation strays if it leaves this much more of a state's variance than the fit did.
STRAY = 0.05
# Enough special terms can mimic anything, so a model this intricate may be standing in for another.
INTRICATE = 1.5
# With fewer shapes than this in the pool, the lack of rivals says little.
WIDE = 20


def verdict(study: Study, fit: Fit, r2: Scores, rivals: int) -> tuple[Verdict, str]:
    """`r2` is that of one unbroken simulation, which chaos parts from even the right model."""
    ranking = study.ranking
    if not ranking.explains(fit):
        subject = (
            "nothing that was tried explains" if study.skeleton.open else "it does not explain"
        )
        return "inadequate", f"Do not rely on this model: {subject} the data."
    errors = ranking.errors(fit)
    strays = any(1 - r > 2 * errors[state] + STRAY for state, r in r2.items() if r is not None)
    if strays and not ranking.is_adequate(fit):
        return "inadequate", "Do not rely on this model: simulated in one go, it leaves the data."
    aside = " It is sensitive to its start, so a long simulation drifts off." if strays else ""
    if doubt := _doubt(study, fit, rivals):
        return "ambiguous", doubt + aside
    alone = ", and no other that was tried comes close" if study.skeleton.open else ""
    return "determined", f"The model explains the data down to the noise{alone}.{aside}"


def _doubt(study: Study, fit: Fit, rivals: int) -> str:
    ranking = study.ranking
    spent = len(fit.solution) + len(fit.candidate.states) * len(ranking.series.rows)
    if rivals:
        others = "One other model fits" if rivals == 1 else f"At least {rivals} other models fit"
        return f"{others} about as well, so these data do not settle the equations."
    if not ranking.is_adequate(fit):
        return "The model leaves a pattern in the residuals, so take it as an approximation."
    if ranking.shooting.count < MEASUREMENTS_A_CONSTANT * spent:
        return "The model fits, but there are too few measurements to rule others out."
    if study.intricacy(fit.candidate) > INTRICATE:
        return "The model fits, but with so many special terms that they may mimic a missing one."
    hasty = len(study.pool) < WIDE or study.out_of_time
    if study.skeleton.open and hasty and not ranking.is_exact(fit):
        return "The model fits, but too few others were tried to call it the only one."
    return ""
