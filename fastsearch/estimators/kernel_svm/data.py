"""A kernel machine's training data, and the duals that it poses.

Multipliers live in a table with scikit-learn's layout and a column for every row of X: the machine
of classes i < j keeps those of class i in line j - 1, and those of class j in line i.
"""

from dataclasses import dataclass
from functools import partial
from itertools import combinations, pairwise
from math import inf
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.validation import column_or_1d, validate_data

from fastsearch.data.coded import Coded
from fastsearch.data.matrix import Moments
from fastsearch.data.samples import as_matrix, as_numbers, as_targets, as_weights
from fastsearch.estimators.base import Estimator, read_features, refuse_dask, require_target
from fastsearch.estimators.labels import class_factors, encode_labels, require_two_classes
from fastsearch.estimators.sklearn_bases import ClassifierMixin, OutlierMixin
from fastsearch.problems.kernel.dual import FEASIBLE, Dual, Norm
from fastsearch.problems.kernel.functions import Kernel, far_centre, is_python, scale_gamma, take
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

FEW_ENTRIES = 1 << 14  # These are checked before the kernels could be set up for them.


class Machine(NamedTuple):
    """One binary problem, the regression, or the one-class problem."""

    ids: Array  # its rows of X
    lines: Array  # their lines in the table
    y: Array
    weights: Array
    task: Literal["classes", "regression", "novelty"]
    nu: float | None
    epsilon: float = 0.0

    @property
    def cells(self) -> tuple[Array, Array]:
        return self.lines, self.ids

    def dual(self, C: float, context: Context) -> Dual:
        bound = C * self.weights if inf > C else np.where(self.weights > 0, inf, 0)
        pose = partial(Dual.at_zero, self.ids, kernels=context.kernels)
        share = 0.0 if self.nu is None else self.nu * float(bound.sum())
        if self.task == "novelty":
            return pose(0.0, 0.0, bound, total=share)
        if self.task == "regression" and self.nu is None:
            return pose(self.y, -bound, bound, epsilon=float(self.epsilon))
        if self.task == "regression":
            return pose(self.y, -bound, bound, norm=Norm.BOUNDED, radius=share)
        ends = bound * self.y
        low = np.minimum(ends, 0)
        high = np.maximum(ends, 0)
        if radius := self._radius():
            return pose(0.0, low, high, norm=Norm.FIXED, radius=radius)
        return pose(self.y, low, high)

    def unscaled(self, stored: Array) -> tuple[Array, float]:
        """The dual's multipliers from a model's, and the rho that NuSVC divided them by."""
        radius = self._radius()
        if not (radius and stored.any()):
            return stored, 1.0
        rho = radius / float(abs(stored).sum())
        bound = self.y * self.weights
        beta = rho * stored
        return np.where(abs(beta - bound) <= FEASIBLE * self.weights, bound, beta), rho

    def _radius(self) -> float:
        """A nu classifier's |b|_1, within what the weights allow: 0 with one class."""
        if self.nu is None or self.task != "classes":
            return 0.0
        sides = np.bincount(self.y > 0, self.weights, 2)
        return float(min(self.nu * sides.sum(), 2 * sides.min()))


