"""Benchmarks: systems with known equations, data made from them, and a judge of the answers."""
