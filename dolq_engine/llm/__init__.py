"""What wraps any LLM backend: budget, retries, validation, record and replay."""
