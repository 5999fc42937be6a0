"""Several systems on one scale, for asking whether a search missed a better one."""

from collections.abc import Sequence

import numpy as np

from dolq_engine.inference.guessing import MOST_ROWS
from dolq_engine.inference.record import Record
from dolq_engine.inference.reducing import reduced
from dolq_engine.inference.smoothing import Smooth
from dolq_engine.model.model import Model
from dolq_engine.scoring.prior import Names
from dolq_engine.search.frame import Frame
from dolq_engine.search.preparing import timings
from dolq_engine.search.session import Session


def compare(models: Sequence[Model], session: Session) -> list[float]:
    """Each model's score with all its constants refitted; infinite if it cannot be fitted."""
    data, _ = reduced(session.context.data, MOST_ROWS)
    with np.errstate(all="ignore"):
        frame = Frame.of(
            Smooth(Record.of(data, timings(data)[0])), session.context.knowledge, Names()
        )
        archive = session.archive(frame.smooth)
        for model in models:
            archive.add(model, frame)
        archive.calibrate()
        entries = [archive.add(model, frame) for model in models]
    return [archive.score(entry) if entry else np.inf for entry in entries]
