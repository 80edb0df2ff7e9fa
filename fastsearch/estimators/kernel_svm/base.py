"""What SVC, SVR and SVCCV share: solving their machines, storing them, and scoring with them."""

from collections.abc import Sequence
from itertools import combinations, pairwise
from math import inf
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from fastsearch.estimators.base import Estimator
from fastsearch.estimators.dask_input import Classifier, lazy_on_dask
from fastsearch.estimators.kernel_svm.data import Machine, Training, dense, read_points
from fastsearch.estimators.labels import CLASS_WEIGHT
from fastsearch.problems.certificate import Certificate, combine
from fastsearch.problems.kernel.functions import NAMES, Kernel, take
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context, History
from fastsearch.solvers.smo import Settings, Solution, Solver

PENALTY = rules.number(0, ends="(]")
GAMMA = rules.one_of("scale", "auto") | rules.NONNEGATIVE
SHARED_WORK = 3e6  # A machine of fewer multiply-adds is mostly Python, and threads only contend.


class KernelMachine(Estimator):
    """f(x) = sum_i b_i k(x_i, x) + intercept, once for each machine."""

    _rules = {
        "C": PENALTY,
        "kernel": rules.one_of(*NAMES) | rules.CALLABLE,
        "degree": rules.integer(0, bits=31),
        "gamma": GAMMA,
        "coef0": rules.number(ends="()"),
        "shrinking": rules.BOOLEAN,
        "tol": rules.POSITIVE,
        "cache_size": rules.POSITIVE,
        "max_iter": rules.integer(-1),
        "warm_start": rules.BOOLEAN,
    }

    kernel: Any
    degree: int
    coef0: float
    shrinking: bool
    tol: float
    cache_size: float
    max_iter: int
    warm_start: bool

    @property
    def coef_(self) -> Any:
        """The linear kernel's w, with a row for each machine."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        coef = linear_coef(self)
        if sparse.issparse(self.support_vectors_):
            return sparse.csr_matrix(coef)
        coef.flags.writeable = False  # It is derived, so writing to it would change nothing.
        return coef

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def _settings(self, definite: bool, threads: int, brief: bool) -> Settings:
        """For each of `threads` machines that are solved at once."""
        max_iter = inf if self.max_iter < 0 else self.max_iter
        memory = self.cache_size * 2**20 / threads
        return Settings(self.tol, max_iter, self.shrinking, memory, definite, brief)

    def _start(self, data: Training) -> Array | None:
        """The table of multipliers to start from: the last fit's, if it had this shape."""
        table = data.empty_table()
        fitted = self.warm_start and hasattr(self, "support_")
        if not fitted or (self.dual_coef_.shape[0], self.shape_fit_[0]) != table.shape:
            return None
        table[:, self.support_] = dense(self.dual_coef_)
        return table

    def _train(
        self, data: Training, machines: list[Machine], C: float, kernel: Kernel, context: Context
    ) -> Certificate:
        K, history = kernel.matrix(data.X, data.X, context), History(context)
        team, start = context.team, self._start(data)
        work = K.cost * sum(len(machine.ids) ** 2 for machine in machines)
        across = K.threaded and team.size <= len(machines) < work / SHARED_WORK
        definite = kernel.is_definite(K, len(data.y))
        settings = self._settings(definite, team.size if across else 1, len(machines) > 1)

        def train(machine: Machine) -> Solution:
            beta = None if start is None else start[machine.cells]
            return Solver(K, machine.ids, settings, history).solve(machine.dual(C, context), beta)

        solutions = team.map(train, machines) if across else list(map(train, machines))
        self.history_ = history.columns()
        return self._store(data, kernel, machines, solutions)

    def _store(
        self, data: Training, kernel: Kernel, machines: list[Machine], solutions: Sequence[Solution]
    ) -> Certificate:
        table = data.table(machines, [s.beta for s in solutions])
        support = np.flatnonzero(table.any(axis=0))
        if data.classes is None:
            counts = np.array([len(support)])
            self.n_iter_: Any = solutions[0].rounds
        else:
            support = support[np.argsort(data.y[support], kind="stable")]
            counts = np.bincount(data.y[support], minlength=len(data.classes))
            self.n_iter_ = np.array([s.rounds for s in solutions], np.int32)
            self.margin_ = np.array([s.margin for s in solutions])
        precomputed = self.kernel == "precomputed"
        self.support_, self.n_support_ = support.astype(np.int32), counts.astype(np.int32)
        self.support_vectors_ = np.empty((0, 0)) if precomputed else take(data.X, support)
        coef = table.take(support, axis=1)
        self.dual_coef_: Any = sparse.csr_matrix(coef) if sparse.issparse(data.X) else coef
        self.shape_fit_: tuple[int, ...] = tuple(getattr(data.X, "shape", [len(data.y)]))
        self._gamma, self._centre = kernel.gamma, kernel.centre
        self.intercept_ = np.array([s.intercept for s in solutions]) - origin_scores(self, kernel)
        certificate = combine([s.certificate for s in solutions])
        self.fit_status_ = int(not certificate.converged)
        return certificate

    def _scores(self, X: Any) -> Array:
        """f(x), with a column for each machine."""
        with self._predicting() as context:
            X = read_points(self, X, context)
            rows = np.arange(X.shape[0] if hasattr(X, "shape") else len(X))
            if self.kernel == "linear":
                scores = X @ linear_coef(self).T
            elif len(self.support_) == 0:
                scores = np.zeros((len(rows), len(self.intercept_)))
            else:
                kernel = Kernel(self.kernel, self._gamma, self.degree, self.coef0, self._centre)
                B = self.support_ if self.kernel == "precomputed" else self.support_vectors_
                K = kernel.matrix(X, B, context)
                scores = expand(self, lambda cols, coef: K.product(rows, cols, coef))
        return finite_scores(scores) + self.intercept_


