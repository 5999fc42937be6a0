"""Every setting of a run. A flag, a key of `dolq.toml` and a keyword in Python share one name."""

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Annotated, Any, get_origin

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    PositiveInt,
)

from dolq_engine.data.layout import Layout
from dolq_engine.llm.settings import LLMSettings
from dolq_engine.model.statements import lines
from dolq_engine.petab.problem import Problem
from dolq_engine.plugin.registry.sources import PluginFile
from dolq_engine.plugin.validation import validate
from dolq_engine.search.settings import SearchSettings

Plugin = Annotated[
    PluginFile, PlainValidator(PluginFile.read), PlainSerializer(lambda file: file.path)
]
Equations = Annotated[tuple[str, ...], BeforeValidator(lines)]


class Settings(Layout, LLMSettings, SearchSettings):
    """A table under a name that is no setting holds the options of the component of that name.

    The preset and the default components come from plugins: `team.complete` fills them in.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    data: tuple[str, ...] = Field((), description="The files of measurements.")
    example: str | None = Field(None, description="A built-in system, in place of `data`.")
    describe: str = Field("", description="A few sentences about the system.")
    test: tuple[str, ...] = Field((), description="Files that are predicted and never fitted.")
    equations: Equations = Field((), description="For `fit`: the statements of the model.")
    problem: Problem | None = Field(None, description="What a PEtab file in `data` was read as.")
    extend: Equations = Field((), description="For `run`: a model to keep, and to add to.")

    proposer: tuple[str, ...] = Field((), description="Proposers in place of the default ones.")
    optimizer: str = Field("", description="What fits the constants.")
    evaluator: tuple[str, ...] = Field((), description="Evaluators beside the default ones.")
    without: tuple[str, ...] = Field((), description="Default evaluators to leave out.")
    integrator: str = Field("", description="What simulates the equations.")
    preset: str | None = Field(None, description="A named table of settings, from a plugin.")
    plugin: tuple[Plugin, ...] = Field((), description="Python files to load as plugins.")
    prefer: tuple[str, ...] = Field((), description="Packages or files that win a name clash.")
    options: dict[str, dict[str, Any]] = Field({}, description="Options, by component name.")

    repeats: PositiveInt = Field(1, description="Run this many seeds, counting up from `seed`.")
    jobs: PositiveInt | None = Field(None, description="Processes to use. By default one a core.")
    scheduler: str | None = Field(None, description="A Dask scheduler to run the problems on.")
    out: str | None = Field(None, description="The run folder, which must be new or empty.")

    @property
    def is_batch(self) -> bool:
        return self.each or self.repeats > 1

    def given(self) -> dict[str, Any]:
        """What was set, as a layer for `configure`. Plugin files keep the text that was read."""
        return self.model_dump(exclude_unset=True) | {"plugin": self.plugin}


def configure(*layers: Mapping[str, Any]) -> Settings:
    """Checked settings from loose values; later layers win. Raises `InputError`."""
    return validate(Settings, merge(*map(normalised, layers)))


def normalised(given: Mapping[str, Any]) -> dict[str, Any]:
    """One spelling for each setting: `max_tokens`, `options.NAME`, and a list for a lone item.

    Paths become text, since a Dask worker on another system could not unpickle a `Path`.
    """
    values: dict[str, Any] = {}
    for key, value in _as_text(given).items():
        key = key if isinstance(value, Mapping) else key.replace("-", "_")
        field = Settings.model_fields.get(key)
        if field is None and isinstance(value, Mapping):
            key, value = "options", {key: value}
        elif field and get_origin(field.annotation) is tuple:
            value = [value] if isinstance(value, str | int | float) else value
        values = merge(values, {key: value})
    return values


def _as_text(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_text(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return fspath(value) if isinstance(value, PathLike) else value


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Tables are merged key by key, and anything else is replaced."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = merge(merged[key], value) if both else value
    return merged
