import json
import shlex
import sys

import numpy as np
import pytest

from dolq_engine import InputError, discover
from dolq_engine.api import Backend, LLMError, Request, TransientError
from dolq_engine.testing import BackendContract

REQUEST = Request("test", "Be brief.", "θ; $(echo no)", {"type": "object"}, max_tokens=7, seed=3)


def python(code, *arguments):
    return shlex.join([sys.executable, "-c", code, *arguments])


class TestContract(BackendContract):
    @pytest.fixture(autouse=True)
    def choose(self, make):
        self.component = make(Backend, "command", line=python("""print('{"term": "x"}')"""))
        self.failing = make(Backend, "command", line=python("exit(3)"))


def test_the_prompt_goes_to_stdin_and_the_fields_into_the_arguments(make):
    echo = "import sys, json; print(json.dumps([sys.stdin.buffer.read().decode(), *sys.argv[1:]]))"
    line = python(echo, "{model}", "-n={max_tokens}", "{seed}")
    backend = make(Backend, "command", line=line, model="a b; c")
    prompt, *arguments = json.loads(backend.complete(REQUEST).text)
    assert arguments == ["a b; c", "-n=7", "3"]
    assert all(part in prompt for part in (REQUEST.system, REQUEST.prompt, '{"type": "object"}'))


def test_a_program_that_stalls_is_ended(make):
    backend = make(Backend, "command", line=python("import time; time.sleep(99)"), timeout=0.2)
    with pytest.raises(TransientError, match="timeout"):
        backend.complete(REQUEST)


def test_a_flood_is_cut(make):
    reply = make(Backend, "command", line=python("print('x' * 3_000_000)")).complete(REQUEST)
    assert (reply.ending, len(reply.text)) == ("cut", 1_000_000)


def test_a_missing_program_is_found_out_before_any_work(make, tmp_path):
    with pytest.raises(LLMError, match="no program"):
        make(Backend, "command", line=str(tmp_path / "absent")).check()


@pytest.mark.parametrize("line", ["", "tool 'unclosed"])
def test_a_bad_line_is_refused(make, line):
    with pytest.raises(InputError, match=r"command\.line"):
        make(Backend, "command", line=line)


def test_a_run_takes_its_terms_from_the_program(files):
    reply = json.dumps({"x0": ["x0**2 # from the pipe"]})
    times = np.linspace(0, 4, 40)
    result = discover(
        (times, 2 / (1 + 2 * times[:, None])),
        plugin=files["command"],
        proposer="llm",
        without="scientist",
        backend="command",
        command={"line": python("import sys; print(sys.argv[1])", reply)},
    )
    assert [(t.shape, t.reason) for t in result.answer.terms] == [("x0**2", "from the pipe")]
