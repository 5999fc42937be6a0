"""What the engine expects of an LLM backend."""

from numpy.testing import assert_raises

from dolq_engine.errors import LLMError
from dolq_engine.llm.client import LLM
from dolq_engine.llm.schemas import object_of
from dolq_engine.plugin.roles.backend import Backend, Reply, Request
from dolq_engine.testing.components import Contract

REQUEST = Request(
    name="contract",
    system='Reply with a JSON object such as {"term": "x**2"}.',
    prompt="Name a term in θ, in °C.\n'Quotes', \"more\", {braces} and $HOME are only text.",
    schema=object_of({"term": {"type": "string"}}),
)


class BackendContract(Contract[Backend]):
    """`component` must reach a model, or a mock of one. `failing` is set up so that it cannot."""

    failing: Backend

    def test_it_passes_its_own_check(self) -> None:
        self.component.check()
        assert isinstance(self.component.label, str)

    def test_it_brings_back_a_reply(self) -> None:
        reply = self.component.complete(REQUEST)
        assert isinstance(reply, Reply), f"{reply!r} is no Reply"
        assert isinstance(reply.text, str)
        assert reply.ending in ("complete", "cut", "refused")
        assert min(reply.input_tokens, reply.output_tokens) >= 0

    def test_the_engine_can_read_the_reply(self) -> None:
        assert "term" in LLM(self.component).ask(REQUEST)

    def test_a_failure_is_an_llm_error(self) -> None:
        assert_raises(LLMError, self.failing.complete, REQUEST)
