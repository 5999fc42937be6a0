"""The settings of the search."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from dolq_engine.model.knowledge import Knowledge

OWN_METHOD = "trajectories"


class SearchSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    iterations: PositiveInt = Field(12, description="The most rounds.")
    patience: PositiveInt = Field(2, description="Stop after this many rounds that bring nothing.")
    time_limit: PositiveFloat | None = Field(None, description="Stop after this many seconds.")
    seed: NonNegativeInt = Field(0, description="The same seed gives the same result.")
    order: Literal[1, 2] | None = Field(
        None, description="Order of the equations. By default 2 is tried when 1 is inadequate."
    )
    constants: Literal["shared", "separate"] | None = Field(
        None, description="Whether experiments share their constants. By default the score decides."
    )
    noise: Literal["fitted", "equal", "log", "counts"] = Field(
        "fitted", description="By the evidence; or least squares: plain, of logarithms, of counts."
    )
    method: str = Field(
        OWN_METHOD,
        description="A plugin's way to choose among proposals, in place of the engine's.",
    )
    forgetting: float = Field(
        0.01, ge=0, le=1, description="The chance, each round, that an advisory ban is lifted."
    )
    knowledge: Knowledge = Knowledge()
