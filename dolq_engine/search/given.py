"""The user's own model, fitted and scored as a discovered one would be. No constant is merged."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dolq_engine.data.dataset import Dataset
from dolq_engine.errors import InputError
from dolq_engine.inference.guessing import MOST_ROWS, amounts
from dolq_engine.inference.objective import Fit
from dolq_engine.inference.record import Record
from dolq_engine.inference.shooting import is_plain
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.inference.weak import WeakForm
from dolq_engine.model.constants import Constant
from dolq_engine.model.functions import TIME
from dolq_engine.model.model import Model, start_of
from dolq_engine.model.reading import read_model
from dolq_engine.plugin.roles.events import Notice
from dolq_engine.results.answer import Answer
from dolq_engine.scoring.adequacy import explains, share
from dolq_engine.scoring.prior import Names
from dolq_engine.search.archive import Archive
from dolq_engine.search.frame import Frame, constrained
from dolq_engine.search.investigation import investigate
from dolq_engine.search.mirrors import MIRRORED, mirror_images, speeds
from dolq_engine.search.preparing import has_two_clocks, timings
from dolq_engine.search.search import retimed
from dolq_engine.search.session import Session
from dolq_engine.search.sharing import Sharing

# People write their constants positive, so each negative one must gain this many nats.
NEGATIVE = 7.0


def fit_given(lines: Sequence[str], session: Session, test: Dataset | None = None) -> Answer:
    """Fit the constants of the model that the statements give."""
    model = read_given(lines, session)
    return investigate(
        session, lambda part: explore_given(session, model, part), MOST_ROWS // 4, test
    )


def read_given(lines: Sequence[str], session: Session) -> Model:
    """The user's model. The session keeps its statements, and only the data that it speaks of."""
    context, data = session.context, session.context.data
    model = read_model(lines, data.input_names, data.dose_names)
    columns = _columns(model, data)
    for name in (name for name in data.state_names if name not in columns):
        context.emit(Notice(text=f"{name} has no equation and is left out."))
    context.knowledge.check_names(model.states, (*data.variables, *model.states))
    model = constrained(model, context.knowledge, (*data.variables, *model.states))
    session.context = replace(context, data=data.arranged(columns))
    session.statements = list(lines)
    return model


def _columns(model: Model, data: Dataset) -> list[str]:
    """The data's states that the model speaks of."""
    if not model.states:
        raise InputError('The model has no state. Give a rate, as in "x\' = -k*x", or a process.')
    for state in set(model.states) & {TIME, *data.input_names, *data.dose_names}:
        raise InputError(f"{state} is the time or an input, so it cannot have an equation.")
    for name in model.constants.keys() & set(data.state_names):
        raise InputError(
            f"The equations use {name}, which has none. Give it one, or pass --input {name}."
        )
    columns = [name for name in data.state_names if name in (*model.states, *model.definitions)]
    if not columns:
        raise InputError(
            f"None of the equations' states ({', '.join(model.states)}) was measured; the data "
            f"have {', '.join(data.state_names)}. Match them with --state NAME=COLUMN, or say what "
            f'was measured, as in "{data.state_names[0]} := {model.states[0]}".'
        )
    for name in (name for name in columns if name in model.definitions):
        if model.definitions[name].shape.variables & {delay.name for delay in model.delays}:
            raise InputError(f"What was measured, {name}, cannot be defined with a delay.")
    return columns


def explore_given(session: Session, model: Model, data: Dataset) -> None:
    first, *others = timings(data)
    smooth = Smooth(Record.of(data, first, model.origin))
    frame = Frame(model, (), smooth, session.context.knowledge, Names())
    archive, sharing = session.archive(smooth), Sharing.of(session.settings, len(data.experiments))
    hidden = [x for x in model.states if x not in (*smooth.curves(model), *model.starts)]
    model = frame.complete(model.with_starts(dict.fromkeys(hidden, np.nan)), (), sharing.asked)
    model = model.with_constants(lambda c: replace(c, varies=c.varies or c.name.endswith("(0)")))
    frames = [frame]
    if has_two_clocks(data) and (TIME in model.variables or model.origin is not None):
        own = Smooth(Record.of(data, first.model_copy(update={"own_clocks": True}), model.origin))
        frames = [replace(frame, smooth=own), *frames[: model.origin is None]]
    session.last_resort = lambda: _unfitted(model, archive, frames[0])
    for frame in frames:
        if fit := _best_fit(model, archive, frame):
            archive.enter(fit, frame)
    archive.calibrate()
    if best := archive.best():
        clocks = {"own_clocks": best.fit.record.timing.own_clocks}
        frame = retimed(archive, best.frame, data, [x.model_copy(update=clocks) for x in others])
        sharing.reconsider(archive, frame)


