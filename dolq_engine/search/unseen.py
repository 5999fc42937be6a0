"""When to look for a delay or an unmeasured state, and the frames in which to do so."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import sympy

from dolq_engine.arrays import Array
from dolq_engine.model.functions import TIME
from dolq_engine.model.parts import Formula, Jump
from dolq_engine.scoring.adequacy import explains, is_adequate, is_noise_limited
from dolq_engine.search.archive import HOPELESS, Archive, Entry
from dolq_engine.search.delays import delayed
from dolq_engine.search.frame import Frame, chosen, is_separate, known_part, separated
from dolq_engine.search.mirrors import fastest_first
from dolq_engine.search.plainness import is_mechanism
from dolq_engine.search.screening.linearized import Linearized
from dolq_engine.search.sharing import Sharing
from dolq_engine.search.unmeasured import seeds

# Second order, or anything unseen, is tried unasked for at most this many states.
FEW_STATES = 2
# An unmeasured state has a start in each experiment, so it is sought in no more than this many.
MOST_EXPERIMENTS = 12
# So many of the first models are also tried with constants of each experiment's own.
SEPARATED = 4

Search = Callable[[Frame], None]


def widen(archive: Archive, plain: Entry, sharing: Sharing, search: Search) -> list[Frame]:
    """`search` frames that add to that of the `plain` model, while the best one wants more.

    Returns those that are kept.
    """
    tried: list[Frame] = []
    for frames in (
        _with_input_delay(plain),
        _with_unmeasured(archive, plain, sharing),
        _with_second(archive, sharing),
        _with_state_delay(archive, plain),
    ):
        while (best := archive.best()) and _wants_more(best) and (wider := next(frames, None)):
            search(wider)
            tried.append(wider)
            if not wider.unmeasured and not _is_plain(archive, wider):
                archive.forget(wider)
    for wider in tried:
        if not _is_plain(archive, wider):
            archive.forget(wider)
        elif (best := archive.best()) and _is_rewrite(best, archive.best(wider)):
            archive.forget(best.frame)
    return [wider for wider in tried if archive.best(wider)]


def is_strained(best: Entry, intricacy: float = 1.0) -> bool:
    return TIME in best.model.variables or best.frame.intricacy(best.model) > intricacy


def _is_plain(archive: Archive, frame: Frame) -> bool:
    """Something unseen that does not make the law plain was only more freedom to imitate."""
    if (entry := next(iter(archive.preferred(frame)), None)) is None:
        return False
    model = entry.model
    unseen = {*frame.unmeasured, *(delay.name for delay in frame.known.delays)}
    used = {x for term in model.terms for x in term.shape.variables if x != term.state}
    moves = all(map(model.equation, frame.unmeasured))
    return unseen <= used and moves and frame.intricacy(model) <= 1 and explains(entry.fit)


def _is_rewrite(entry: Entry, other: Entry | None) -> bool:
    """Whether a second-order equation only says what the `other` says as a mechanism."""
    if other is None or not _has_rates(entry) or not is_mechanism(other.fit, other.frame):
        return False
    return other.fit.spent <= entry.fit.spent and other.evidence.misfit < entry.evidence.misfit + 1


def _has_rates(entry: Entry) -> bool:
    """Whether it is of second order in columns that could be amounts."""
    columns = entry.fit.record.columns.keys()
    return bool(entry.frame.known.velocities.keys() - columns) and columns <= entry.frame.positive


def _wants_more(best: Entry) -> bool:
    """Whether the best model is of a kind that something unseen could explain."""
    fit, record = best.fit, best.fit.record
    if (
        len(record.columns) > FEW_STATES
        or len(record.data.inputs) > 2
        or len(record.rows) > MOST_EXPERIMENTS
    ):
        return False
    doubtful = is_strained(best, 0.75) and is_noise_limited(fit)
    return not is_adequate(fit) or doubtful or _has_rates(best)


def _with_input_delay(plain: Entry) -> Iterator[Frame]:
    frame = plain.frame
    if known := frame.weak and delayed(frame.weak, frame.known, frame.data.input_names):
        yield replace(frame, known=known)


def _with_state_delay(archive: Archive, plain: Entry) -> Iterator[Frame]:
    """The past of a state can imitate so much that it is tried only where nothing else will do."""
    frame = plain.frame
    best = next(
        e for e in archive.ranked() if not e.frame.unmeasured or _is_plain(archive, e.frame)
    )
    if explains(best.fit) and TIME not in best.model.variables:
        return
    if known := frame.weak and delayed(frame.weak, frame.known, frame.known.states):
        yield replace(frame, known=known)


def _with_unmeasured(archive: Archive, plain: Entry, sharing: Sharing) -> Iterator[Frame]:
    """With one more state, and with that state taking each of the doses in turn."""
    frame = plain.frame
    if weak := frame.weak:
        equations = [Linearized.weak(weak, frame.known, state) for state in frame.open]
        for jump in (*frame.known.jumps, None):
            yield from _seeded(archive, plain, equations, weak.path, jump, sharing)


def _with_second(archive: Archive, sharing: Sharing) -> Iterator[Frame]:
    """With a state beside the best unmeasured one, if that helped and leaves a pattern."""
    ranked = archive.ranked()
    first = next((entry for entry in ranked if entry.frame.unmeasured), None)
    if first and first is ranked[0] and not archive.leaves_noise(first):
        fit, model = first.fit, first.fit.of_experiment(0)
        equations = [Linearized.around(fit, model, archive.calibration, x) for x in model.states]
        yield from _seeded(archive, first, equations, fit.path, None, sharing)


def _seeded(
    archive: Archive,
    entry: Entry,
    equations: list[Linearized],
    path: Array,
    jump: Jump | None,
    sharing: Sharing,
) -> Iterator[Frame]:
    """The entry's frame with a further state, if a first model in it comes near the best."""
    frame, taken = entry.frame, entry.frame.data.variables
    name = next(x for x in ("z", "w", *(f"z{k}" for k in range(len(taken)))) if x not in taken)
    known = replace(known_part(entry.model), states=(*frame.known.states, name))
    dose = jump.doses[0] if jump else None
    if jump:
        jumps = tuple(replace(x, state=name) if x == jump else x for x in known.jumps)
        known = replace(known, jumps=jumps, starts={name: Formula.of(sympy.S.Zero, ())})
    wider = replace(frame, known=known, open=known.states, unmeasured=(*frame.unmeasured, name))
    for seed in seeds(equations, name, chosen(entry.model.terms), dose):
        taken_up = dict(zip(jump.amount.constants, seed.starts, strict=True)) if jump else {}
        dosed = known.with_values((known.named | taken_up).values())
        model = wider.complete(dosed, seed.terms, sharing.asked)
        if not archive.has_tried(model, wider):
            archive.add(model, wider, np.column_stack([path, seed.rows(entry.fit.record, dose)]))
    # Where experiments differ, shared constants favour whatever lets the starts make up for that.
    archive.calibrate()
    best = archive.best() or entry
    if sharing.is_open and (is_separate(best.model) or not is_adequate(best.fit)):
        for shared in sorted(archive.ranked(wider), key=archive.plainness)[:SEPARATED]:
            fit = fastest_first(shared, archive)
            archive.vary(replace(shared, fit=fit), separated(fit.model, separate=True))
        archive.calibrate()
    ours, best = archive.best(wider), archive.best() or entry
    stands_in = TIME in best.model.variables or _has_rates(best) or not is_adequate(best.fit)
    if ours and (stands_in or archive.score(ours) < archive.score(best) + HOPELESS / 2):
        yield wider
    else:
        archive.forget(wider)
