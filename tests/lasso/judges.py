"""Judges that share no code with the solver."""

import numpy as np


def objective(X, y, w, b, alpha, l1_ratio=1.0, weights=None, p=1.0):
    penalty = np.where(w == 0, 0, p) * (l1_ratio * np.abs(w) + (1 - l1_ratio) * w**2 / 2)
    return np.average((y - X @ w - b) ** 2, weights=weights) / 2 + alpha * penalty.sum()


def kkt_residual(X, y, w, b, alpha, l1_ratio=1.0, p=1.0, positive=False):
    p = np.broadcast_to(p, w.shape)
    X, w, p = X[:, np.isfinite(p)], w[np.isfinite(p)], p[np.isfinite(p)]
    g = X.T @ (y - X @ w - b) / len(y) - alpha * (1 - l1_ratio) * p * w
    l1, pull = alpha * l1_ratio * p, g if positive else np.abs(g)
    return np.where(w == 0, np.maximum(pull - l1, 0), np.abs(g - l1 * np.sign(w))).max()


def correlated(m, n, seed=0, density=1.0):
    r = np.random.default_rng(seed)
    X = r.normal(size=(m, n))
    X[:, 1:] += 0.7 * X[:, :-1]
    X = (X * (r.random((m, n)) < density)).astype(np.float32).astype(float)
    k = max(n // 10, 1)
    return X, X[:, :k] @ r.normal(size=k) + 0.5 * r.normal(size=m) + 3
