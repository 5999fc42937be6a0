"""What observers are told through the `dolq_event` hook."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class Event(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")


class Notice(Event):
    """Something that the user should know, in a sentence."""

    text: str
    level: Literal["info", "warning"] = "info"


class Leading(Event):
    """The best system so far, told every few seconds while no round ends."""

    seconds: float
    equations: dict[str, str]


class RoundFinished(Event):
    """The best system after a round. `equations` are at full precision."""

    round: int
    seconds: float
    score: float
    equations: dict[str, str]
    errors: dict[str, float]
    terms_in_pool: int
    tokens: int
