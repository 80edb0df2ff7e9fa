"""Quantile regression, solved exactly.

`rows` sets aside the rows whose sign is sure, `columns` brings in the columns that the penalty
lets move, and what is left is a `program` that `interior` solves and `vertex` makes exact.
"""

from fastsearch.solvers.quantile.rows import solve

__all__ = ["solve"]
