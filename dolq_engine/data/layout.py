"""The settings that say what each column of a table is."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat


@dataclass(frozen=True)
class Mentions:
    """The names in a user's model, by the role that a column of that name would have.

    `measured` ones are states, other `driving` ones inputs, and the rest of `dosing` doses. Most
    names are constants, and match no column.
    """

    measured: frozenset[str]
    driving: frozenset[str]
    dosing: frozenset[str]


class About(BaseModel):
    """What the user says of one variable."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    unit: str = Field("", description="Its unit, in place of any that the table gives.")
    description: str = Field("", description="What it measures.")


class Layout(BaseModel):
    """Roles that are left out are inferred from the table."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    time: str | None = Field(None, description="The column of times.")
    step: float | str | None = Field(
        None, description="In place of a time column: the time between rows, or its column."
    )
    state: tuple[str, ...] = Field(
        (), description="A column to find an equation for, as COLUMN or NAME=COLUMN."
    )
    input: tuple[str, ...] = Field(
        (), description="A column that drives the system, or a condition such as a dose."
    )
    dose: tuple[str, ...] = Field(
        (), description="A column that has a number where a dose was given."
    )
    interpolate: bool = Field(
        False, description="Interpolate inputs linearly between rows instead of holding them."
    )
    sd: tuple[str, ...] = Field(
        (), description="Known standard deviations, as COLUMN=SD_COLUMN or COLUMN=NUMBER."
    )
    ignore: tuple[str, ...] = Field((), description="A column to leave out.")
    group: tuple[str, ...] = Field((), description="A column that tells experiments apart.")
    each: bool = Field(
        False, description="Treat each group, else each file, else each column as its own problem."
    )
    names: str | None = Field(None, description="Long layout: the column of variable names.")
    values: str | None = Field(None, description="Long layout: the column of their values.")
    where: dict[str, str | float | tuple[str | float, ...]] = Field(
        {}, description="Keep the rows in which a column has this value, or one of these."
    )
    since: FiniteFloat | None = Field(None, description="Leave out rows before this time.")
    until: FiniteFloat | None = Field(None, description="Leave out rows after this time.")
    sheet: str | None = Field(None, description="The sheet of a workbook.")
    missing: tuple[str, ...] = Field((), description="Text that stands for no measurement.")
    decimal: Literal["point", "comma"] | None = Field(
        None, description="The decimal mark, where the numbers leave it open."
    )
    dates: Literal["day-first", "month-first", "year-first"] | None = Field(
        None, description="How to read 01/02/2024 or 24-01-10, where the dates leave it open."
    )
    variables: dict[str, About] = Field({}, description="A unit and description by variable.")
