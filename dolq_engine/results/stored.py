"""All that is kept of a finished run, which is all that its report and its exports need."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from dolq_engine.data.dataset import Dataset, Variable
from dolq_engine.errors import DolqError, InputError
from dolq_engine.model.statements import statements
from dolq_engine.plugin.registry import Registry
from dolq_engine.plugin.roles.integrator import Integrator
from dolq_engine.results import migration
from dolq_engine.results.answer import Answer
from dolq_engine.results.folder import FORMAT, RESULT, Folder
from dolq_engine.results.info import RunInfo
from dolq_engine.results.scenario import Scenario, require_known


def variables(data: Dataset) -> tuple[Variable, ...]:
    return (data.time, *data.states, *data.inputs, *data.doses)


@dataclass(frozen=True, eq=False, repr=False)
class Stored:
    answer: Answer
    data: Dataset
    run: RunInfo

    @property
    def names(self) -> dict[str, str]:
        """Each column's name in the equations."""
        return {v.column or v.name: v.name for v in variables(self.data)}

    @property
    def is_given(self) -> bool:
        """Whether the model's statements are the user's own, as in a `fit`."""
        return self.answer.model == list(self.run.settings.get("equations", ()))

    @property
    def has_mechanism(self) -> bool:
        """Whether the statements say more than the equations: in processes, factors or symbols."""
        stated = statements(self.answer.model)
        return (
            bool(self.run.settings.get("equations") or self.run.settings.get("extend"))
            or bool(self.answer.mechanism or self.answer.meanings)
            or any(statement.kind != "rate" for statement in stated)
            or any("*(" in statement.formula.replace("*(t - ", "") for statement in stated)
        )

    def scenario(self, experiment: str | None = None) -> Scenario:
        """The model, start and inputs of an experiment, by default the first."""
        return Scenario.of(self.answer, self.data, self.number(experiment))

    def number(self, experiment: str | None) -> int:
        if experiment is None:
            return 0
        names = [fit.name for fit in self.answer.experiments]
        require_known("experiment", [str(experiment)], names)
        return names.index(str(experiment))

    @cached_property
    def integrator(self) -> Integrator:
        """The run's own if it is installed. Plugin files that the run names are never loaded."""
        settings, default = self.run.settings, Registry().defaults.integrator
        name = settings.get("integrator", default)
        try:
            options = settings.get("options", {}).get(name, {})
            return Registry(prefer=settings.get("prefer", ())).create(Integrator, name, options)
        except DolqError:
            return Registry().create(Integrator, default, {})

    def to_json(self) -> str:
        """The text of `result.json`."""
        run = self.run.model_dump(mode="json")
        answer = self.answer.model_dump(mode="json")
        body = {"format": FORMAT, **answer, "names": self.names, "llm": run.pop("llm"), "run": run}
        return json.dumps(body, indent=1, allow_nan=False)

    @classmethod
    def from_json(cls, text: str, data: Dataset) -> Self:
        body = migration.result(json.loads(text), data)
        run = RunInfo.model_validate({**body["run"], "llm": body["llm"]})
        return cls(Answer.model_validate(body), data, run)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a run folder. Nothing in it is run."""
        folder = Folder(path)
        if parts := folder.parts():
            raise InputError(f"{path} holds {len(parts)} runs. Name one, such as {parts[0].path}.")
        if not folder.has(RESULT):
            raise InputError(f"{path} has no result yet. Go on with: dolq-engine resume {path}")
        data = folder.data()
        return folder.read(RESULT, lambda text: cls.from_json(text, data))
