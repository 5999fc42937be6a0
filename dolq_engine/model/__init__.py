"""Terms, equations and systems: what they are, and how they are read and written."""
