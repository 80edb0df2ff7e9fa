"""Small problems for each family, and their KKT conditions worked out from the definitions."""

import numpy as np
from scipy.special import expit, softmax

FAMILIES = ["gaussian", "binomial", "poisson", "gamma", "tweedie", "negative_binomial"]


def made(family, m=120, n=12, seed=0):
    r = np.random.default_rng(seed)
    X = r.normal(size=(m, n)) * (r.random((m, n)) < 0.6)
    X = (X + np.roll(X, 1, axis=1) / 2).astype(np.float32).astype(float)
    z = X[:, :3] @ [0.6, -0.4, 0.3]
    draws = {
        "gaussian": lambda: z + r.normal(size=m),
        "binomial": lambda: (r.random(m) < expit(2 * z)) * 1.0,
        "gamma": lambda: r.gamma(3, np.exp(z) / 3),
        "multinomial": lambda: (2 * X[:, :3] + r.gumbel(size=(m, 3))).argmax(axis=1),
        "cox": lambda: np.c_[r.exponential(np.exp(-z)), r.random(m) < 0.7],
    }
    return X, draws.get(family, lambda: r.poisson(np.exp(z)) * 1.0)()


def slope(family, z, y, s):
    """Of the loss in the scores, under weights s that sum to 1. Cox's times must have no ties."""
    if family == "multinomial":
        return s[:, None] * (softmax(z, axis=1) - np.eye(z.shape[1])[y])
    if family == "cox":
        risk = s * np.exp(z) * (y[:, 0] >= y[:, :1])
        return (s * y[:, 1]) @ (risk / np.maximum(risk.sum(axis=1, keepdims=True), 1e-300)) - s * y[
            :, 1
        ]
    if family in ("gaussian", "binomial"):
        return s * ((z if family == "gaussian" else expit(z)) - y)
    mean = np.exp(z)
    spread = {"poisson": 1, "gamma": mean, "tweedie": mean**0.5, "negative_binomial": 1 + mean}
    return s * (mean - y) / spread[family]


def kkt_residual(family, X, y, w, b, alpha, l1_ratio=1.0, s=None, offset=0, **penalty):
    """How far one proximal gradient step would move the model."""
    s = np.ones(len(X)) if s is None else s
    s, n = s / s.sum(), X.shape[1]
    u = slope(family, X @ w + b + offset, y, s)
    spread = np.sqrt(s @ (X - s @ X) ** 2) if penalty.get("standardize") else np.ones(n)
    p, groups = penalty.get("penalty_weights", np.ones(n)), penalty.get("feature_groups")
    v, g = w.T * spread, (X.T @ u).T / spread
    x = v - g - alpha * (1 - l1_ratio) * np.where(np.isinf(p), 0, p) * v
    threshold, size = (
        np.where(np.isinf(p), np.inf, alpha * l1_ratio * np.where(np.isinf(p), 0, p)),
        abs(x),
    )
    if groups is not None:
        same = groups == groups[:, None]
        threshold = threshold * np.sqrt(same.sum(axis=0))
        size = np.sqrt((np.atleast_2d(x) ** 2).sum(axis=0) @ same)
    moved = x * np.maximum(size - threshold, 0) / np.maximum(size, 1e-300)
    bounds = [
        penalty.get(k, v) * spread for k, v in (("lower_bounds", -np.inf), ("upper_bounds", np.inf))
    ]
    imbalance = abs(u.sum(axis=0)).max() * penalty.get("fit_intercept", True)
    return max(abs(moved.clip(*bounds) - v).max(), imbalance)
