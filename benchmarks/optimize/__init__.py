"""The plain functions beside SciPy: `python -m benchmarks.optimize.tables` and `.race`."""
