"""Timings beside peers. Run `python -m benchmarks --help`; docs/performance.md has the figures."""
