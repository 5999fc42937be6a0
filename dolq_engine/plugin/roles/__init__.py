"""The roles that plugins fill, and what each one is given."""
