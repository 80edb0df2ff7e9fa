"""The plain functions beside SciPy, PIQP and OSQP."""
