"""A result for people: in the terminal, as a page, and as exports."""
