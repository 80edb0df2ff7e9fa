"""The variances of the coefficients, in X's units: the diagonal of B, or of B M B.

B is the inverse information. The meat M sums the squares of the scores of rows or of clusters.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fastsearch.inference.covariance import Covariance
from fastsearch.inference.design import Design
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array

COV_TYPES = rules.one_of("nonrobust", "HC0", "HC1", "HC3")


@dataclass(frozen=True)
class Errors:
    """The kind of standard error that is asked for."""

    cov_type: str
    clusters: Array | None  # A number from 0 for each row.

    @classmethod
    def of(cls, cov_type: str, labels: Array | None) -> "Errors":
        COV_TYPES.check("cov_type", cov_type)
        if labels is None:
            return cls(cov_type, None)
        if cov_type == "HC3":
            raise ValueError("Clustered errors have no HC3 form here; leave cov_type out.")
        return cls("clustered", labels)

    def count(self, weights: Array) -> int | None:
        """How many clusters have weight."""
        if self.clusters is None:
            return None
        count = int(np.count_nonzero(np.bincount(self.clusters, weights)))
        if count < 2:
            raise ValueError("Clustered errors need at least two clusters; clusters has one.")
        return count

    def mixing(self, weights: Array, residuals: Array | float) -> Any:
        """The matrix that turns Z's rows into independent scores. A row of weight s stands for s
        rows, which are independent unless they share a cluster."""
        if self.clusters is None:
            return sparse.diags_array(np.sqrt(weights) * residuals, format="csr")
        return sparse.csr_array((weights * residuals, (self.clusters, np.arange(len(weights)))))


def classical_variances(design: Design, B: Covariance) -> Array:
    own = B.diagonal * np.append(design.scale, 0) ** 2
    return own + _row_squares(design.in_units(B.root))


def sandwich_variances(design: Design, B: Covariance, mix: Any) -> Array:
    """With B = D + V V' and the scores S = mix Z, the columns' squares of S D + (S V) V'."""
    own = (mix @ design.absorbed_columns) * (B.diagonal[:-1] * design.scale)[design.absorbed]
    own = own.tocsr()
    meat = np.zeros((B.root.shape[1],) * 2)
    cross = np.zeros((len(design.absorbed), len(meat)))
    for at, scores in design.mixed_scores(mix, B.root):
        meat += scores.T @ scores
        cross += own[at].T @ scores
    V = design.in_units(B.root)
    variances = np.einsum("jk,jk->j", V @ meat, V)
    variances[design.absorbed] += (own**2).sum(axis=0) + 2 * (cross * V[design.absorbed]).sum(
        axis=1
    )
    return np.maximum(variances, 0)


def leverages(design: Design, B: Covariance, curvature: Array) -> Array:
    """The hat matrix's diagonal, for one copy of each row, whose information is `curvature`."""
    out = design.absorbed_columns**2 @ B.diagonal[design.absorbed]
    for at, scores in design.mixed_scores(sparse.eye_array(len(out), format="csr"), B.root):
        out[at] += _row_squares(scores)
    return out * curvature


def _row_squares(A: Array) -> Array:
    return np.einsum("ij,ij->i", A, A)
