"""The inverse of an information matrix Z'HZ, and the coefficients that it leaves unidentified.

Three steps, each on what the last leaves: absorbed columns are divided out; a pivoted Cholesky
factorisation takes the well-separated columns; and the few that nearly depend on those are judged
by their residuals on the rows, which keep the digits that a Gram matrix loses.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastsearch.inference.design import Design, blocks
from fastsearch.linalg import pivoted_cholesky
from fastsearch.linalg.cholesky import EPS
from fastsearch.runtime.arrays import Array

WELL_SEPARATED = 1e-7  # A pivot above this share of its column's square keeps eight digits.
DEPENDENT = 1e-12  # A residual below this share of the terms that cancel in it is rounding error.
INVOLVED = 1e-6  # A coefficient with a larger share in a dependence is not identified.


@dataclass(frozen=True)
class Covariance:
    """A generalised inverse, diag(`diagonal`) + `root` root', with a row for each column of Z."""

    diagonal: Array  # 0 but for the absorbed columns.
    root: Array
    unidentified: Array  # Whether each coefficient can change without changing a score.
    null: Array  # Its columns are those changes.

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.diagonal)) + self.root.shape[1]

    def times(self, V: Array) -> Array:
        return (V.T * self.diagonal).T + self.root @ (self.root.T @ V)


def invert(
    design: Design, gram: tuple[Array, Array, Array], weigh: Callable[[Array], Array], unit: float
) -> Covariance:
    """`gram` is as `Design.gram` gives it, and `weigh` multiplies a matrix of scores by H.
    `unit` is about the information of a column of unit spread."""
    squares, cross, G = gram
    diagonal = np.zeros(design.size)
    diagonal[design.absorbed] = 1 / np.where(squares > 0, squares, np.inf)
    explained = cross * diagonal[design.absorbed, None]

    def lifted(V: Array) -> Array:
        """Combinations of the other columns, less what the absorbed ones explain of them."""
        out = np.zeros((design.size, V.shape[1]))
        out[design.rest] = V
        out[design.absorbed] = -explained @ V
        return out

    root, suspects = _root_and_null((G - cross.T @ explained) / unit, WELL_SEPARATED)
    separated = Covariance(diagonal, lifted(root) / unit**0.5, np.empty(0), suspects)
    root, null = _judge_on_rows(design, separated, lifted(suspects), weigh, unit)
    unidentified = _involved(design, null)
    unidentified[design.absorbed] |= squares <= 0
    return Covariance(diagonal, np.hstack([separated.root, root]), unidentified & design.used, null)


def aliased(null: Array) -> Array:
    """The columns that depend on earlier ones, where the intercept counts as the earliest."""
    rows = np.linalg.qr(null)[0][:-1]
    basis = np.zeros((null.shape[1], null.shape[1]))
    found: list[int] = []
    for j in np.flatnonzero(np.linalg.norm(rows, axis=1) > INVOLVED)[::-1]:
        known = basis[: len(found)]
        new = rows[j] - known @ rows[j] @ known
        new -= known @ new @ known  # Gram-Schmidt needs a second pass to stay orthogonal.
        if (size := np.linalg.norm(new)) > INVOLVED:
            basis[len(found)] = new / size
            found.append(j)
    return np.array(found, np.intp)


def _root_and_null(G: Array, floor: float) -> tuple[Array, Array]:
    """U with U'GU = I, from the pivots above `floor`, and a basis of what those leave."""
    factor = pivoted_cholesky(G, floor)
    assert factor is not None  # It was given no clock.
    root = np.zeros((len(G), len(factor.kept)))
    root[factor.kept] = factor.back(np.eye(len(factor.kept)))
    return root, factor.null_basis()


def _judge_on_rows(
    design: Design, separated: Covariance, suspects: Array, weigh: Callable, unit: float
) -> tuple[Array, Array]:
    """Split the suspect combinations into more columns of the root, and true dependences."""
    if not suspects.size:
        return suspects, suspects

    def information_times(V: Array) -> Array:
        pieces = blocks(V.shape[1], design.X.shape[0])
        return np.hstack([design.rmatvec(weigh(design.matvec(V[:, at]))) for at in pieces])

    suspects = suspects - separated.times(information_times(suspects))
    sizes = np.append(1 + np.abs(design.center * design.scale), 1)
    suspects /= np.linalg.norm(suspects * sizes[:, None], axis=0)
    G = suspects.T @ information_times(suspects) / unit
    root, null = _root_and_null(G, max(DEPENDENT**2, 16 * len(G) * EPS * G.max()))
    return suspects @ root / unit**0.5, suspects @ null


def _involved(design: Design, null: Array) -> Array:
    """The coefficients, in X's units, that change along any of those dependences."""
    shares = np.abs(null) / np.abs(null).max(axis=0, initial=0)
    null = np.where(shares > INVOLVED, null, 0)
    involved = np.count_nonzero(null, axis=1) > 0
    terms = np.abs(design.center * design.scale) @ np.abs(null[:-1]) + np.abs(null[-1])
    involved[-1] = (np.abs(design.in_units(null)[-1]) > INVOLVED * terms).any()
    # A constant column stands in for the intercept, unless it is all zeros.
    involved[-1] |= (involved[:-1] & (design.scale == 0) & (design.center != 0)).any()
    return involved