class KernelClassifier(Classifier, KernelMachine):
    """One machine for each pair of classes, and a vote."""

    _rules = KernelMachine._rules | {
        "class_weight": CLASS_WEIGHT,
        "decision_function_shape": rules.one_of("ovr", "ovo"),
        "break_ties": rules.BOOLEAN,
    }

    class_weight: Any
    decision_function_shape: str
    break_ties: bool

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """Scores of shape (m,) for two classes, where positive means the second.

        For k > 2 classes, "ovo" gives each pair's score, positive for its first class. "ovr"
        gives each class's votes, plus less than a third of a vote for its summed scores.
        """
        return self._shaped(self._scores(X))

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The class with most votes. A tie goes to the first class, unless `break_ties` is set."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        winners = self._winners(self._scores(X))
        return self.classes_[winners]

    def _shaped(self, scores: Array) -> Array:
        if len(self.classes_) == 2:
            return scores[:, 0]
        if self.decision_function_shape == "ovo":
            return scores
        votes, sums = _tally(scores, len(self.classes_))
        return votes + sums / (3 * (abs(sums) + 1))

    def _winners(self, scores: Array) -> Array:
        if len(self.classes_) == 2:
            return (scores[:, 0] > 0).astype(np.intp)
        ranks = self._shaped(scores) if self.break_ties else _tally(scores, len(self.classes_))[0]
        return ranks.argmax(axis=1)

    def _pairs(self, data: Training) -> list[Machine]:
        self.classes_: Any = data.classes
        self.class_weight_ = data.class_weights(self.class_weight)
        return data.pairs(self.class_weight_)


def _tally(scores: Array, k: int) -> tuple[Array, Array]:
    """Each class's votes, and the sum of the scores in its favour."""
    first, second = np.eye(k)[np.array(np.triu_indices(k, 1))]
    return (scores > 0) @ (first - second) + second.sum(axis=0), scores @ (first - second)


def expand(model: Any, product: Any) -> Array:
    """Each machine's sum over its support vectors, given product(those vectors, coefficients)."""
    table = dense(model.dual_coef_)
    if len(table) == 1:
        return product(np.arange(table.shape[1]), np.ascontiguousarray(table[0]))[:, None]
    edges = [0, *np.cumsum(model.n_support_)]
    return pair_sums([product(np.arange(a, b), table[:, a:b].T) for a, b in pairwise(edges)])


def pair_sums(sums: list[Array]) -> Array:
    """From each class's sums, whose last axis is the table's lines, to each machine's."""
    return np.stack(
        [sums[i][..., j - 1] + sums[j][..., i] for i, j in combinations(range(len(sums)), 2)], -1
    )


def finite_scores(scores: Array) -> Array:
    if not np.isfinite(scores).all():
        raise ValueError("The kernel's values overflow float64 on this X.")
    return scores


def linear_coef(model: Any) -> Array:
    return expand(model, lambda cols, coef: model.support_vectors_[cols].T @ coef).T


def origin_scores(model: Any, kernel: Kernel) -> Array | float:
    """What centring X takes from each machine's scores, and so adds to its intercept."""
    if kernel.function != "linear" or kernel.centre is None:
        return 0.0
    return linear_coef(model) @ kernel.centre
