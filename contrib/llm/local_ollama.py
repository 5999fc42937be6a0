"""A private Ollama server on loopback, with a SmolLM2 model from Hugging Face.

`python local_ollama.py FOLDER 135M` serves until Ctrl-C. Everything is kept in FOLDER.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from huggingface_hub import snapshot_download

FILES = ["config.json", "generation_config.json", "model.safetensors", "*token*.json"]
MODELFILE = '''FROM ./weights
TEMPLATE """{{- range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER stop "<|im_end|>"
PARAMETER stop "<|im_start|>"
PARAMETER num_thread 1
'''


@contextmanager
def serve(folder: Path, size: str) -> Iterator[tuple[str, str]]:
    """The address of a running server and the name of its model. Installs what is missing."""
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    ollama = folder / "env/bin/ollama"
    if not ollama.exists():
        install = ["micromamba", "create", "-y", "-q", "-p", folder / "env", "-c", "conda-forge"]
        subprocess.run([*install, "ollama=*=cpu*"], check=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{probe.getsockname()[1]}"
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),  # Ollama writes a key pair there
        "OLLAMA_HOST": host,
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }
    with (folder / "server.log").open("a") as log:
        server = subprocess.Popen(
            [ollama, "serve"], env=environment, stdout=log, stderr=log, process_group=0
        )
    try:
        model = f"smollm2-{size.lower()}"
        if f"{model}:latest" not in _models(host):
            _create(ollama, model, size, environment)
        yield host, model
    finally:
        with suppress(ProcessLookupError):  # the whole group: a runner outlives a crashed server
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _models(host: str) -> list[str]:
    for _ in range(300):
        with suppress(httpx.TransportError):
            tags = httpx.get(f"http://{host}/api/tags", trust_env=False).json()
            return [model["name"] for model in tags["models"]]
        time.sleep(0.2)
    raise RuntimeError("Ollama did not start: see server.log")


def _create(ollama: Path, model: str, size: str, environment: dict[str, str]) -> None:
    weights = Path(
        snapshot_download(f"HuggingFaceTB/SmolLM2-{size}-Instruct", allow_patterns=FILES)
    )
    with TemporaryDirectory(dir=environment["HOME"]) as scratch:
        shutil.copytree(weights, Path(scratch, "weights"))  # Ollama refuses the cache's links
        Path(scratch, "Modelfile").write_text(MODELFILE)
        command = [ollama, "create", model, "--quantize", "q8_0"]
        subprocess.run(command, cwd=scratch, env=environment, check=True)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serve(Path(sys.argv[1]), sys.argv[2]) as (host, model):
        print(f"export OLLAMA_HOST={host} DOLQ_MODEL={model}", flush=True)
        signal.pause()
