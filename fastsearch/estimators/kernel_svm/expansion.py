"""A fitted kernel machine's scores, from its support vectors and its table of multipliers."""

from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from fastsearch.estimators.kernel_svm.data import dense
from fastsearch.problems.kernel.functions import Kernel
from fastsearch.problems.kernel.matrices import DotMatrix, KernelMatrix
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

FEW_ROWS = 4  # Up to this many take less time than preparing the support vectors does.
MANY_ROWS = 100  # And these take longer than converting them to float32.
CHUNK = 512  # Rows whose sums for many classes stay in cache.
HELD_VALUES = 1 << 21  # From memory: a chunk's kernel values are held at once up to these.


@cache
def class_pairs(k: int) -> tuple[Array, Array]:
    """The two classes of each machine."""
    first, second = np.triu_indices(k, 1)
    return first, second


@cache
def ballot(k: int) -> Array:
    """For each machine, 1 under its first class and -1 under its second."""
    first, second = class_pairs(k)
    return (np.eye(k)[first] - np.eye(k)[second]).astype(np.float32)


def scores_of(model: Any, X: Any, context: Context, for_votes: bool = False) -> Array:
    """f(x), with a column for each machine. `for_votes` asks only for the same winner."""
    m = X.shape[0] if hasattr(X, "shape") else len(X)
    if model.kernel == "linear":
        scores = X @ linear_coef(model).T
    elif len(model.support_) == 0:
        scores = np.zeros((m, len(model.intercept_)))
    else:
        kernel = Kernel(model.kernel, model._gamma, model.degree, model.coef0, model._centre)
        B = model.support_ if model.kernel == "precomputed" else model.support_vectors_
        if m <= FEW_ROWS and kernel.is_direct(X, B):
            scores = _of_few_rows(model, kernel, dense(X), context)
        else:
            scores = _of_many_rows(model, kernel.matrix(X, B, context), m, for_votes)
    return finite_scores(scores) + model.intercept_


def _of_few_rows(model: Any, kernel: Kernel, X: Array, context: Context) -> Array:
    B = model.support_vectors_
    table = np.ascontiguousarray(dense(model.dual_coef_))
    counts = model.n_support_ if len(table) > 1 else np.array([table.shape[1]], np.int32)
    sums = np.empty((len(X), len(counts), len(table)))
    terms = kernel.form, table, counts, sums
    if isinstance(B, np.ndarray):
        context.kernels.expansion.of_dense(X, np.ascontiguousarray(B), *terms)
    else:
        context.kernels.expansion.of_sparse(X, B.data, B.indices, B.indptr, *terms)
    return sums[:, 0] if len(table) == 1 else pair_sums(sums)


def _of_many_rows(model: Any, K: KernelMatrix, m: int, for_votes: bool) -> Array:
    """For votes, float32 serves every row whose winner is clear of its rounding error."""
    table = dense(model.dual_coef_)

    def summed(product: Callable[[Array, Array], Array]) -> Array:
        return expand(table, model.n_support_, product)

    rough = K.fast if for_votes and model.kernel == "rbf" and m > MANY_ROWS else K
    if rough is not K and isinstance(K, DotMatrix):
        sizes = summed(lambda _, coef: np.square(coef).sum(axis=0)[None]) ** 0.5
        doubt = K.float32_error * (sizes + abs(model.intercept_))
    scores = np.empty((m, len(model.intercept_)))

    def sums_for(rows: Array, K: KernelMatrix) -> Array:
        if len(table) == 1 or len(rows) * table.shape[1] > HELD_VALUES or not len(rows):
            return summed(partial(K.product, rows))
        return _from_all_values(K, rows, table, model.n_support_)

    def score(rows: Array) -> None:
        found = sums_for(rows, rough)
        if rough is not K:
            unsure = np.flatnonzero(~_has_clear_winner(found + model.intercept_, doubt))
            found[unsure] = sums_for(rows[unsure], K)
        scores[rows] = found

    team = K.context.team
    if len(table) == 1 or not K.threaded or m < team.size * MANY_ROWS:
        score(np.arange(m))
    else:
        chunks = team.size * -(-m // (CHUNK * team.size))
        team.map(score, np.array_split(np.arange(m), chunks))
    return scores


def _from_all_values(K: KernelMatrix, rows: Array, table: Array, counts: Array) -> Array:
    """Many small classes cost more in calls than in kernel values, so one call computes all."""
    values = np.empty((len(rows), table.shape[1]), K.dtype)
    K.write(rows, np.arange(table.shape[1]), values)
    sums = np.empty((len(counts), len(table), len(rows)), K.dtype)
    table = table.astype(K.dtype, copy=False)
    for (a, b), out in zip(pairwise([0, *np.cumsum(counts).tolist()]), sums, strict=True):
        np.matmul(table[:, a:b], values[:, a:b].T, out)
    first, second = class_pairs(len(counts))
    return np.add(sums[first, second - 1], sums[second, first], dtype=float).T


def _has_clear_winner(scores: Array, doubt: Array) -> Array:
    """Whether, in each row, some class beats every other beyond doubt."""
    if scores.shape[1] == 1:
        return abs(scores[:, 0]) > doubt[0]
    k = round((2 * scores.shape[1]) ** 0.5 + 0.5)
    signs = (scores > doubt).astype(np.float32) - (scores < -doubt)
    return (signs @ ballot(k)).max(axis=1) == k - 1


def expand(table: Array, counts: Array, product: Callable[[Array, Array], Array]) -> Array:
    """Each machine's sum over its support vectors, given product(those vectors, coefficients)."""
    if len(table) == 1:
        return product(np.arange(table.shape[1]), np.ascontiguousarray(table[0]))[:, None]
    edges = [0, *np.cumsum(counts)]
    sums = [product(np.arange(a, b), table[:, a:b].T) for a, b in pairwise(edges)]
    return pair_sums(np.stack(sums, axis=-2))


def pair_sums(sums: Array) -> Array:
    """From sums whose last two axes are the classes and the table's lines, to each machine's."""
    first, second = class_pairs(sums.shape[-2])
    lines = sums.shape[-1]
    flat = sums.reshape(*sums.shape[:-2], sums.shape[-2] * lines)
    return flat.take(first * lines + second - 1, -1) + flat.take(second * lines + first, -1)


def finite_scores(scores: Array) -> Array:
    if not np.isfinite(scores).all():
        raise ValueError("The kernel's values overflow float64 on this X.")
    return scores


def linear_coef(model: Any) -> Array:
    if (weights := getattr(model, "_weights", None)) is not None:
        return weights.copy()
    B = model.support_vectors_
    return expand(dense(model.dual_coef_), model.n_support_, lambda at, coef: B[at].T @ coef).T


def origin_scores(model: Any, kernel: Kernel) -> Array | float:
    """What centring X takes from each machine's scores, and so adds to its intercept."""
    if kernel.function != "linear" or kernel.centre is None:
        return 0.0
    return linear_coef(model) @ kernel.centre
