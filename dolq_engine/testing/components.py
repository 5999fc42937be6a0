"""What the engine expects of a component in any role."""

from dataclasses import replace

import numpy as np

from dolq_engine.model.model import Model
from dolq_engine.plugin.roles.component import Component
from dolq_engine.plugin.roles.context import Context
from dolq_engine.testing.samples import sample_context


class Contract[Role: Component]:
    """Set `component` to an instance of yours, in the class or from an autouse fixture."""

    component: Role

    def context(self, best: Model | None = None) -> Context:
        """Override this to give your component what it needs. As in a run, no LLM comes unasked."""
        context = sample_context(best)
        return context if getattr(self.component, "uses_llm", False) else replace(context, llm=None)

    def test_it_says_what_it_does(self) -> None:
        assert type(self.component).__doc__, "`dolq-engine plugins` shows the class's docstring"

    def test_its_options_can_be_saved_and_read_back(self) -> None:
        kind = type(self.component)
        again = kind.model_validate(self.component.model_dump(mode="json"))
        assert again.model_dump() == self.component.model_dump(), "`resume` reads them from JSON"

    def test_its_options_are_strict(self) -> None:
        config = self.component.model_config
        assert config.get("frozen"), "what it must remember goes in context.memory"
        assert config.get("extra") == "forbid", "a misspelt option must be an error"


def assert_same_data(used: Context, fresh: Context) -> None:
    shared = "every component sees the same arrays, so none may change them"
    np.testing.assert_equal(used.data.columns(), fresh.data.columns(), shared)
    np.testing.assert_equal(used.feedback.points, fresh.feedback.points, shared)
    np.testing.assert_equal(used.feedback.unexplained, fresh.feedback.unexplained, shared)
