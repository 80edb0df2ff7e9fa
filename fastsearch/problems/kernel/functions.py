"""The kernel functions, and the kernel matrix that evaluates each one best."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing

from fastsearch.data.matrix import Moments
from fastsearch.linalg import cholesky
from fastsearch.problems.kernel.matrices import (
    DotMatrix,
    Form,
    FunctionMatrix,
    KernelMatrix,
    LinearMatrix,
    StoredMatrix,
    SymmetricMatrix,
    squared_norms,
)
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

NAMES = "linear", "poly", "rbf", "sigmoid", "precomputed"
DENSITY = 0.25  # Below this share of nonzeros, CSR is the faster storage.
DENSE_ENTRIES = 1 << 21  # Sparse rows are made dense this many entries at a time.
FAR = 1e7  # Beyond this gamma |x|^2, distances from inner products keep too few digits.


@dataclass(frozen=True)
class Kernel:
    """k(x, z). The linear and rbf kernels see x - centre, which changes only the intercept."""

    function: str | Callable[..., Any]
    gamma: float = 0.0
    degree: int = 3
    coef0: float = 0.0
    centre: Array | None = None

    def is_definite(self, K: KernelMatrix, m: int) -> bool:
        """Whether K is positive semidefinite. A user's kernel is tried on a sample of its rows."""
        if self.function == "precomputed" or callable(self.function):
            rows = np.arange(0, m, m // 128 + 1)
            return _is_definite(K.square(rows)[:, : len(rows)])
        return self.function != "sigmoid" and (self.function != "poly" or self.coef0 >= 0)

    def is_direct(self, A: Any, B: Any) -> bool:
        """Whether k between those rows can come from them as they are, without their centre."""
        if self.function == "precomputed" or callable(self.function):
            return False
        if isinstance(B, np.ndarray) or self.function != "rbf":
            return True
        entries = A if isinstance(A, np.ndarray) else A.data
        return self.gamma * np.einsum("...i,...i", entries, entries).sum() < FAR

    def matrix(self, A: Any, B: Any, context: Context) -> KernelMatrix:
        """k between the rows of A and of B. If A is precomputed, B names some of its columns."""
        if self.function == "precomputed":
            values = np.require(A, np.float64, ["C", "A"])
            if B is A:
                return SymmetricMatrix(values, np.arange(len(A)), context)
            return StoredMatrix(values, B.astype(np.intp), context)
        if is_numba(self.function):
            return _dense_blocks(_numba_blocks(self.function), A, B, context)
        if callable(self.function):
            return _python_blocks(self.function, A, B, context)
        return self._built_in(A, B, context)

    def _built_in(self, A: Any, B: Any, context: Context) -> KernelMatrix:
        as_csr = _is_wide(A, B) or (_is_sparse(A) and (B is A or _is_sparse(B)))
        left = self._points(A, as_csr)
        right = left if B is A else self._points(B, as_csr)
        if as_csr and self.function == "rbf" and -2 * self.gamma * float(right[1].min()) > FAR:
            return _dense_blocks(self._rbf_by_differences, A, B, context)
        kind = LinearMatrix if self.function == "linear" else DotMatrix
        return kind(left, right, self.form, context)

    @property
    def form(self) -> Form:
        forms: dict[Any, Form] = {
            "linear": ("power", 1.0, 0.0, 1),
            "poly": ("power", self.gamma, self.coef0, self.degree),
            "rbf": ("exp", 2 * self.gamma, 0.0, 1),
            "sigmoid": ("tanh", self.gamma, self.coef0, 1),
        }
        return forms[self.function]

    def _points(self, X: Any, as_csr: bool) -> tuple[Any, Array]:
        """X as the compiled loops read it, and what each row adds to its inner products."""
        Z = _csr(X, self.centre) if as_csr else _dense(X, self.centre)
        if self.function != "rbf":
            return Z, np.zeros(Z.shape[0])
        with np.errstate(over="ignore"):
            shifts = -squared_norms(Z) / 2
        if not np.isfinite(shifts).all():
            raise ValueError("X is too large to square in float64; rescale it.")
        return Z, shifts

    def _rbf_by_differences(self, A: Array, B: Array) -> Array:
        from scipy.spatial.distance import cdist

        return np.exp(-self.gamma * cdist(A, B, "sqeuclidean"))


def scale_gamma(moments: Moments) -> float:
    """1 / (n var X), where the variance of all entries counts each row by its weight."""
    spread = moments.mean - moments.mean.mean()
    total = float(moments.squares.sum() / moments.weight + spread @ spread)
    return 1 / total if total > 1e-300 else 1.0


def far_centre(moments: Moments) -> Array | None:
    """The means that would swamp their columns' variation. Such columns are mostly nonzero."""
    far = abs(moments.mean) > 3 * np.sqrt(moments.squares / moments.weight)
    return np.where(far, moments.mean, 0) if far.any() else None


def is_numba(function: Any) -> bool:
    """Asked without importing Numba, which takes a second."""
    return type(function).__module__.startswith("numba.")


def is_python(function: Any) -> bool:
    return callable(function) and not is_numba(function)


def take(X: Any, rows: Array) -> Any:
    """Rows of an array, or of whatever else a Python kernel reads: a frame, a list of texts."""
    plain = isinstance(X, np.ndarray) or sparse.issparse(X)
    return X[rows] if plain else _safe_indexing(X, rows)


def _is_definite(K: Array) -> bool:
    slack = 1e-5 * abs(K).max() + 1e-280  # The user may have computed K in float32.
    if abs(K - K.T).max() > 100 * slack:
        raise ValueError("The kernel must be symmetric: k(x, z) differs from k(z, x).")
    return cholesky(K + slack * np.eye(len(K))) is not None


def _is_sparse(X: Any) -> bool:
    m, n = X.shape
    if sparse.issparse(X):
        return bool(X.nnz < DENSITY * m * n)
    sample = X[:: m // 64 + 1]
    return m > 2000 and n > 32 and np.count_nonzero(sample) < DENSITY * sample.size


def _is_wide(*matrices: Any) -> bool:
    """Whether any would take far more memory if dense."""
    return any(sparse.issparse(X) and _is_sparse(X) for X in matrices)


def _dense(X: Any, centre: Array | None = None) -> Array:
    X = X.toarray() if sparse.issparse(X) else X
    return np.require(X if centre is None else X - centre, np.float64, ["C", "A"])


def _csr(X: Any, centre: Array | None) -> Any:
    Z = X if sparse.issparse(X) else compress(X)
    if centre is not None:
        Z = Z - sparse.csr_array(np.ones((Z.shape[0], 1))) @ sparse.csr_array(centre[None])
    Z = copy(Z.tocsr())  # SciPy's constructor would check the indices again.
    Z.data = np.ascontiguousarray(Z.data, np.float64)
    Z.indices, Z.indptr = (np.ascontiguousarray(a, np.int64) for a in (Z.indices, Z.indptr))
    return Z


def compress(X: Array) -> Any:
    """Several times as fast as SciPy's conversion, which goes through coordinates."""
    m, n = X.shape
    places = np.flatnonzero(X != 0)
    starts = np.searchsorted(places, np.arange(m + 1) * n)
    index = np.int32 if X.size < 2**31 else np.int64
    columns = places - np.repeat(np.arange(m) * n, np.diff(starts))
    parts = X.take(places).astype(np.float64, copy=False), columns.astype(index)
    return sparse.csr_array((*parts, starts.astype(index)), X.shape)


def _dense_blocks(function: Callable[..., Array], A: Any, B: Any, context: Context) -> KernelMatrix:
    def values(rows: Array, cols: Array) -> Array:
        left, pieces = _dense(A[rows]), 1 + len(cols) * B.shape[1] // DENSE_ENTRIES
        return np.hstack([function(left, _dense(B[at])) for at in np.array_split(cols, pieces)])

    return FunctionMatrix(values, 500 + 30 * A.shape[1], True, context)


def _python_blocks(function: Callable[..., Any], A: Any, B: Any, context: Context) -> KernelMatrix:
    def values(rows: Array, cols: Array) -> Array:
        K = function(take(A, rows), take(B, cols))
        return np.asarray(K.toarray() if sparse.issparse(K) else K, np.float64)

    return FunctionMatrix(values, 1000, False, context)  # It may not be safe in threads.


def _numba_blocks(k: Any) -> Callable[[Array, Array], Array]:
    from numba.core.errors import TypingError

    def values(A: Array, B: Array) -> Array:
        try:
            return _numba_loop()(k, A, B)
        except TypingError as error:
            message = "A Numba kernel must take two float64 vectors and return a number."
            raise TypeError(message) from error

    return values


@cache
def _numba_loop() -> Any:
    """Numba compiles this loop anew around each user's function."""
    import numba

    @numba.njit(nogil=True)
    def loop(k: Any, A: Array, B: Array) -> Array:
        out = np.empty((len(A), len(B)))
        for i in range(len(A)):
            for j in range(len(B)):
                out[i, j] = k(A[i], B[j])
        return out

    return loop
