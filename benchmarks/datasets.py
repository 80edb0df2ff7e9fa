"""The data of the benchmarks: made problems, and public data sets that are kept elsewhere.

The variable FASTSEARCH_DATA names the folder of public data. A data set is `(X, y)`, with X
C-ordered or CSR. Unless it says otherwise, X is float64 and two classes are -1 and 1.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri

CORRELATION = 0.6

Data = tuple[np.ndarray | sparse.csr_matrix, np.ndarray]


def signs(positive: np.ndarray) -> np.ndarray:
    return np.where(positive, 1.0, -1.0)


def correlated_columns(
    m: int, n: int, rng: np.random.Generator, correlation: float = CORRELATION
) -> np.ndarray:
    """Standard normal columns, of which i and j have `correlation` to the power |i - j|."""
    columns = rng.standard_normal((n, m))
    for j in range(1, n):
        columns[j] = correlation * columns[j - 1] + np.sqrt(1 - correlation**2) * columns[j]
    return np.ascontiguousarray(columns.T)


def sparse_signal(X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """A combination of k random columns, with normal coefficients."""
    w = np.zeros(X.shape[1])
    w[rng.choice(len(w), k, replace=False)] = rng.standard_normal(k)
    return X @ w


def made(m: int, n: int, k: int, *, classes: bool = False, seed: int = 0) -> Data:
    """A linear signal in k of n columns, plus noise with a third of its deviation.

    With `classes`, y is split at its 0.6 quantile.
    """
    rng = np.random.default_rng(seed)
    X = correlated_columns(m, n, rng)
    y = noisy_signal(X, k, rng)
    return X, signs(y > np.quantile(y, 0.6)) if classes else y


def rings(m: int, n: int, *, seed: int = 0) -> Data:
    """Two classes, split by a noisy sphere in the first eight columns."""
    rng = np.random.default_rng(seed)
    X = correlated_columns(m, n, rng)
    radius = np.square(X[:, :8]).sum(axis=1) + rng.standard_normal(m)
    return X, signs(radius > np.median(radius))


def embeddings(m: int, n: int, classes: int, *, seed: int = 0) -> Data:
    """Float32 vectors around their class's mean, with variances 1/j, rotated and not centred."""
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=m)
    means = 0.25 * rng.standard_normal((classes, n)) + rng.standard_normal(n)
    X = (means[y] + rng.standard_normal((m, n))) / np.sqrt(np.arange(1, n + 1))
    rotation, _ = np.linalg.qr(rng.standard_normal((n, n)))
    return (X @ rotation).astype(np.float32), y


def noisy_signal(X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    signal = sparse_signal(X, k, rng)
    return signal + signal.std() / 3 * rng.standard_normal(len(signal))


def genotypes(m: int, n: int, k: int, *, seed: int = 0) -> Data:
    """Standardised counts of 0, 1 or 2 alleles, cut from normal columns of correlation 0.95."""
    rng = np.random.default_rng(seed)
    latent = correlated_columns(m, n, rng, correlation=0.95)
    frequency = rng.uniform(0.1, 0.5, n)
    counts = (latent > ndtri((1 - frequency) ** 2)) * 1.0 + (latent > ndtri(1 - frequency**2))
    X = standardised(counts)
    return X, noisy_signal(X, k, rng)


def common_factors(m: int, n: int, k: int, *, seed: int = 0) -> Data:
    """Standardised columns that owe half of their variance to five common factors."""
    rng = np.random.default_rng(seed)
    shared = rng.standard_normal((m, 5)) @ rng.standard_normal((5, n)) / np.sqrt(5)
    X = standardised(shared + rng.standard_normal((m, n)))
    return X, noisy_signal(X, k, rng)


def counts(m: int, n: int, k: int, *, seed: int = 0) -> Data:
    """Poisson counts whose log mean is 0.8 of `made`'s standardised signal."""
    rng = np.random.default_rng(seed)
    X = correlated_columns(m, n, rng)
    return X, rng.poisson(np.exp(0.8 * standardised(sparse_signal(X, k, rng)))).astype(float)


def survival(m: int, n: int, k: int, *, seed: int = 0) -> Data:
    """Times and events: the log hazard is `made`'s standardised signal, and 35% are censored."""
    rng = np.random.default_rng(seed)
    X = correlated_columns(m, n, rng)
    death = rng.exponential(np.exp(-standardised(sparse_signal(X, k, rng))))
    leaving = rng.exponential(size=m)
    leaving *= np.quantile(death / leaving, 0.65)
    return X, np.column_stack([np.minimum(death, leaving), death <= leaving])


def public_file(name: str) -> Path:
    if "FASTSEARCH_DATA" not in os.environ:
        raise FileNotFoundError(f"set FASTSEARCH_DATA to the folder that holds {name}")
    return Path(os.environ["FASTSEARCH_DATA"], name)


def public_table(name: str) -> Any:
    import pandas as pd

    return pd.read_parquet(public_file(f"{name}.parquet"))


def grants() -> Data:
    """Whether a grant was won (1) or not (0), on standardised counts and dummies."""
    import pandas as pd

    table = public_table("grants")
    won = table.pop("class") == "successful"
    X = np.ascontiguousarray(pd.get_dummies(table).to_numpy(float))
    return standardised(X), won.to_numpy(float)


def public(name: str, *, train: bool = False) -> Data:
    """A public data set with its own labels; `train` keeps only its usual training rows."""
    with np.load(public_file(f"{name}.npz")) as file:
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
