"""The data of the benchmarks: made problems, and public data sets that are kept elsewhere.

The variable FASTSEARCH_DATA names the folder of public data. Every function returns `(X, y)`
with X in float64, C-ordered or CSR. Two classes are -1 and 1.
"""

import os
from pathlib import Path

import numpy as np
from scipy import sparse

CORRELATION = 0.6

Data = tuple[np.ndarray | sparse.csr_matrix, np.ndarray]


def signs(positive: np.ndarray) -> np.ndarray:
    return np.where(positive, 1.0, -1.0)


def correlated_columns(m: int, n: int, rng: np.random.Generator) -> np.ndarray:
    """Standard normal columns, of which i and j have the correlation 0.6^|i-j|."""
    columns = rng.standard_normal((n, m))
    for j in range(1, n):
        columns[j] = CORRELATION * columns[j - 1] + np.sqrt(1 - CORRELATION**2) * columns[j]
    return np.ascontiguousarray(columns.T)


def made(m: int, n: int, k: int, *, classes: bool = False, seed: int = 0) -> Data:
    """A linear signal in k of n columns, plus noise with a third of its deviation.

    With `classes`, y is split at its 0.6 quantile.
    """
    rng = np.random.default_rng(seed)
    X = correlated_columns(m, n, rng)
    w = np.zeros(n)
    w[rng.choice(n, k, replace=False)] = rng.standard_normal(k)
    signal = X @ w
    y = signal + signal.std() / 3 * rng.standard_normal(m)
    return X, signs(y > np.quantile(y, 0.6)) if classes else y


def rings(m: int, n: int, *, seed: int = 0) -> Data:
    """Two classes, split by a noisy sphere in the first eight columns."""
    rng = np.random.default_rng(seed)
    X = correlated_columns(m, n, rng)
    radius = np.square(X[:, :8]).sum(axis=1) + rng.standard_normal(m)
    return X, signs(radius > np.median(radius))


def public(name: str, *, train: bool = False) -> Data:
    """A public data set with its own labels; `train` keeps only its usual training rows."""
    if "FASTSEARCH_DATA" not in os.environ:
        raise FileNotFoundError(f"set FASTSEARCH_DATA to the folder that holds {name}.npz")
    with np.load(Path(os.environ["FASTSEARCH_DATA"], f"{name}.npz")) as file:
        if "X" in file:
            X = np.ascontiguousarray(file["X"], dtype=float)
        else:
            index = file["indices"].astype(np.int32), file["indptr"].astype(np.int32)
            X = sparse.csr_matrix((file["data"].astype(float), *index), shape=file["shape"])
        rows = slice(int(file["n_train"]) if train else None)
        return X[rows], file["y"][rows]


def standardised(X: np.ndarray) -> np.ndarray:
    return (X - X.mean(axis=0)) / X.std(axis=0)


def newsgroups(*, seed: int = 0) -> Data:
    """20 Newsgroups as tf-idf with unit rows, shuffled."""
    X, y = public("news20")
    documents = np.bincount(X.indices, minlength=X.shape[1])
    idf = 1 + np.log((1 + len(y)) / (1 + documents))
    X.data = (1 + np.log(X.data)) * idf[X.indices]
    X.data /= np.repeat(sparse.linalg.norm(X, axis=1), np.diff(X.indptr))
    order = np.random.default_rng(seed).permutation(len(y))
    return X[order], y[order]


def news(*, seed: int = 0) -> Data:
    """`newsgroups` with groups 0 to 9 against the rest."""
    X, y = newsgroups(seed=seed)
    return X, signs(y < 10)


def leukemia() -> Data:
    """Standardised gene expression of 72 patients."""
    X, y = public("leukemia")
    return standardised(X), signs(y == y.max())


def adult() -> Data:
    """The 32,561 training rows of a9a, dense."""
    X, y = public("a9a", train=True)
    return X.toarray() if sparse.issparse(X) else X, signs(y > 0)


def letter() -> Data:
    """Standardised letter recognition: A to M against the rest."""
    X, y = public("letter")
    return standardised(X), signs(y < np.unique(y)[13])


def mnist() -> Data:
    """5,000 digits with pixels between 0 and 1: odd against even."""
    X, y = public("mnist5k")
    return X / 255, signs(y % 2 == 1)
