"""Certificates for fitted kernel machines, ours or scikit-learn's, from float64 kernel values."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from fastsearch.estimators.kernel_svm.base import origin_scores
from fastsearch.estimators.kernel_svm.data import Training, dense, read_training
from fastsearch.problems.certificate import Certificate, combine
from fastsearch.problems.kernel.dual import Dual
from fastsearch.problems.kernel.matrices import KernelMatrix
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context


def judge(model: Any, X: Any, y: Any, sample_weight: Any, tol: float | None) -> Certificate:
    """`tol` bounds the KKT violation."""
    with Context(getattr(model, "backend", "auto"), getattr(model, "n_jobs", None)) as context:
        data = read_training(model, X, y, sample_weight, context, reset=False)
        kernel = data.kernel(model, model._gamma, context)
        K = kernel.matrix(data.X, data.X, context)
        definite, table = kernel.is_definite(K, len(data.y)), _table(model, data)
        if data.classes is None:
            machines = [data.regression(model.epsilon)]
        else:
            machines = data.pairs(model.class_weight_)
        C = model.best_params_["C"] if hasattr(model, "best_params_") else model.C
        intercepts = model.intercept_ + origin_scores(model, kernel)
        tol = 1e-3 if tol is None else tol
        parts = [
            _judge(K, one.dual(C, context), table[one.cells], float(b), tol, definite)
            for one, b in zip(machines, intercepts, strict=True)
        ]
    return combine(parts)


def _judge(
    K: KernelMatrix, dual: Dual, beta: Array, intercept: float, tol: float, definite: bool
) -> Certificate:
    dual.beta[:] = beta
    dual.refresh(K)
    certificate = dual.certificate(intercept, tol, definite)
    feasible = dual.feasible(beta)
    excess = float(abs(feasible - beta).max(initial=0))
    if excess <= 1e-9 * abs(beta).max(initial=0):
        return certificate
    dual.beta[:] = feasible  # Only a feasible point bounds the optimum.
    dual.refresh(K)
    bound = dual.certificate(intercept, tol, definite).dual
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
