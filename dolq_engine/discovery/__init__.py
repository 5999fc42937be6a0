"""The search: pool, screen, fit, score and evaluate, round after round."""
