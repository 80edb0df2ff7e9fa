"""A kernel machine's training data, and the duals that it poses.

Multipliers live in a table with scikit-learn's layout and a column for every row of X: the machine
of classes i < j keeps those of class i in line j - 1, and those of class j in line i.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils.validation import column_or_1d, validate_data

from fastsearch.data.coded import Coded
from fastsearch.data.matrix import Moments
from fastsearch.data.samples import as_matrix, as_numbers, as_targets, as_weights
from fastsearch.estimators.base import read_features, refuse_dask, require_target
from fastsearch.estimators.labels import class_factors, encode_labels, require_two_classes
from fastsearch.problems.kernel.dual import Dual
from fastsearch.problems.kernel.functions import Kernel, far_centre, is_python, scale_gamma, take
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context


class Machine(NamedTuple):
    """One binary problem, or the regression."""

    ids: Array  # its rows of X
    lines: Array  # their lines in the table
    y: Array
    weights: Array
    epsilon: float | None  # None for classes

    @property
    def cells(self) -> tuple[Array, Array]:
        return self.lines, self.ids

    def dual(self, C: float, context: Context) -> Dual:
        bound = C * self.weights
        if self.epsilon is not None:
            return Dual.at_zero(self.ids, self.y, -bound, bound, self.epsilon, context.kernels)
        ends = bound * self.y
        low, high = np.minimum(ends, 0), np.maximum(ends, 0)
        return Dual.at_zero(self.ids, self.y, low, high, 0.0, context.kernels)


@dataclass(frozen=True)
class Training:
    """For a classifier, y indexes `classes`."""

    X: Any
    y: Array
    sample_weight: Array
    classes: Array | None

    def split(self, train: Array, test: Array, kernel: Any) -> tuple["Training", "Training"]:
        """Those two sets of rows. A precomputed kernel also keeps only the first set's columns."""
        train, test = (np.arange(len(self.y))[rows] for rows in (train, test))

        def part(rows: Array) -> Training:
            X = self.X[np.ix_(rows, train)] if kernel == "precomputed" else take(self.X, rows)
            return Training(X, self.y[rows], self.sample_weight[rows], self.classes)

        return part(train), part(test)

    def empty_table(self) -> Array:
        return np.zeros((1 if self.classes is None else len(self.classes) - 1, len(self.y)))

    def table(self, machines: list[Machine], multipliers: list[Array]) -> Array:
        table = self.empty_table()
        for machine, beta in zip(machines, multipliers, strict=True):
            table[machine.cells] = beta
        return table

    def class_weights(self, class_weight: Any) -> Array:
        assert self.classes is not None
        totals = np.bincount(self.y, self.sample_weight, len(self.classes))
        factors = class_factors(class_weight, self.classes, totals)
        require_two_classes(totals * factors)
        return factors

    def pairs(self, factors: Array) -> list[Machine]:
        """Class i is positive against j > i. With two classes alone, the second is."""
        weights = self.sample_weight * factors[self.y]
        members = [np.flatnonzero((self.y == c) & (weights > 0)) for c in range(len(factors))]
        m = len(self.y)
        signs = np.repeat([-1.0, 1.0] if len(factors) == 2 else [1.0, -1.0], m)

        def pair(i: int, j: int) -> Machine:
            ids = np.concatenate([members[i], members[j]])
            first, second = len(members[i]), len(members[j])
            lines = np.array([j - 1, i]).repeat((first, second))
            return Machine(ids, lines, signs[m - first : m + second], weights[ids], None)

        return [pair(i, j) for i, j in combinations(range(len(factors)), 2)]

    def regression(self, epsilon: float) -> Machine:
        ids = np.flatnonzero(self.sample_weight)
        return Machine(ids, np.zeros_like(ids), self.y[ids], self.sample_weight[ids], epsilon)

    def kernel(self, model: Any, gamma: float | str, context: Context) -> Kernel:
        """The model's kernel on these rows."""
        if model.kernel == "precomputed" or callable(model.kernel):
            return Kernel(model.kernel)
        moments = as_matrix(self.X, context).moments(self.sample_weight)
        centre = far_centre(moments) if model.kernel in ("linear", "rbf") else None
        return Kernel(model.kernel, _gamma(gamma, moments), model.degree, model.coef0, centre)


def _gamma(gamma: float | str, moments: Moments) -> float:
    if gamma == "scale":
        return scale_gamma(moments)
    return 1 / len(moments.mean) if gamma == "auto" else float(gamma)


def read_training(
    model: Any, X: Any, y: Any, sample_weight: Any, context: Context, reset: bool = True
) -> Training:
    require_target(model, y)
    X = read_points(model, X, context, reset)
    m = X.shape[0] if hasattr(X, "shape") else len(X)
    if model.kernel == "precomputed" and X.shape[1] != m:
        raise ValueError(f"A precomputed kernel must be a square matrix; its shape is {X.shape}.")
    if is_classifier(model):
        y, classes = encode_labels(y, m, None if reset else model.classes_)
    else:
        y = as_numbers(y, "y")
        y = y if y.ndim == 1 else column_or_1d(y, warn=True)
        y, classes = as_targets(y, m), None
    return Training(X, y, as_weights(sample_weight, m), classes)


def read_points(model: Any, X: Any, context: Context, reset: bool = False) -> Any:
    """X as float64 rows, dense or CSR. A Python kernel gets whatever the user gave, texts too."""
    refuse_dask(model, X)
    if is_python(model.kernel):
        if getattr(X, "ndim", None) == 2:
            validate_data(model, X, reset=reset, skip_check_array=True)
        return X.tocsr() if sparse.issparse(X) else X
    values = read_features(model, X, reset)
    if isinstance(values, Coded):
        if model.kernel == "precomputed":
            raise ValueError("A precomputed kernel must hold numbers, but X has factors.")
        values = values.expanded(context.kernels)
    matrix = as_matrix(values, context)
    if sparse.issparse(matrix.array) and model.kernel == "precomputed":
        raise TypeError("Sparse precomputed kernels are not supported.")
    matrix.check_finite()
    if sparse.issparse(matrix.array):
        return sparse.csr_matrix(matrix.array, dtype=np.float64)
    return np.require(matrix.array, np.float64, ["C", "A", "E"])


def dense(table: Any) -> Array:
    return table.toarray() if sparse.issparse(table) else table
