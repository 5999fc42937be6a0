"""What the scientist already knows about the system."""

from pydantic import BaseModel, ConfigDict


class Knowledge(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
