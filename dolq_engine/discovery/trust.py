"""The verdict on the best model, in a word and in a sentence."""

from dolq_engine.discovery.ranking import Entry, Ranking
from dolq_engine.fitting.prediction import Scores
from dolq_engine.fitting.shooting import Fit
from dolq_engine.model.answer import Verdict

# Each constant needs this many measurements before the data can be said to determine a model.
MEASUREMENTS_A_CONSTANT = 5
# A simulation strays if it leaves this much more of a state's variance than the fit did.
STRAY = 0.05


def verdict(
    ranking: Ranking, best: Entry, r2: Scores, rivals: int, searched: bool
) -> tuple[Verdict, str]:
    """`r2` is that of one unbroken simulation, which chaos parts from even the right model."""
    word, sentence = _verdict(ranking, best.fit, rivals, searched)
    errors = ranking.errors(best.fit)
    strays = any(
        1 - score > 2 * errors[state] + STRAY for state, score in r2.items() if score is not None
    )
    if word == "inadequate" or not strays:
        return word, sentence
    if not ranking.is_adequate(best.fit):
        return "inadequate", "Do not rely on this model: simulated in one go, it leaves the data."
    return word, f"{sentence} It is sensitive to its start, so a long simulation drifts off."


def _verdict(ranking: Ranking, fit: Fit, rivals: int, searched: bool) -> tuple[Verdict, str]:
    subject = "nothing that was tried explains" if searched else "these equations do not explain"
    if not ranking.explains(fit):
        return "inadequate", f"Do not rely on this model: {subject} the data."
    if rivals:
        others = "One other model fits" if rivals == 1 else f"At least {rivals} other models fit"
        return "ambiguous", f"{others} about as well, so these data do not settle the equations."
    if not ranking.is_adequate(fit):
        return "ambiguous", (
            "The model follows the data but leaves a pattern in the residuals, "
            "so take it as an approximation."
        )
    spent = len(fit.solution) + len(fit.candidate.states) * len(ranking.series.rows)
    if ranking.shooting.count < MEASUREMENTS_A_CONSTANT * spent:
        return "ambiguous", "The model fits, but there are too few measurements to rule others out."
    if not searched:
        return "determined", "These equations explain the data down to the noise."
    return (
        "determined",
        "The model explains the data down to the noise, and no other that was tried comes close.",
    )
