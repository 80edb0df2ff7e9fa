"""Certificates for fitted kernel machines, ours or scikit-learn's, from float64 kernel values."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fastsearch.estimators.kernel_svm.data import Machine, Training, chosen, dense, read_training
from fastsearch.estimators.kernel_svm.expansion import linear_coef, origin_scores
from fastsearch.problems.certificate import Certificate, combine
from fastsearch.problems.kernel import verdict
from fastsearch.problems.kernel.dual import Dual, Norm
from fastsearch.problems.kernel.matrices import KernelMatrix, LinearMatrix
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

ROUNDING = 1e-9  # The share of the largest multiplier by which a constraint may be missed.


def judge(
    model: Any, X: Any, y: Any, sample_weight: Any, tol: float, context: Context
) -> Certificate:
    """`tol` bounds the KKT violation."""
    data = read_training(model, X, y, sample_weight, context, reset=False)
    kernel = data.kernel(model, model._gamma, context)
    K = kernel.matrix(data.X, data.X, context)
    definite = kernel.is_definite(K, len(data.y))
    table = _table(model, data)
    # The machines without a C have bounds of 1. scikit-learn gives them a C of 0.
    C = chosen(model, "C") or 1.0
    intercepts = model.intercept_ + origin_scores(model, kernel)
    coefs = linear_coef(model) if model.kernel == "linear" else [None] * len(intercepts)

    def one(machine: Machine, intercept: float, w: Array | None) -> Certificate:
        beta, rho = machine.unscaled(table[machine.cells])
        w = None if w is None else rho * w
        return _judge(K, machine.dual(C, context), beta, w, rho, intercept, tol, definite)

    return combine(list(map(one, data.machines(model), intercepts.tolist(), coefs)))


def _judge(
    K: KernelMatrix,
    dual: Dual,
    beta: Array,
    w: Array | None,
    rho: float,
    intercept: float,
    tol: float,
    definite: bool,
) -> Certificate:
    def at(point: Array) -> Certificate:
        dual.place(point)
        weights = None
        if isinstance(K, LinearMatrix) and w is not None:
            X = K.left[0][dual.ids]
            dual.residual[:] = dual.y - X @ w
            weights = w, point @ X
        else:
            dual.refresh(K)
        survey = dual.survey(-rho if dual.norm == Norm.FIXED else None)
        survey = survey._replace(intercept=rho * intercept)
        return verdict.certificate(dual, survey, tol, definite, weights)

    certificate = at(beta)
    feasible = dual.feasible(beta)
    excess = float(abs(feasible - beta).max(initial=0))
    if excess <= ROUNDING * abs(beta).max(initial=0):
        return certificate
    bound = at(feasible).dual  # Only a feasible point bounds the optimum.
    message = f"Not converged: the multipliers break their constraints by {excess:.2g}."
    violation = max(certificate.kkt_violation, excess)
    gap = certificate.primal - bound
    return replace(
        certificate, dual=bound, gap=gap, kkt_violation=violation, converged=False, message=message
    )


def _table(model: Any, data: Training) -> Array:
    """The model's multipliers, in the columns of their rows of X."""
    m, coef = len(data.y), dense(model.dual_coef_)
    support = model.support_
    if m == model.shape_fit_[0]:
        kept = np.flatnonzero(data.sample_weight)
        if not hasattr(model, "certificate_") and support.max(initial=0) < len(kept):
            support = kept[support]  # LIBSVM numbers the rows after dropping those of weight 0.
        if _same_rows(model, data, support) and data.sample_weight[support].all():
            table = data.empty_table()
            table[:, support] = coef
            return table
    raise ValueError("certify needs the rows that the model was fitted to, in the same order.")


def _same_rows(model: Any, data: Training, support: Array) -> bool:
    if len(model.n_support_) > 2:  # The table's layout then depends on the labels.
        labels = np.repeat(np.arange(len(model.n_support_)), model.n_support_)
        if not np.array_equal(data.y[support], labels):
            return False
    if model.kernel == "precomputed" or callable(model.kernel) or len(support) == 0:
        return True
    return (sparse.csr_array(data.X[support]) != sparse.csr_array(model.support_vectors_)).nnz == 0
