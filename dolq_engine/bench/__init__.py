"""Benchmarks: trials on the systems in `examples`, and a judge of the answers."""
