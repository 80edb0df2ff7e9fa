"""A smooth loss on a working set's coordinates, of which the intercepts come first."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from fastsearch.data.blocks import ColumnBlock, column_block, most_gathered
from fastsearch.data.samples import Samples
from fastsearch.losses.base import Expansion
from fastsearch.penalties.base import Penalty
from fastsearch.problems.smooth.datafit import SmoothFit
from fastsearch.problems.smooth.hessian import (
    FLOAT32_JITTER,
    hessian,
    hessian_of_entries,
    hessian_product,
)
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.newton.directions import first_share
from fastsearch.solvers.newton.growing import GrowingHessian
from fastsearch.solvers.quadratic import Quadratic
from fastsearch.solvers.quadratic.sweeps import SweptQuadratic

MOST_SHARE = 1.0  # Even then, most rows of little curvature are left out.


class Linearisation(NamedTuple):
    value: float
    corr: Array
    rows: Any  # Whatever the Hessian there needs.


class RestrictedLoss(ABC):
    block: ColumnBlock | None = None

    @abstractmethod
    def extend(self, coordinates: Array) -> bool:
        """Take a longer list of coordinates, if there is room for it."""

    @abstractmethod
    def at(self, z: Array) -> Linearisation: ...

    @abstractmethod
    def gram(self, at: Linearisation, chosen: Array, damping: float, rough: bool) -> Array:
        """The Hessian on those places, with the intercepts first. `damping` adds that share of the
        mean curvature to every row's. If `rough`, a few digits are enough."""

    def extended_gram(self, chosen: Array) -> Array | None:
        """The last `gram` on a longer list of places, if that is much quicker than a new one."""
        return None

    @abstractmethod
    def product(self, at: Linearisation, d: Array) -> Array:
        """The Hessian times d."""

    def swept(self, at: Linearisation, damping: float) -> Quadratic:
        raise NotImplementedError


class GatheredLoss(RestrictedLoss):
    """For one score a row, on a `ColumnBlock`."""

    block: ColumnBlock

    def __init__(self, fit: SmoothFit, samples: Samples, precise: bool) -> None:
        self._samples = samples
        self._loss = fit.objective.loss
        center = fit.objective.center
        center = np.zeros(samples.shape[1]) if center is None else center
        dtype = np.float64 if precise else np.float32
        self.block = column_block(samples.X, center, fit.scale[:-1], dtype)
        self._first = len(fit.intercepts)
        self._constant = float(fit.scale[-1])
        self._weight = samples.weights.sum()

    def extend(self, coordinates: Array) -> bool:
        fits = len(coordinates) - self._first <= most_gathered(self.block.X, self.block.dtype)
        if fits and len(new := coordinates[self._first + len(self.block) :]):
            self.block.extend(new)
        return fits

    def at(self, z: Array) -> Linearisation:
        scores = self._scores(z)
        if self._samples.offset is not None:
            scores += self._samples.offset
        rows = self._loss.expand(self._samples, scores)
        return Linearisation(rows.value, self._correlations(-rows.slope), rows)

    def gram(self, at: Linearisation, chosen: Array, damping: float, rough: bool) -> Array:
        mean = self._mean_curvature(at.rows)
        self._hessian = GrowingHessian(
            self.block, self._loss, at.rows, self._constant, mean, damping
        )
        return self._hessian.extend(chosen[self._first :] - self._first)

    def extended_gram(self, chosen: Array) -> Array | None:
        return self._hessian.extend(chosen[self._first :] - self._first)

    def product(self, at: Linearisation, d: Array) -> Array:
        return self._correlations(self._loss.hessian_product(at.rows, self._scores(d)))

    def swept(self, at: Linearisation, damping: float) -> Quadratic:
        weights = self._damped(at.rows, damping)
        centred = bool(self._first) or self._loss.ignores_constants
        columns = SweptQuadratic(self.block, weights, centred, updates_corr=False)
        return _WithIntercept(columns, self._constant, weights.sum()) if self._first else columns

    def _scores(self, z: Array) -> Array:
        scores = self.block.matvec(z[self._first :])
        if self._first:
            scores += self._constant * z[0]
        return scores

    def _correlations(self, u: Array) -> Array:
        own = self.block.rmatvec(u)
        return np.concatenate([[self._constant * u.sum()], own]) if self._first else own

    def _mean_curvature(self, rows: Expansion) -> float:
        return rows.curvature.sum() / self._weight or 1.0

    def _damped(self, rows: Expansion, damping: float) -> Array:
        return rows.curvature + damping * self._mean_curvature(rows) * rows.weights