@dataclass(frozen=True)
class Training:
    """For a classifier, y indexes `classes`."""

    X: Any
    y: Array
    sample_weight: Array
    classes: Array | None

    @property
    def targets(self) -> Array:
        """y as the user gave it."""
        return self.y if self.classes is None else self.classes[self.y]

    def is_one_class(self, factors: Array | None) -> bool:
        """Whether a classifier with those class weights would have nothing to tell apart."""
        if factors is None:
            return False
        return len(np.unique(self.y[self.sample_weight * factors[self.y] > 0])) < 2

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
        lines, ids = map(np.concatenate, zip(*(each.cells for each in machines), strict=True))
        table[lines, ids] = np.concatenate(multipliers)
        return table

    def class_weights(self, class_weight: Any) -> Array:
        assert self.classes is not None
        totals = np.bincount(self.y, self.sample_weight, len(self.classes))
        factors = class_factors(class_weight, self.classes, totals)
        require_two_classes(totals * factors)
        return factors

    def machines(self, model: Any) -> list[Machine]:
        """The problems of that model, ours or scikit-learn's, whose classes are already weighed."""
        nu = getattr(model, "nu", None) or None  # scikit-learn's SVC and SVR have a nu of 0.
        if self.classes is not None:
            ignored = nu and not isinstance(
                model, Estimator
            )  # LIBSVM's nu-SVC has no class weights.
            return self._pairs(np.ones(len(self.classes)) if ignored else model.class_weight_, nu)
        ids = self.sample_weight.nonzero()[0]
        rows = ids, np.zeros_like(ids), self.y[ids], self.sample_weight[ids]
        if isinstance(model, OutlierMixin):
            return [Machine(*rows, "novelty", nu)]
        return [Machine(*rows, "regression", nu, 0.0 if nu else chosen(model, "epsilon"))]

    def _pairs(self, factors: Array, nu: float | None) -> list[Machine]:
        """Class i is positive against j > i. With two classes alone, the second is."""
        weights = self.sample_weight * factors[self.y]
        k = len(factors)
        members = [np.flatnonzero((self.y == c) & (weights > 0)) for c in range(k)]
        pairs = np.array(list(combinations(range(k), 2)))
        sizes = np.array([len(rows) for rows in members])[pairs]
        ids = np.concatenate([members[c] for c in pairs.ravel().tolist()])
        lines = (pairs[:, ::-1] - [1, 0]).repeat(sizes.ravel())
        signs = np.tile([-1.0, 1.0] if k == 2 else [1.0, -1.0], len(pairs)).repeat(sizes.ravel())
        weights = weights[ids]
        edges = [0, *sizes.sum(axis=1).cumsum().tolist()]
        return [
            Machine(ids[a:b], lines[a:b], signs[a:b], weights[a:b], "classes", nu)
            for a, b in pairwise(edges)
        ]

    def kernel(self, model: Any, gamma: float | str, context: Context) -> Kernel:
        """The model's kernel on these rows."""
        if model.kernel == "precomputed" or callable(model.kernel):
            return Kernel(model.kernel)
        moments = as_matrix(self.X, context).moments(self.sample_weight)
        # A one-class machine measures from the origin, so a shift would change its linear kernel.
        shifts = ("rbf",) if isinstance(model, OutlierMixin) else ("rbf", "linear")
        centre = far_centre(moments) if model.kernel in shifts else None
        return Kernel(model.kernel, _gamma(gamma, moments), model.degree, model.coef0, centre)


def chosen(model: Any, name: str) -> Any:
    """A parameter as it was given, or as a search chose it. None if the model has no such."""
    return getattr(model, "best_params_", vars(model)).get(name)


def _gamma(gamma: float | str, moments: Moments) -> float:
    if gamma == "scale":
        return scale_gamma(moments)
    return 1 / len(moments.mean) if gamma == "auto" else float(gamma)


def read_training(
    model: Any, X: Any, y: Any, sample_weight: Any, context: Context, reset: bool = True
) -> Training:
    if not isinstance(model, OutlierMixin):
        require_target(model, y)
    X = read_points(model, X, context, reset)
    m = X.shape[0] if hasattr(X, "shape") else len(X)
    if model.kernel == "precomputed" and X.shape[1] != m:
        raise ValueError(f"A precomputed kernel must be a square matrix; its shape is {X.shape}.")
    classes = None
    if isinstance(model, OutlierMixin):
        y = np.zeros(m)
    elif isinstance(model, ClassifierMixin):
        y, classes = encode_labels(y, m, None if reset else model.classes_)
    else:
        y = as_numbers(y, "y")
        y = y if y.ndim == 1 else column_or_1d(y, warn=True)
        y = as_targets(y, m)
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
    few = type(values) is np.ndarray and values.dtype == np.float64 and values.size <= FEW_ENTRIES
    if few and np.isfinite(values).all():
        return np.require(values, None, ["C", "A"])
    matrix = as_matrix(values, context)
    if sparse.issparse(matrix.array) and model.kernel == "precomputed":
        raise TypeError("Sparse precomputed kernels are not supported.")
    matrix.check_finite()
    if sparse.issparse(matrix.array):
        return sparse.csr_matrix(matrix.array, dtype=np.float64)
    return np.require(matrix.array, np.float64, ["C", "A", "E"])


def dense(table: Any) -> Array:
    return table.toarray() if sparse.issparse(table) else table
