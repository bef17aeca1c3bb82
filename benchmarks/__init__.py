"""One module for each benchmark, run as `python -m benchmarks.NAME`."""
