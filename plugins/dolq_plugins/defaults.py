"""The components that a run uses where its settings name none."""

import os
from typing import Any

from dolq_engine.api import hookimpl

LLM_SETUP = """To use an LLM, set up one of these:
  local:  install Ollama (https://ollama.com), run `ollama serve` and `ollama pull MODEL`, then \
pass --backend ollama --model MODEL (OLLAMA_HOST if it runs elsewhere)
  hosted: set OPENAI_API_KEY and pass --backend openai (OPENAI_BASE_URL for another provider)
Or leave out the LLM options: the default search needs no LLM."""


@hookimpl(trylast=True)  # so that any other plugin's defaults win
def dolq_defaults() -> dict[str, Any]:
    return {
        "proposers": ["library", "edits", "llm"],
        "evaluators": ["ablation", "constraints", "scientist"],
        "optimizer": "hybrid",
        "integrator": "casadi",
        "backend": "openai" if os.environ.get("OPENAI_API_KEY") else "ollama",
        "llm_setup": LLM_SETUP,
    }
