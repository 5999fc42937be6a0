"""Plugins: the roles that they fill, and how they are found."""
