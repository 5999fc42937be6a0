"""What all roles have in common."""

from pydantic import BaseModel, ConfigDict


class Component(BaseModel):
    """A component's fields are its options. What it must remember goes in `context.memory`."""

    model_config = ConfigDict(frozen=True, extra="forbid")
