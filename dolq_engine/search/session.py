"""What lasts through a whole run, whichever frames and parts of the data it visits."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from dolq_engine.errors import LLMError, OutOfTime
from dolq_engine.inference.objective import Fit, Fitter
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.llm.budget import BudgetSpent
from dolq_engine.model.model import Model
from dolq_engine.model.terms import Term
from dolq_engine.plugin.roles.context import Context
from dolq_engine.plugin.roles.evaluator import Evaluator
from dolq_engine.plugin.roles.events import Leading, Notice
from dolq_engine.plugin.roles.feedback import Feedback, Trial
from dolq_engine.plugin.roles.proposer import Proposer
from dolq_engine.plugin.roles.team import Team
from dolq_engine.results.answer import Edit, Stop
from dolq_engine.scoring.adequacy import Calibration, is_adequate
from dolq_engine.search.archive import Archive, Entry
from dolq_engine.search.clock import Clock
from dolq_engine.search.frame import Frame
from dolq_engine.search.jury import Jury
from dolq_engine.search.pool import Pool
from dolq_engine.search.settings import SearchSettings

# After a stop, the answer is put together within this many seconds.
GRACE = 0.7


@dataclass(eq=False)
class Session:
    """`statements` are the user's own, and `chosen` what a plugin's method held best each round."""

    settings: SearchSettings
    team: Team
    context: Context
    clock: Clock
    rounds: int = 0
    stopped: Stop = "finished"
    failure: str | None = None
    stop: BaseException | None = None
    llm_spent: bool = False
    last_resort: Callable[[], object] = bool  # fits some model, if a stop came before any
    statements: list[str] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    archives: list[Archive] = field(default_factory=list)
    pools: dict[Frame, Pool] = field(default_factory=dict)
    chosen: list[tuple[Model, Frame]] = field(default_factory=list)
    trials: tuple[Trial, ...] = ()
    named: list[list[Term]] = field(default_factory=list)  # of each mechanism named before any fit
    named_late: list[Term] = field(default_factory=list)
    _complaints: dict[Fit, str] = field(default_factory=dict)
    _memories: dict[object, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.clock.pulse = self._tell_leader

    def _tell_leader(self) -> None:
        if best := next(filter(None, (x.best() for x in reversed(self.archives))), None):
            self.context.emit(Leading(seconds=self.clock.seconds, equations=best.model.equations()))

    @cached_property
    def jury(self) -> Jury:
        return Jury(self.team.evaluators)

    @cached_property
    def fitter(self) -> Fitter:
        optimizer, context = self.team.optimizer, self.context
        advance = self.clock.guarded(self.team.integrator.advance)
        return Fitter(lambda problem: optimizer.minimize(problem, context), advance, context.rng)

    def archive(self, smooth: Smooth) -> Archive:
        """An empty one, for fits of these observations."""
        calibration = Calibration.of(smooth, self.settings.noise)
        self.archives.append(Archive(self.fitter, calibration, self.jury.ledger.penalty))
        return self.archives[-1]

    def candidates(self, archive: Archive, entries: Iterable[Entry]) -> Iterator[Entry]:
        """The entries that no evaluator forbids. The loop shows them only the best."""
        for entry in entries:
            if not entry.frame.open or not self.complaint(archive, entry):
                yield entry

    def complaint(self, archive: Archive, entry: Entry) -> str:
        if entry.fit not in self._complaints:
            self._complaints[entry.fit] = self._complain(archive, entry)
        return self._complaints[entry.fit]

    def _complain(self, archive: Archive, entry: Entry) -> str:
        scored, frame = archive.scored(entry, archive.offset(entry)), entry.frame
        feedback = Feedback(best=scored, points=entry.fit.points, adequate=is_adequate(entry.fit))
        return self.jury.complaint(scored, replace(self.context_in(frame), feedback=feedback))

    def context_in(self, frame: Frame) -> Context:
        timing = frame.smooth.record.timing
        memory = self._memories.setdefault(frame, {})
        return replace(
            self.context, data=frame.data, memory=memory, cost=frame.prior.cost, timing=timing
        )

    @contextmanager
    def stoppable(self) -> Iterator[None]:
        """Ctrl-C, the time limit, a dead LLM or a lack of memory ends this work alone."""
        try:
            yield
        except (KeyboardInterrupt, OutOfTime, LLMError, MemoryError) as error:
            if self.stop is None:
                self.stop = error.with_traceback(None)
                self.stopped = _STOPS.get(type(error), "failed")
                short = (
                    "There was too little memory." if isinstance(error, MemoryError) else str(error)
                )
                self.failure = short if self.stopped == "failed" else None
            if not isinstance(error, LLMError):
                self.clock.allow(GRACE)

    @contextmanager
    def affordable(self) -> Iterator[None]:
        """If the tokens run out, the work goes on without the LLM."""
        try:
            yield
        except BudgetSpent as spent:
            if not self.llm_spent:
                text = f"{spent} Going on without the LLM."
                self.context.emit(Notice(text=text, level="warning"))
            self.llm_spent = True

    def active[Member: (Proposer, Evaluator)](
        self, members: Mapping[str, Member]
    ) -> dict[str, Member]:
        """Those that can still be asked."""
        return {name: m for name, m in members.items() if not (m.uses_llm and self.llm_spent)}

    def why_none(self) -> str:
        objections = (x for said in self.jury.ledger.objections.values() for x in said.items())
        if (first := next(objections, None)) is not None:
            return (
                f"The evaluator {first[0]} rejected every model that was found: {first[1].reason}"
            )
        return "No model with the given terms could be integrated over the data."


_STOPS: dict[type, Stop] = {KeyboardInterrupt: "interrupted", OutOfTime: "time"}
