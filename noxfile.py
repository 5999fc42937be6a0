"""The project's checks. `nox` runs lint, types and tests; `nox -l` lists the rest."""

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.sessions = ["lint", "types", "tests"]

PEERS = ("pysindy>=2.1", "pyoperon>=0.6.2")


@nox.session
def lint(session: nox.Session) -> None:
    """Style, and the directions that imports may take."""
    session.install("ruff", "import-linter>=2.18")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("lint-imports", "--no-cache", "--no-logo", env={"PYTHONPATH": "plugins"})


@nox.session
def types(session: nox.Session) -> None:
    """Strict mypy on the source."""
    session.install("-e", ".", "mypy")
    session.run("mypy")


@nox.session
def tests(session: nox.Session) -> None:
    """The tests that need nothing but pip. Arguments after `--` go to pytest."""
    session.install("-e", ".[test]")
    session.run("pytest", *session.posargs)


@nox.session(python="3.15")
def latest(session: nox.Session) -> None:
    """The tests on Python 3.15. The other sessions keep to 3.14, the last that Operon supports."""
    session.install("-e", ".[test]")
    session.run("pytest", *session.posargs)


@nox.session
def ollama(session: nox.Session) -> None:
    """Whole runs against a real Ollama, which is installed with micromamba and started here."""
    session.install("-e", ".[test]", "huggingface-hub")
    folder = {"DOLQ_OLLAMA_FOLDER": session.create_tmp()}
    tests = ["-o", "pythonpath=contrib/llm", "tests/llm/real_ollama.py"]
    session.run("pytest", *tests, *session.posargs, env=folder)


@nox.session
def peers(session: nox.Session) -> None:
    """The engine against PySINDy and Operon. For the options: nox -s peers -- --help"""
    session.install("-e", ".", *PEERS)
    session.run("python", "contrib/peers/compare.py", *session.posargs)


@nox.session
def contrib(session: nox.Session) -> None:
    """The plugins and scripts in contrib/, and the plugin tutorial."""
    session.install("-e", ".", "./contrib/dolq-units", *PEERS, "pip", "pytest")
    session.run("pytest", "contrib/tests", *session.posargs)
