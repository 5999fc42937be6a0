"""A backend for any LLM tool that reads a prompt on stdin and writes its reply on stdout.

dolq-engine run data.csv --plugin command.py --backend command --model NAME \\
    --set "command.line=ollama run {model}"
"""

import json
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from tempfile import TemporaryFile

from pydantic import Field, field_validator

from dolq_engine.api import Backend, LLMError, Reply, Request, TransientError, hookimpl

MAX_BYTES = 1_000_000  # far above any reply that was asked for


class Command(Backend):
    """Pipe each prompt to a program, with no shell. The engine estimates the tokens."""

    line: str = Field(
        description="The program and its arguments, in which {model}, {max_tokens} and {seed} are "
        "filled in. It is saved with the run, so keep keys in the environment."
    )

    @field_validator("line")
    @classmethod
    def _names_a_program(cls, line: str) -> str:
        if not shlex.split(line):
            raise ValueError("it names no program")
        return line

    @property
    def program(self) -> str:
        return shlex.split(self.line)[0]

    @property
    def label(self) -> str:
        return f"{self.model or 'the model'} through {self.program}"

    def check(self) -> None:
        if not shutil.which(self.program):
            raise LLMError(f"There is no program {self.program!r}. Correct command.line.")

    def complete(self, request: Request) -> Reply:
        words = shlex.split(self.line)
        fields = {"model": self.model, "max_tokens": request.max_tokens, "seed": request.seed}
        for name, value in fields.items():
            words = [word.replace(f"{{{name}}}", str(value)) for word in words]
        schema = f"Reply with JSON alone, in this schema: {json.dumps(request.schema)}"
        prompt = "\n\n".join([request.system, request.prompt, schema])
        # Unlike a pipe, a file bounds our memory. The program's stderr, which may echo a key, goes
        # to the user's terminal and into no message that is saved.
        with TemporaryFile() as output:
            try:
                subprocess.run(
                    words, input=prompt.encode(), stdout=output, timeout=self.timeout, check=True
                )
            except subprocess.TimeoutExpired:
                text = f"{self.program} gave no reply within the `timeout` of {self.timeout:g} s."
                raise TransientError(text, retries=1) from None
            except subprocess.CalledProcessError as error:
                text = f"{self.program} ended with exit code {error.returncode}."
                raise TransientError(text, retries=1) from None
            except OSError as error:
                raise LLMError(f"Cannot run {self.program}: {error.strerror}.") from None
            output.seek(0)
            reply = output.read(MAX_BYTES).decode(errors="replace")
            return Reply(reply, "cut" if output.read(1) else "complete")


@hookimpl
def dolq_llm_backends() -> Mapping[str, type[Backend]]:
    return {"command": Command}
