"""The settings that say what each column of a table is."""

from pydantic import BaseModel, ConfigDict


class Layout(BaseModel):
    """Roles that are left out are inferred from the table."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    time: str | None = None
    state: tuple[str, ...] = ()
    input: tuple[str, ...] = ()
    group: tuple[str, ...] = ()
    each: bool = False
