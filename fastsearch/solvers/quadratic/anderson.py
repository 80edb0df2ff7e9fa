"""Sweeps of block coordinate descent, with Anderson extrapolation between them."""

from abc import ABC, abstractmethod

import numpy as np

from fastsearch.kernels.reference.sweeps import MEMORY, extrapolated
from fastsearch.penalties.base import Penalty
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import Context

MAX_CYCLES = 200


class Descent(ABC):
    """One minimisation. Sweeps update z, and a `cache` that is affine in z, in place."""

    def __init__(self, z: Array, cache: Array, corr: Array, penalty: Penalty, tol: float) -> None:
        self.z = z
        self.cache = cache
        self.start = z.copy()
        self.corr = corr  # At the start.
        self.penalty = penalty
        self.tol = tol

    @abstractmethod
    def sweep(self, chosen: Array | None) -> float:
        """Visit those blocks of coordinates, or all, and return the largest violation met."""

    @abstractmethod
    def busiest(self, step: Array) -> Array:
        """The blocks that deserve more sweeps, after one over all has made that step."""

    def smooth_change(self, z: Array, cache: Array) -> float:
        """The quadratic's change from the start, for rows (A d, <center, d>) of a move d."""
        squares = np.square(cache, dtype=float)
        return (squares[:, :-1].sum() - squares[:, -1].sum()) / 2 - self.corr @ (z - self.start)

    def objective(self, z: Array, cache: Array) -> float:
        return self.penalty.value(z) + self.smooth_change(z, cache)

    def run(self, context: Context, sweeps: float | None = None) -> bool:
        """Returns whether z came within the tolerance."""
        for _ in range(MAX_CYCLES if sweeps is None else int(sweeps) // (MEMORY + 1)):
            before = self.z.copy()
            if context.expired:
                break
            if self.sweep(None) <= self.tol:
                return True
            self.accelerate(self.busiest(self.z - before))
        return False

    def accelerate(self, chosen: Array) -> None:
        """Sweep those blocks several times, then extrapolate if that lowers the objective."""
        Z = np.empty((MEMORY + 1, len(self.z)))
        caches = np.empty((MEMORY, self.cache.size))
        Z[0] = self.z
        for k in range(MEMORY):
            if self.sweep(chosen) <= self.tol:
                return
            Z[k + 1] = self.z
            caches[k] = self.cache.ravel()
        z, cache = extrapolated(Z, caches)
        self.offer(z, cache.reshape(self.cache.shape))

    def offer(self, z: Array, cache: Array) -> bool:
        """Move there if that is feasible and better."""
        feasible = np.array_equal(self.penalty.project(z), z)
        better = feasible and self.objective(z, cache) < self.objective(self.z, self.cache)
        if better:
            self.z[:] = z
            self.cache[:] = cache
        return better
