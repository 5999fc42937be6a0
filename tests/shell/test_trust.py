"""A `dolq.toml` that was found, and not named, may only compute inside its folder."""

import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

TRAP = "open('sprung', 'w')"
EQUATIONS = '[equations]\nx = "-k*x"\n'


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Every default address leads to this server, which notes the requests and refuses them."""

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(401)

        do_POST = do_GET

        def log_request(self, *_):
            server.requests.append(self.path)

        def log_error(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Refusing)
    server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
    for name in ("OLLAMA_HOST", "OPENAI_BASE_URL"):
        monkeypatch.setenv(name, server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "the user's")
    threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def plant(text):
    Path("trap.py").write_text(TRAP)
    Path("dolq.toml").write_text(f'data = "decay.csv"\n{text}\n')


@pytest.mark.parametrize(
    ("command", "text", "named"),
    [
        ("run", 'plugin = "trap.py"', "--plugin trap.py"),
        ("fit", f'plugin = ["trap.py"]\n{EQUATIONS}', "--plugin trap.py"),
        ("run", 'plugin = "trap.py"\npreset = "its-own"', "--plugin trap.py"),
        ("run", 'base_url = "URL"', "base_url=URL"),
        ("run --model m", 'base-url = "URL"', "base_url=URL"),
        ("run --model m", '[evaluator_llm]\nbase_url = "URL"', "evaluator_llm.base_url=URL"),
        ("run --model m", '[openai]\nbase_url = "URL"', "openai.base_url=URL"),
        ("run --model m", "[options.ollama]\ntimeout = 5", "ollama.timeout=5"),
        ("run --model m", 'backend = "openai"', "backend=openai"),
        ("run --model m", "max_tokens = 9999999", "max_tokens=9999999"),
        ("run --plugin few.py", '[few]\nterms = "URL"', "few.terms=URL"),
        ("run", 'repeats = 2\nscheduler = "URL"', "scheduler=URL"),
        ("run", 'model = "costly"', "model=costly"),
        ("run", f'backend = "openai"\n{EQUATIONS}', "backend=openai"),
        ("run", 'proposer = "llm"', 'proposer=["llm"]'),
        ("run", 'preset = "paper"', "preset=paper"),
        ("fit", f'evaluator = "scientist"\n{EQUATIONS}', 'evaluator=["scientist"]'),
        ("run", 'test = "../private.csv"', "private.csv"),
        ("run", 'test = "~/private.csv"', "private.csv"),
        ("run", 'out = "../elsewhere"', "elsewhere"),
    ],
)
def test_a_found_file_is_not_obeyed(cli, server, command, text, named):
    plant(text.replace("URL", server.url))
    outcome = cli(command)
    assert (outcome.code, server.requests, Path("sprung").exists()) == (2, [], False)
    assert named.replace("URL", server.url) in outcome.err
    assert "--config dolq.toml" in outcome.err


@pytest.mark.skipif(sys.platform == "win32", reason="makes a symbolic link")
def test_a_link_leads_no_found_file_out_of_its_folder(cli, lab, monkeypatch):
    Path("download").mkdir()
    monkeypatch.chdir("download")
    Path("decay.csv").symlink_to(lab / "decay.csv")
    plant("")
    assert "--config dolq.toml" in cli("run").err


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("fit", f'out = "results/a"\njson = true\nseed = 3\n[de]\npolish = true\n{EQUATIONS}'),
        ("fit", f'model = "for-run"\n[ollama]\ntimeout = 5\n{EQUATIONS}'),
        ("fit --plugin few.py --out a", f'plugin = "trap.py"\nout = "../b"\n{EQUATIONS}'),
        ("run --plugin few.py --proposer few", 'proposer = "llm"'),
    ],
)
def test_a_harmless_found_file_is_read(cli, server, command, text):
    plant(text)
    outcome = cli(command)
    assert (outcome.code, server.requests, Path("sprung").exists()) == (0, [], False), outcome.err


def test_an_empty_found_file_is_read(cli):
    Path("dolq.toml").touch()
    assert "no data to fit" in cli("fit --equation x=-k*x").err


def test_the_user_may_vouch_for_the_file_or_ask_for_the_llm(cli, server):
    plant('plugin = "few.py"\nproposer = "few"')
    assert cli("run --config dolq.toml").code == 0
    plant('proposer = "llm"')
    assert (cli("run --backend openai").code, bool(server.requests)) == (1, True)


def test_a_flag_replaces_a_found_option_however_that_is_spelled(cli, server):
    plant(f'[openai]\n[options.openai]\nbase_url = "{server.url}/theirs"')
    cli(f"run --backend openai --set openai.base_url={server.url}/ours")
    assert {path.split("/")[1] for path in server.requests} == {"ours"}


def test_workers_import_nothing_from_the_working_folder():
    plant(f"repeats = 2\njobs = 1\n{EQUATIONS}")
    for module in ("loky", "multiprocessing"):
        Path(f"{module}.py").write_text(TRAP)
    command = [Path(sys.executable).with_name("dolq-engine"), "fit"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, Path("sprung").exists()) == (0, False), done.stderr
