"""Kernel values f(<a_i, b_j> + s_i + t_j) for chosen rows of A and B, both dense or both CSR."""

from typing import Any

import numpy as np

from fastsearch.kernels import Array

Form = tuple[str, float, float, int]


def _values(A: Any, s: Array, rows: Array, B: Any, t: Array, cols: Array, form: Form) -> Array:
    kind, scale, offset, degree = form
    dots = A[rows] @ B[cols].T
    dots = dots if isinstance(dots, np.ndarray) else dots.toarray()
    u = scale * (dots + s[rows, None] + t[cols]) + offset
    with np.errstate(over="ignore"):  # The callers refuse what is not finite.
        return np.exp(u) if kind == "exp" else np.tanh(u) if kind == "tanh" else u**degree


def block(
    A: Any, s: Array, rows: Array, B: Any, t: Array, cols: Array, form: Form, out: Array
) -> None:
    """out = K[rows, cols]"""
    out[:] = _values(A, s, rows, B, t, cols, form)


def product(
    A: Any,
    s: Array,
    rows: Array,
    B: Any,
    t: Array,
    cols: Array,
    form: Form,
    coef: Array,
    out: Array,
) -> None:
    """out += K[rows, cols] @ coef"""
    out += _values(A, s, rows, B, t, cols, form) @ coef


def stored_block(M: Array, rows: Array, cols: Array, out: Array) -> None:
    out[:] = M[np.ix_(rows, cols)]


def stored_sum(M: Array, rows: Array, coef: Array, first: int, out: Array) -> None:
    """Add to `out` a weighted sum of rows of M, from column `first` on."""
    out += coef @ M[rows, first : first + len(out)]
