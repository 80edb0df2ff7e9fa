"""A kernel machine's sums for a few rows, straight from its attributes: nothing is prepared."""

import numpy as np
from scipy import sparse

from fastsearch.kernels import Array
from fastsearch.kernels.reference.pairwise import Form, apply_form


def of_dense(X: Array, B: Array, form: Form, table: Array, counts: Array, out: Array) -> None:
    """out[i, c] = the table times k(x_i, b_j), over the counts[c] rows of B in class c."""
    with np.errstate(over="ignore", invalid="ignore"):  # The caller refuses what is not finite.
        inner = [-np.square(B - x).sum(axis=1) / 2 if form[0] == "exp" else B @ x for x in X]
        _sum_by_class(apply_form(np.array(inner), form), table, counts, out)


def of_sparse(
    X: Array,
    data: Array,
    columns: Array,
    starts: Array,
    form: Form,
    table: Array,
    counts: Array,
    out: Array,
) -> None:
    """The same for a B in CSR form, whose distances come from inner products."""
    B = sparse.csr_array((data, columns, starts), (len(starts) - 1, X.shape[1]))
    with np.errstate(over="ignore", invalid="ignore"):
        inner = X @ B.T
        if form[0] == "exp":
            inner -= (np.vecdot(X, X)[:, None] + B.power(2).sum(axis=1)) / 2
        _sum_by_class(apply_form(inner, form), table, counts, out)


def _sum_by_class(values: Array, table: Array, counts: Array, out: Array) -> None:
    for c, end in enumerate(np.cumsum(counts)):
        members = slice(end - counts[c], end)
        out[:, c] = values[:, members] @ table[:, members].T
