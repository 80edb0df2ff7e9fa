"""Minus Cox's log partial likelihood. It ties the rows together, so they must be in memory."""

from dataclasses import dataclass
from functools import cached_property
from math import lgamma, log
from typing import Any

import numpy as np

from fastsearch.data.samples import Parts, Samples
from fastsearch.losses.base import Expansion, Loss
from fastsearch.runtime.arrays import Array

LARGEST_EXPONENT = 600  # Sums of many such exponentials stay finite,
LARGEST_HAZARD = 1e280  # and so do the Hessian's products with hazards up to this.


@dataclass(frozen=True)
class RiskSets:
    """The rows by stratum, then by falling time with events last, as the kernels take them."""

    order: Array
    ties: Array
    events: Array  # 1 or 0, for each row.
    strata: Array  # A number from 0, for each row.

    @classmethod
    def of(cls, y: Array, strata: Array | None) -> "RiskSets":
        time, events = _checked(y)
        strata = np.zeros(len(y), np.int64) if strata is None else strata
        order = np.lexsort((events, -time, strata))
        opens = np.diff(strata[order], prepend=-1) != 0
        starts = np.flatnonzero(opens | (np.diff(time[order], prepend=np.inf) != 0))
        stops = np.append(starts[1:], len(y))
        first_events = stops - np.add.reduceat(events[order], starts).astype(np.int64)
        ties = np.column_stack([starts, first_events, stops, opens[starts]])
        return cls(order, ties, events, strata)

    @cached_property
    def count(self) -> int:
        """Of strata."""
        return int(self.strata.max()) + 1

    def extremes(self, kernels: Any, z: Array, weights: Array) -> Array:
        """Each stratum's least and greatest z among rows of positive weight, or else 0."""
        return kernels.cox.extremes(np.ascontiguousarray(z), weights, self.strata, self.count)

    def concordance(self, kernels: Any, z: Array, weights: Array) -> float:
        """Harrell's share of comparable pairs in which the earlier event has the higher score."""
        rank = np.unique(z, return_inverse=True)[1].astype(np.int64)
        agreeing, pairs = kernels.cox.concordance(self.order, self.ties, rank, weights)
        if not pairs:
            raise ValueError("The concordance needs an event that another row outlasts.")
        return agreeing / pairs


class Cox(Loss):
    """Tied events count as in R's coxph: Efron's method spreads their mean weight over them.

    The weights are those of the rows times `unit`, which shifts the loss by a constant.
    """

    is_separable = False
    ignores_constants = True
    no_optimum = "the partial likelihood is monotone"

    def __init__(self, sets: RiskSets, efron: bool, unit: float) -> None:
        self.sets = sets
        self.efron = efron
        self.unit = unit

    def derivatives(self, rows: Samples, z: Array, slope: Array, curvature: Array) -> float:
        """The curvature is each row's expected weight of events."""
        s, sets = rows.weights, self.sets
        exponents = self._exponents(rows, z)
        jumps = np.empty(len(sets.ties))
        terms = sets.order, sets.ties, self.efron, s * np.exp(exponents), s
        total = rows.context.kernels.cox.hazards(*terms, curvature, jumps)
        observed = s * sets.events
        np.subtract(curvature, observed, out=slope)
        value = total + float(np.einsum("i,i", observed, np.log(self.unit) - exponents))
        return value if np.isfinite(value) and jumps.max() < LARGEST_HAZARD else np.inf

    def hessian_product(self, at: Expansion, dz: Array) -> Array:
        """dz may have many columns."""
        s, sets = at.weights, self.sets
        terms = sets.order, sets.ties, self.efron, s * np.exp(self._exponents(at, at.scores)), s
        dz = np.ascontiguousarray(dz)
        at.context.kernels.cox.hessian_product(*terms, at.curvature, dz.reshape(len(dz), -1))
        return dz

    def log_hazards(self, rows: Samples, z: Array) -> Array:
        """For each tie, the log of its stratum's cumulative hazard by then, at a score of 0."""
        s, sets = rows.weights, self.sets
        centers = self._centers(rows, z)
        jumps = np.empty(len(sets.ties))
        terms = sets.order, sets.ties, self.efron, s * np.exp(self._exponents(rows, z)), s
        rows.context.kernels.cox.hazards(*terms, np.empty(len(s)), jumps)
        by_stratum = np.split(jumps, np.flatnonzero(sets.ties[:, 3])[1:])
        with np.errstate(divide="ignore"):
            logs = [np.log(own[::-1].cumsum()[::-1]) for own in by_stratum]
        return np.concatenate([own - center for own, center in zip(logs, centers, strict=True)])

    def least_value(self, samples: Parts) -> float:
        """Each tie's events would then be alone in their risk set."""
        assert isinstance(samples, Samples)
        s = (samples.weights * self.sets.events)[self.sets.order]
        total, count = np.add.reduceat([s, s > 0], self.sets.ties[:, 0], axis=1)
        total, count = total[count > 0], count[count > 0]
        spread = np.array([lgamma(d + 1) / d - log(d) for d in count]) if self.efron else 0
        return float(total @ (np.log(self.unit * total) + spread))

    def count_receding(self, at: Expansion, dz: Array) -> int:
        """The step multiplies each probability by 1 + dz - a mean of dz, to first order."""
        low, high = self.sets.extremes(at.context.kernels, dz, at.curvature)
        return int(np.count_nonzero(high - low >= 0.5))

    def _centers(self, rows: Samples, z: Array) -> Array:
        low, high = self.sets.extremes(rows.context.kernels, z, rows.weights)
        return np.maximum((low + high) / 2, high - LARGEST_EXPONENT)

    def _exponents(self, rows: Samples, z: Array) -> Array:
        """The scores about the middle of their stratum's, so that no exponential overflows."""
        centers = self._centers(rows, z)
        own = centers if len(centers) == 1 else centers[self.sets.strata]
        return np.minimum(z - own, LARGEST_EXPONENT)


def _checked(y: Array) -> tuple[Array, Array]:
    if y.ndim != 2 or y.shape[1] != 2:
        raise ValueError(f"y must have two columns, time and event; its shape is {y.shape}.")
    time, events = y[:, 0], np.ascontiguousarray(y[:, 1])
    for row in np.flatnonzero((events != 0) & (events != 1)):
        raise ValueError(
            f"The second column of y must be 1 for an event and 0 for a censored time; it is "
            f"{events[row]:g} at row {row}. The first column is the time."
        )
    for row in np.flatnonzero(time < 0):
        raise ValueError(f"The time is negative at row {row}: {time[row]:g}.")
    return time, events
