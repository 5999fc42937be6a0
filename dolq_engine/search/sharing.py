"""Whether experiments share their constants."""

from dataclasses import dataclass

from dolq_engine.results.verdict import INTRICATE
from dolq_engine.scoring.adequacy import is_exact
from dolq_engine.search.archive import Archive
from dolq_engine.search.frame import Frame, is_separate, separated
from dolq_engine.search.settings import SearchSettings


@dataclass(frozen=True)
class Sharing:
    """The user `asked` for separate constants, or else that `is_open` to the score."""

    asked: bool
    is_open: bool

    @staticmethod
    def of(settings: SearchSettings, experiments: int) -> Sharing:
        asked = settings.constants == "separate" or bool(settings.knowledge.separate)
        several = experiments > 1
        return Sharing(several and asked, several and not asked and settings.constants is None)

    def reconsider(self, archive: Archive, frame: Frame) -> None:
        """Try the two best models the other way. An imitation would only gain more freedom."""
        if self.is_open:
            for entry in archive.ranked(frame)[:2]:
                other = separated(entry.model, not is_separate(entry.model))
                futile = is_separate(other) and frame.intricacy(other) > INTRICATE
                if not (archive.has_tried(other, frame) or is_exact(entry.fit) or futile):
                    archive.add(other, frame, entry.fit.path, entry.fit.values_for(other))
            archive.calibrate()
