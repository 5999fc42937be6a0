"""Several systems on one scale, for asking whether a search missed a better one."""

from collections.abc import Sequence

import numpy as np

from dolq_engine.discovery.settings import SearchSettings
from dolq_engine.discovery.study import Study
from dolq_engine.model.parsing import parse_terms
from dolq_engine.model.systems import Candidate
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.team import Team

# Proposers without an LLM are asked this often, for the costs that they give their shapes.
ROUNDS = 2


def compare(
    candidates: Sequence[Candidate], settings: SearchSettings, team: Team, context: Context
) -> list[float]:
    """Each candidate's score with all its constants refitted; infinite if it cannot be fitted."""
    with np.errstate(all="ignore"):
        study = Study(settings, team, context)
        ranking, variables = study.ranking, context.data.variables
        context.feedback.points = ranking.series.points(ranking.smooth.nodes)
        for context.feedback.round in range(1, ROUNDS + 1):
            for name, proposer in team.proposers.items():
                ideas = () if proposer.uses_llm else proposer.propose(context.feedback, context)
                study.pool.add((idea for idea in ideas if not isinstance(idea, Candidate)), name)
        loose = [
            Candidate.of(
                c.states,
                (t for s, text in c.equations().items() for t in parse_terms(text, s, variables)),
            )
            for c in candidates
        ]
        for candidate in loose:
            ranking.add(candidate, ranking.smooth.rows)
        ranking.calibrate()
        entries = [ranking.add(candidate, ranking.smooth.rows) for candidate in loose]
    return [entry.score.total if entry else np.inf for entry in entries]