def _unfitted(model: Model, archive: Archive, frame: Frame) -> None:
    """The model at a plausible guess, for want of time."""
    idle = archive.fitter.held()
    if fit := idle.fit(_positive(model, frame.smooth), frame.smooth, archive.calibration.weights):
        archive.enter(fit, frame)


def _best_fit(model: Model, archive: Archive, frame: Frame) -> Fit | None:
    """With positive constants, unless the data clearly say otherwise."""
    smooth, fitter, weights = frame.smooth, archive.fitter, archive.calibration.weights
    fits: list[Fit] = []

    def attempt(start: Model, near: Fit | None = None) -> Fit | None:
        path, values = (near.path, near.values) if near else (None, None)
        fit = fitter.fit(
            start, smooth, weights, path, values, salvage=lambda x: archive.enter(x, frame)
        )
        fits.extend([fit, *fit.others] if fit else [])
        return fit

    def leader() -> Fit | None:
        closest = min(fits, key=lambda fit: fit.misfit, default=None)
        count = len(weights.value) * (share(closest) if closest else 1)
        return min(fits, key=lambda fit: _cost(fit, count), default=None)

    def will_do() -> bool:
        best = leader()
        return best is not None and best.converged and explains(best)

    if guesses := {x: v for x, v in frame.knowledge.guesses.items() if v}:
        guessed = _positive(model, smooth).with_constants(
            lambda c: c if c.fixed or c.name not in guesses else _guessed(c, guesses[c.name])
        )
        attempt(guessed)
    seen = len(smooth.curves(model)) == len(model.states)
    for start in WeakForm(smooth, model).starts(model, fitter.minimize) if seen else ():
        attempt(start)
    if not (seen and will_do() and is_plain(model, smooth.record) and not _negative(leader())):
        attempt(_positive(model, smooth))
    if not will_do():
        attempt(model)
    elif (best := leader()) and _has_vanished(best):
        attempt(best.model.with_constants(lambda c: replace(c, log=False)), best)
    if (best := leader()) is None:
        return None
    fits += mirror_images(best, fitter)
    best = leader() or best
    count = len(weights.value) * share(best)
    mirrored = (fit for fit in fits if _cost(fit, count) < _cost(best, count) + MIRRORED)
    best = max(mirrored, key=lambda fit: (speeds(fit), -fit.misfit))
    archive.optima = [fit for fit in fits if fit.converged and _negative(fit) == _negative(best)]
    positive = _positive(best.model, smooth, best)
    return best if positive == best.model else attempt(positive, best) or best


def _guessed(constant: Constant, value: float) -> Constant:
    return replace(constant, value=value, log=constant.log and value > 0)


def _positive(model: Model, smooth: Smooth, fit: Fit | None = None) -> Model:
    """With a log scale for the constants that may be positive, or that are so in a `fit`."""
    logged = model.with_constants(lambda c: replace(c, log=True))
    signed = {
        start_of(x)
        for x, amount in zip(model.states, amounts(logged, smooth), strict=True)
        if not amount
    }
    lowest = model.by_name(fit.values.min(0)) if fit else {}

    def scaled(constant: Constant) -> Constant:
        allowed = constant.low >= 0 or (constant.low == -np.inf and constant.high > 0)
        free = not constant.fixed and constant.name not in signed
        return replace(constant, log=allowed and free and lowest.get(constant.name, 1) > 0)

    return model.with_constants(scaled)


def _negative(fit: Fit | None) -> list[str]:
    """The constants, and starts of amounts, that are negative without the user's leave."""
    if fit is None:
        return []
    expected = _positive(fit.model, fit.smooth).constants
    return [name for name, value in fit.model.named.items() if value < 0 and expected[name].log]


def _cost(fit: Fit, count: float) -> float:
    """An unstable model can follow anything, from a start that is set finely enough."""
    misfit = count / 2 * np.log(fit.misfit + fit.weights.floor) + fit.tangent.smoother.volume
    return float(misfit + NEGATIVE * (len(_negative(fit)) + (not fit.converged)))


def _has_vanished(fit: Fit) -> bool:
    """Whether a positive constant has fallen so far that it no longer matters."""
    effects = np.sum(fit.jacobian[:, fit.parameters.log] ** 2, axis=0)
    return bool((effects < fit.misfit).any())
