"""Room for thinking, which servers count against the limit of a reply."""

from dolq_engine.llm.budget import tokens
from dolq_engine.llm.text import answer
from dolq_engine.plugin.roles.backend import Backend, Reply

FIRST_ROOM = 4000
MOST_ROOM = 32_000


class Room:
    """The tokens that one model gets on top of those for its answer. Only used ones are paid."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._learned: int | None = None

    def tokens(self) -> int:
        return FIRST_ROOM * self._backend.thinks() if self._learned is None else self._learned

    def learn(self, cut: Reply) -> bool:
        """Whether thinking crowded out this answer. A model that only rambles loses its room."""
        written = tokens(answer(cut.text))
        thought = cut.output_tokens > 2 * written
        self._learned = min(max(FIRST_ROOM, 2 * cut.output_tokens), MOST_ROOM) if thought else 0
        return thought
