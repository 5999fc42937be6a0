"""Estimation problems in PEtab: reading them, their likelihood, and the search for its maximum."""
