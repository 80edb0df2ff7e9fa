"""Carry a fit the rest of the way to its optimum, and invert the information there.

A gap of 1e-6 can leave a coefficient most of a standard error off when the rows are many. The
inverse is needed anyway, so a few steps of Fisher's scoring cost little.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.inference.covariance import Covariance, aliased
from fastsearch.inference.design import Design
from fastsearch.losses.base import Expansion, Loss
from fastsearch.runtime.arrays import Array

MOST_STEPS = 30
SETTLED = 1e-9  # A step of fewer standard errors than this is not taken.
SAME_INFORMATION = 1e-8  # Scores that move by less leave the inverse as it is.
NEAR_OPTIMUM = 1e-4  # The share of the loss by which a fit to these rows may miss its optimum.
ROUNDING = 1e-12  # The relative error of a score.


class Fitted(NamedTuple):
    """What inference needs of a model."""

    coef: Array  # With the intercept last.
    names: Array  # Without it.
    free: Array  # Whether each coefficient was fitted; a reference level's was not.
    intercept: bool
    tol: float


@dataclass
class Likelihood(ABC):
    """A loss on some rows, which is minus their log likelihood at a dispersion of 1."""

    loss: Loss
    rows: Samples

    @abstractmethod
    def invert(self, at: Expansion, fitted: Fitted) -> tuple[Design, Covariance]:
        """The inverse of the information at these scores."""

    def without_receding(self, at: Expansion, change: Array) -> Samples | None:
        """If Newton's `change` of the scores shows rows whose loss falls for ever: the others."""
        return None


class Optimum(NamedTuple):
    coef: Array
    at: Expansion  # Rows whose loss falls for ever have weight 0.
    design: Design
    inverse: Covariance
    rank: int  # Counting the directions in which the loss falls for ever.
    confounded: Array  # Whether each coefficient takes part in a dependence among the columns.


def settle(likelihood: Likelihood, fitted: Fitted) -> Optimum:
    rows = likelihood.rows
    coef = fitted.coef
    scores = rows.X.matvec(coef[:-1]) + coef[-1] + (rows.offset if rows.has_offset else 0)
    if not np.isfinite(scores).all():
        rows.X.check_finite()
    at = likelihood.loss.expand(rows, scores)
    if not np.isfinite(at.value):
        raise ValueError(NOT_ITS_DATA)
    if not likelihood.loss.count_unfitted(at):
        raise ValueError(f"No coefficient has a finite estimate: {likelihood.loss.no_optimum}.")
    design, inverse = likelihood.invert(at, fitted)
    confounded = np.zeros(len(coef), bool)
    if inverse.null.size:
        fitted, confounded = _without_aliased(likelihood, fitted, scores.mean())
        coef = fitted.coef
        design, inverse = likelihood.invert(at, fitted)
    rank = inverse.rank
    last = np.inf
    for _ in range(MOST_STEPS):
        gradient = design.rmatvec(at.slope)
        step = -inverse.times(gradient)
        change = design.matvec(step)
        decrement = -float(gradient @ step)
        noise = ROUNDING**2 * float(at.curvature @ (scores**2 + np.square(coef[-1])))
        if decrement / 2 > max(NEAR_OPTIMUM, 10 * fitted.tol) * abs(at.value) + noise:
            raise ValueError(NOT_ITS_DATA)
        if (fewer := likelihood.without_receding(at, change)) is not None:
            rows = fewer
            last = np.inf
        elif not SETTLED**2 * abs(at.value) / rows.weights.sum() < decrement < last / 2:
            break
        else:
            coef = coef + design.in_units(step)
            scores = scores + change
            last = decrement
        curvature = at.curvature
        at = likelihood.loss.expand(rows, scores)
        if not np.allclose(at.curvature, curvature, SAME_INFORMATION, 0):
            design, inverse = likelihood.invert(at, fitted)
    return Optimum(coef, at, design, inverse, rank, confounded)


def _without_aliased(likelihood: Likelihood, fitted: Fitted, score: float) -> tuple[Fitted, Array]:
    """As in R, a column that depends on earlier ones is left out, and they take over its effect.

    Every row gets one score here: rows that are fitted for certain have no curvature, and an
    infinite estimate would pass for a dependence.
    """
    at = likelihood.loss.expand(likelihood.rows, np.full(likelihood.rows.shape[0], score))
    design, inverse = likelihood.invert(at, fitted)
    dropped = aliased(inverse.null)
    scale = design.scale[dropped]
    effects = fitted.coef[dropped] / np.where(scale > 0, scale, np.inf)
    move = inverse.null @ np.linalg.lstsq(inverse.null[dropped], effects)[0]
    free = fitted.free.copy()
    free[dropped] = False
    coef = fitted.coef - design.in_units(move)
    return fitted._replace(coef=coef, free=free), inverse.unidentified


NOT_ITS_DATA = (
    "The model is not at the optimum of these data, so its standard errors would mean nothing. "
    "Pass summary the X, y, sample_weight, offset and strata that fit had, and check that "
    "certificate_.converged is true."
)
