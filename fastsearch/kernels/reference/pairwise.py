"""Kernel values f(<a_i, b_j> + s_i + t_j) for chosen rows of A and B, both dense or both CSR."""

from typing import Any

import numpy as np

from fastsearch.kernels import Array

Form = tuple[str, float, float, int]

FAR = {4: 100, 8: 10_000}  # By bytes of precision: the gamma |a|^2 beyond which digits are lost.


def apply_form(x: Array, form: Form) -> Array:
    """f(x), where x is the inner product, or for "exp" minus half the squared distance."""
    kind, scale, offset, degree = form
    with np.errstate(over="ignore"):  # The callers refuse what is not finite.
        u = scale * x + offset
        return np.exp(u) if kind == "exp" else np.tanh(u) if kind == "tanh" else u**degree


def _values(A: Any, s: Array, rows: Array, B: Any, t: Array, cols: Array, form: Form) -> Array:
    dense = isinstance(A, np.ndarray)
    dots = A[rows] @ B[cols].T
    x = (dots if dense else dots.toarray()) + s[rows, None] + t[cols]
    if dense and form[0] == "exp":
        for i in np.flatnonzero(-form[1] * s[rows].astype(float) > FAR[A.itemsize]):
            x[i] = -np.square(B[cols] - A[rows[i]]).sum(axis=1) / 2
    return apply_form(x, form)


def block(
    A: Any, s: Array, rows: Array, B: Any, t: Array, cols: Array, form: Form, out: Array
) -> None:
    """out = K[rows, cols]. Each row of `out` is contiguous."""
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
