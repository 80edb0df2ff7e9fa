import numpy as np
import pytest


@pytest.fixture(scope="session")
def clf():
    """Overlapping classes, split by a noisy plane."""

    def make(m, n, classes=2, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(m, n))
        score = X[:, 0] - X[:, 1] + 0.7 * rng.normal(size=m)
        return X, np.digitize(score, np.linspace(-2, 2, classes + 1)[1:-1])

    return make


@pytest.fixture(scope="session")
def reg():
    def make(m, n, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(m, n))
        return X, X[:, :3] @ [2, -1, 0.5] + 0.1 * rng.normal(size=m)

    return make
