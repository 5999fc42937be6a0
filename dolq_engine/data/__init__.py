"""From files and arrays to experiments."""