class _WithIntercept:
    """Centring the columns under the curvature has made the intercept's step independent."""

    def __init__(self, columns: SweptQuadratic, constant: float, weight: float) -> None:
        self._columns = columns
        self._shift = columns.means / constant  # The intercept that each column stands for.
        self._curvature = weight * constant**2

    def product(self, d: Array) -> Array:
        level = self._curvature * (d[0] + self._shift @ d[1:])
        return np.append(level, self._columns.product(d[1:]) + level * self._shift)

    def minimize(self, z: Array, corr: Array, penalty: Penalty, tol: float) -> bool:
        before = z[1:].copy()
        corr[1:] -= corr[0] * self._shift
        solved = self._columns.minimize(z[1:], corr[1:], penalty.take(np.arange(1, len(z))), tol)
        z[0] += corr[0] / self._curvature - self._shift @ (z[1:] - before)
        corr[0] = 0
        return solved


class PassLoss(RestrictedLoss):
    """By passes over the rows wherever they are, or over a copy of the columns if that is small."""

    def __init__(self, fit: SmoothFit) -> None:
        self._fit = fit
        self._share = 0.0

    def extend(self, coordinates: Array) -> bool:
        fit, K, n = self._fit, self._fit.width, len(self._fit.objective.norms) - 1
        rows, places = np.unique(np.append(coordinates // K, n), return_inverse=True)
        objective, k = fit.objective, len(rows) - 1
        if 0 < 2 * k <= n and not objective.samples.total(_too_large_to_copy, k):
            self._objective = objective.restricted(rows[:-1])
            self._entries = places[:-1] * K + coordinates % K
        else:
            self._objective = objective
            self._entries = coordinates
        self._scale = fit.scale[coordinates]
        return True

    def at(self, z: Array) -> Linearisation:
        whole = self._objective is self._fit.objective
        point = (self._fit.at if whole else self._objective.at)(self._theta(z))
        return Linearisation(
            point.loss, point.gradient.ravel()[self._entries] * -self._scale, point
        )

    def gram(self, at: Linearisation, chosen: Array, damping: float, rough: bool) -> Array:
        objective, entries = self._objective, self._entries[chosen]
        order = entries.argsort()
        # Each sample is twice the last, so that the steps end as Newton's do.
        least = first_share(objective.samples.shape[0], len(chosen) // self._fit.width)
        self._share = max(min(2 * self._share, MOST_SHARE), least)
        share, dtype = (self._share, np.float32) if rough else (np.inf, np.float64)
        if objective.loss.outputs:
            mask = np.zeros(objective.zeros().shape, bool)
            mask.ravel()[entries] = True
            H = hessian_of_entries(objective, at.rows, mask, share, dtype)
        else:
            H = hessian(objective, at.rows, entries[order], share, dtype)
        H.flat[:: len(H) + 1] *= 1 + rough * FLOAT32_JITTER
        H.flat[:: len(H) + 1] += damping * H.diagonal().mean() + 1e-290
        places = order.argsort()
        return H[places].take(places, axis=1)

    def product(self, at: Linearisation, d: Array) -> Array:
        Hd = hessian_product(self._objective, at.rows, self._theta(d))
        return Hd.ravel()[self._entries] * self._scale

    def _theta(self, z: Array) -> Array:
        theta = self._objective.zeros()
        theta.ravel()[self._entries] = z * self._scale
        return theta


def _too_large_to_copy(part: Samples, k: int) -> bool:
    return k > most_gathered(part.X, np.float64)
