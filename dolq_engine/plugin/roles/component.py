"""What all roles have in common."""

from typing import ClassVar

from pydantic import BaseModel, ConfigDict


class Component(BaseModel):
    """A component's fields are its options. What it must remember goes in `context.memory`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    libraries: ClassVar[tuple[str, ...]] = ()  # packages whose versions a run records
