"""What the kernel machines share: solving their duals, and storing the solutions."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from fastsearch.estimators.base import Estimator, as_sparse
from fastsearch.estimators.kernel_svm.data import (
    Machine,
    Training,
    dense,
    read_points,
    read_training,
)
from fastsearch.estimators.kernel_svm.expansion import linear_coef, origin_scores, scores_of
from fastsearch.estimators.kernel_svm.judge import judge as judge
from fastsearch.estimators.kernel_svm.training import Trained, train
from fastsearch.estimators.parts import Regressor, lazy_on_dask
from fastsearch.problems.certificate import Certificate, combine
from fastsearch.problems.kernel.functions import NAMES, Kernel, compress, take
from fastsearch.problems.kernel.matrices import LinearMatrix
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context, History
from fastsearch.solvers.smo import Settings, Solution

PENALTY = rules.number(0, ends="(]")
GAMMA = rules.one_of("scale", "auto") | rules.NONNEGATIVE
# cache_size="auto" is a share of the physical memory, which unlike the free memory is the same in
# every run. The cap is for containers and parallel searches, which may use only a part of it.
AUTO_CACHE_SHARE = 1 / 8
AUTO_CACHE_BYTES = 2000 * 2**20


@dataclass(kw_only=True, repr=False, eq=False)
class KernelMachine(Estimator):
    """f(x) = sum_i b_i k(x_i, x) + intercept, once for each machine."""

    _rules = {
        "C": PENALTY,
        "nu": rules.number(0, 1, "(]"),
        "epsilon": rules.NONNEGATIVE,
        "kernel": rules.one_of(*NAMES) | rules.CALLABLE,
        "degree": rules.integer(0, bits=31),
        "gamma": GAMMA,
        "coef0": rules.number(ends="()"),
        "shrinking": rules.BOOLEAN,
        "tol": rules.POSITIVE,
        "cache_size": rules.one_of("auto") | rules.POSITIVE,
        "max_iter": rules.integer(-1),
    }

    kernel: Any = "rbf"
    degree: int = 3
    coef0: float = 0.0
    shrinking: bool = True
    tol: float = 1e-3
    cache_size: float | str = "auto"
    max_iter: int = -1
    warm_start: bool = False

    @property
    def coef_(self) -> Any:
        """The linear kernel's w, with a row for each machine."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        coef = linear_coef(self)
        if sparse.issparse(self.support_vectors_):
            return as_sparse(coef)
        coef.flags.writeable = False  # It is derived, so writing to it would change nothing.
        return coef

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense or sparse X. A row of weight 2 counts as two rows."""
        with self._fitting() as context:
            data = read_training(self, X, y, sample_weight, context)
            kernel = data.kernel(self, self.gamma, context)
            certificate = self._train(data, kernel, getattr(self, "C", 1.0), context)
        self._conclude(certificate)
        return self

    def _machines(self, data: Training) -> list[Machine]:
        return data.machines(self)

    def _settings(self, definite: bool, threads: int = 1) -> Settings:
        """For each of `threads` machines that are solved at once."""
        max_iter = inf if self.max_iter < 0 else self.max_iter
        if isinstance(self.cache_size, str):
            physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            memory = min(AUTO_CACHE_SHARE * physical, AUTO_CACHE_BYTES)
        else:
            memory = self.cache_size * 2**20
        return Settings(self.tol, max_iter, self.shrinking, memory / threads, definite)

    def _start(self, data: Training) -> Array | None:
        """The table of multipliers to start from: the last fit's, if it had this shape."""
        if not (self.warm_start and hasattr(self, "support_")):
            return None
        table = data.empty_table()
        if (self.dual_coef_.shape[0], self.shape_fit_[0]) != table.shape:
            return None
        table[:, self.support_] = dense(self.dual_coef_)
        return table

    def _train(self, data: Training, kernel: Kernel, C: float, context: Context) -> Certificate:
        return self._solve(data, kernel, C, context)[0]

    def _solve(
        self, data: Training, kernel: Kernel, C: float, context: Context, folds: Array | None = None
    ) -> tuple[Certificate, list[Trained]]:
        """Solve and store the machines. With `folds`, they also score their held-out rows."""
        machines = self._machines(data)
        K = kernel.matrix(data.X, data.X, context)
        settings = self._settings(kernel.is_definite(K, len(data.y)))
        history = History(context)
        trained = train(K, data, machines, C, settings, history, self._start(data), folds)
        self.history_ = history.columns()
        return self._store(data, kernel, K, machines, [t.solution for t in trained]), trained

    def _store(
        self,
        data: Training,
        kernel: Kernel,
        K: Any,
        machines: list[Machine],
        solutions: Sequence[Solution],
    ) -> Certificate:
        if data.classes is not None:
            solutions = [s.on_unit_margin() for s in solutions]
        table = data.table(machines, [s.beta for s in solutions])
        support = np.flatnonzero(table.any(axis=0))
        if data.classes is None:
            counts = np.array([len(support)])
            self.n_iter_: Any = solutions[0].rounds
        else:
            support = support[data.y[support].argsort(kind="stable")]
            counts = np.bincount(data.y[support], minlength=len(data.classes))
            self.n_iter_ = np.array([s.rounds for s in solutions], np.int32)
            self.margin_ = np.array([s.margin for s in solutions])
        self.support_ = support.astype(np.int32)
        self.n_support_ = counts.astype(np.int32)
        precomputed = self.kernel == "precomputed"
        self.support_vectors_ = np.empty((0, 0)) if precomputed else take(data.X, support)
        if sparse.issparse(self.support_vectors_):
            self.support_vectors_ = as_sparse(self.support_vectors_)
        coef = table.take(support, axis=1)
        self.dual_coef_: Any = as_sparse(compress(coef)) if sparse.issparse(data.X) else coef
        self.shape_fit_: tuple[int, ...] = tuple(getattr(data.X, "shape", [len(data.y)]))
        self._gamma = kernel.gamma
        self._centre = kernel.centre
        self.__dict__.pop("_weights", None)
        if any(s.weights is not None for s in solutions):
            self._weights = np.array(list(map(partial(_weights, K), machines, solutions)))
        self.intercept_ = np.array([s.intercept for s in solutions]) - origin_scores(self, kernel)
        certificate = combine([s.certificate for s in solutions])
        self.fit_status_ = int(not certificate.converged)
        return certificate

    def _scores(self, X: Any, for_votes: bool = False) -> Array:
        with self._predicting() as context:
            return scores_of(self, read_points(self, X, context), context, for_votes)


def _weights(K: LinearMatrix, machine: Machine, solution: Solution) -> Array:
    if solution.weights is not None:
        return solution.weights
    return solution.beta @ K.left[0][machine.ids]


class KernelRegressor(Regressor, KernelMachine):
    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The fitted function at each row of X."""
        return self._scores(X)[:, 0]
