"""Runs on disk: the folder, its journal and the result."""
