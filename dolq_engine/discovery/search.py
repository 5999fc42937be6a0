"""A whole search: the loop at first order, at second order if need be, and then the answer."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from dolq_engine.data.dataset import Dataset
from dolq_engine.discovery.answering import answer
from dolq_engine.discovery.loop import Loop
from dolq_engine.discovery.ranking import Entry
from dolq_engine.discovery.settings import SearchSettings
from dolq_engine.discovery.study import Study
from dolq_engine.errors import NoModel
from dolq_engine.fitting.prediction import scores, simulations
from dolq_engine.fitting.series import arranged
from dolq_engine.model.answer import Answer
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.events import Notice
from dolq_engine.plugin.roles.feedback import Feedback
from dolq_engine.plugin.roles.team import Team

# Second order is tried for at most this many states, and must cut the error by this factor.
SECOND_ORDER_STATES = 2
SECOND_ORDER_GAIN = 4.0
# A state turns back if it travels this many times its range.
TURNING = 1.3


def search(
    settings: SearchSettings, team: Team, context: Context, test: Dataset | None = None
) -> Answer:
    """The best equations for `context.data`.

    An interruption or a dead LLM gives the best so far, once a round has ended.
    """
    with np.errstate(all="ignore"):
        first = _second_order if settings.order == 2 else Study
        chosen = last = Loop(first(settings, team, context))
        last.run()
        if (
            settings.order is None
            and last.stopped in ("finished", "rounds")
            and _falls_short(last.study)
        ):
            context.emit(Notice(text="First-order equations fall short; trying second order."))
            last = Loop(_second_order(settings, team, context, chosen.study.started), chosen.rounds)
            with suppress(NoModel):
                last.run()
            if _is_clearly_better(last.study, chosen.study):
                chosen = last
            else:
                chosen.rounds = last.rounds
                chosen.announce()
        try:
            found = answer(chosen.study, test)
        except KeyboardInterrupt:
            found = answer(chosen.study, test)  # all but done, so the work is not thrown away
    return found.model_copy(
        update={"rounds": chosen.rounds, "stopped": last.stopped, "failure": last.failure}
    )


def _second_order(
    settings: SearchSettings, team: Team, context: Context, started: float | None = None
) -> Study:
    """Each state gets an unmeasured rate, and the search is for the equations of those."""
    derivatives: dict[str, str] = {}
    for state in context.data.state_names:
        name = f"{state.rstrip('_')}_dot"
        while name in (*context.data.variables, *derivatives):
            name += "2"
        derivatives[name] = state
    data = arranged(context.data, [*context.data.state_names, *derivatives])
    own = replace(context, data=data, feedback=Feedback(), memory={})
    return Study(settings, team, own, derivatives, started)


def _falls_short(study: Study) -> bool:
    """A lone state cannot turn back by itself, so a clock may be standing in for its rate."""
    best, knowledge = study.ranking.best, study.context.knowledge
    # What the user knows was said of first-order equations.
    if best is None or study.settings.method == "rates" or knowledge != type(knowledge)():
        return False
    ranking = study.ranking
    if len(best.candidate.states) > SECOND_ORDER_STATES:
        return False
    paths = (ranking.smooth.rows[rows, 0] for rows in ranking.series.rows)
    turns = any(np.abs(np.diff(path)).sum() > TURNING * np.ptp(path) for path in paths)
    clocked = len(best.candidate.states) == 1 and any(t.uses("t") for t in best.candidate.terms)
    return (clocked and turns) or not ranking.explains(best.fit)


def _is_clearly_better(second: Study, first: Study) -> bool:
    ours, theirs = second.ranking.best, first.ranking.best
    if ours is None or theirs is None or not second.ranking.explains(ours.fit):
        return False
    error, bar = _simulated_error(second, ours), _simulated_error(first, theirs)
    simpler = ours.score.structure < theirs.score.structure and len(ours.fit.solution) <= len(
        theirs.fit.solution
    )
    return error < bar * (1.1 if simpler else 1 / SECOND_ORDER_GAIN)


def _simulated_error(study: Study, entry: Entry) -> float:
    series = study.ranking.series
    found = scores(series, simulations(series, entry.fit, study.context.integrator))
    return sum(math.inf if r2 is None else 1 - r2 for r2 in found.values()) + 1e-13
