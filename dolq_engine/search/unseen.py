"""When to look for a delay or an unmeasured state, and the frames in which to do so."""

from collections.abc import Iterator
from dataclasses import replace

from dolq_engine.model.functions import TIME
from dolq_engine.scoring.adequacy import explains, is_adequate, is_noise_limited
from dolq_engine.search.archive import HOPELESS, Archive, Entry
from dolq_engine.search.delays import delayed
from dolq_engine.search.frame import Frame
from dolq_engine.search.unmeasured import seeds

# Second order, or anything unseen, is tried unasked for at most this many states.
FEW_STATES = 2
# An unmeasured state has a start in each experiment, so it is sought in no more than this many.
MOST_EXPERIMENTS = 12


def widenings(archive: Archive, plain: Entry) -> Iterator[Frame]:
    """Frames that add to that of the `plain` model, for as long as the best one wants more."""
    for widen in (_with_input_delay, _with_unmeasured, _with_state_delay):
        if (best := archive.best()) and _wants_more(best) and (wider := widen(archive, plain)):
            yield wider


def is_plain_mechanism(entry: Entry | None) -> bool:
    """Something unseen that does not make the law plain was only more freedom to imitate."""
    if entry is None:
        return False
    frame, model = entry.frame, entry.model
    unseen = {*frame.unmeasured, *(delay.name for delay in frame.known.delays)}
    acts = any(unseen & term.shape.variables for term in model.terms)
    moves = all(map(model.equation, frame.unmeasured))
    return acts and moves and frame.intricacy(model) <= 1 and explains(entry.fit)


def is_strained(best: Entry, intricacy: float = 1.0) -> bool:
    return TIME in best.model.variables or best.frame.intricacy(best.model) > intricacy


def _wants_more(best: Entry) -> bool:
    """Whether the best model is of a kind that something unseen could explain."""
    fit, record = best.fit, best.fit.record
    if (
        len(record.columns) > FEW_STATES
        or len(record.data.inputs) > 2
        or len(record.rows) > MOST_EXPERIMENTS
        or record.data.doses
    ):
        return False
    return not is_adequate(fit) or (is_strained(best, 0.75) and is_noise_limited(fit))


def _with_input_delay(archive: Archive, plain: Entry) -> Frame | None:
    frame = plain.frame
    known = frame.weak and delayed(frame.weak, frame.known, frame.data.input_names)
    return replace(frame, known=known) if known else None


def _with_state_delay(archive: Archive, plain: Entry) -> Frame | None:
    """The past of a state can imitate so much that it is tried only where nothing else will do."""
    frame, best = plain.frame, archive.best() or plain
    if explains(best.fit) and TIME not in best.model.variables:
        return None
    known = frame.weak and delayed(frame.weak, frame.known, frame.known.states)
    return replace(frame, known=known) if known else None


def _with_unmeasured(archive: Archive, plain: Entry) -> Frame | None:
    """A frame with one more state, if a first model in it comes near the best."""
    frame, taken = plain.frame, plain.frame.data.variables
    name = next(x for x in ("z", "w", *(f"z{k}" for k in range(len(taken)))) if x not in taken)
    states = (*frame.known.states, name)
    wider = replace(
        frame, known=replace(frame.known, states=states), open=states, unmeasured=(name,)
    )
    for terms, path in seeds(frame.weak, name, plain.model.terms) if frame.weak else ():
        if not archive.has_tried(model := wider.complete(wider.known, terms), wider):
            archive.add(model, wider, path)
    archive.calibrate()
    ours, best = archive.best(wider), archive.best() or plain
    if ours and (
        not is_adequate(best.fit) or archive.score(ours) < archive.score(best) + HOPELESS / 2
    ):
        return wider
    archive.forget(wider)
    return None
