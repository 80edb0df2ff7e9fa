"""Constrained problems of the kinds that people bring, for either library's `minimize`."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint

from fastsearch.runtime.arrays import Array

SPRING_WEIGHT = 0.012665233
SPRING_BOUNDS = Bounds([0.05, 0.25, 2], [2, 1.3, 15])


def spring(x0: Array) -> dict[str, Any]:
    """The lightest coil spring (Arora): wire diameter, coil diameter and number of coils."""

    def limits(x: Array) -> list[float]:
        d, D, N = x
        shear = (4 * D**2 - d * D) / (12566 * (D * d**3 - d**4)) + 1 / (5108 * d**2)
        deflection = D**3 * N / (71785 * d**4)
        return [deflection - 1, 1 - shear, 140.45 * d / (D**2 * N) - 1, 1 - (D + d) / 1.5]

    return {
        "fun": lambda x: (x[2] + 2) * x[1] * x[0] ** 2,
        "x0": x0,
        "bounds": SPRING_BOUNDS,
        "constraints": {"type": "ineq", "fun": limits},
    }


def covariance(assets: int, seed: int = 0) -> Array:
    """A sample covariance of returns that share a market and ten other factors."""
    rng = np.random.default_rng(seed)
    days = 2 * assets
    loadings = np.vstack([rng.normal(1, 0.3, assets), rng.normal(0, 0.3, (10, assets))])
    own = rng.normal(size=(days, assets)) * rng.uniform(0.5, 2, assets)
    return np.cov(0.15 * (rng.normal(size=(days, 11)) @ loadings + own), rowvar=False)


def minimum_variance(C: Array) -> dict[str, Any]:
    """Long only, with the objective's gradient given and the budget as a plain dict."""
    return {
        "fun": lambda w: w @ C @ w,
        "jac": lambda w: 2 * C @ w,
        "x0": np.full(len(C), 1 / len(C)),
        "bounds": [(0, 1)] * len(C),
        "constraints": {"type": "eq", "fun": lambda w: w.sum() - 1},
    }


def monotone_fit(y: Array, weights: Any = 1.0) -> dict[str, Any]:
    """Isotonic regression, whose constraint is bidiagonal."""
    n = len(y)
    rises = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(n - 1, n))
    return {
        "fun": lambda x: (weights * (x - y)) @ (x - y),
        "jac": lambda x: 2 * weights * (x - y),
        "x0": np.zeros(n),
        "constraints": LinearConstraint(rises, 0),
    }
