"""The search: rounds of proposing, screening, fitting, scoring and judging."""
