"""Small problems, and the storages that the same numbers can come in."""

import numpy as np
from scipy import sparse


def regression(m, n, seed=0):
    r = np.random.default_rng(seed)
    X = r.normal(size=(m, n))
    return X, X[:, :3] @ [2, -1, 0.5] + 0.1 * r.normal(size=m)


def classification(m, n, seed=0):
    r = np.random.default_rng(seed)
    X = r.normal(size=(m, n))
    return X, (X[:, 0] - X[:, 1] + 0.7 * r.normal(size=m) > 0) * 1


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def with_int64(A):
    A.indices, A.indptr = A.indices.astype(np.int64), A.indptr.astype(np.int64)
    return A


def untidy(X):
    """CSR with each entry stored as two halves, and each row's indices falling."""
    A = sparse.csr_array(X[:, ::-1])
    parts = np.repeat(A.data / 2, 2), np.repeat(X.shape[1] - 1 - A.indices, 2), 2 * A.indptr
    return sparse.csr_array(parts, X.shape)


def unsorted(X):
    """CSR with each row's indices falling. Its arrays cannot be sorted where they lie."""
    A = sparse.csr_array(X[:, ::-1])
    A = sparse.csr_array((A.data, X.shape[1] - 1 - A.indices, A.indptr), X.shape)
    A.data.flags.writeable = A.indices.flags.writeable = False
    return A


# The float32 forms hold the same numbers only if X was rounded to float32 beforehand.
STORAGES = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "C32": lambda X: np.ascontiguousarray(X, np.float32),
    "F32": lambda X: np.asfortranarray(X, np.float32),
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "read-only": read_only,
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "csc32": lambda X: sparse.csc_array(X.astype(np.float32)),
    "csr-int64": lambda X: with_int64(sparse.csr_array(X)),
    "csc-int64": lambda X: with_int64(sparse.csc_array(X)),
    "untidy": untidy,
    "unsorted": unsorted,
    "coo": sparse.coo_array,
}
