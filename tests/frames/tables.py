"""A small table with factors, and its one-hot columns as pandas makes them."""

import numpy as np
import pandas as pd


def table(m=90, seed=0):
    """X and a real y. The text column has a missing value, and the categories are not sorted."""
    r = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": pd.Categorical(r.choice(["S", "M", "L"], m), ["S", "M", "L"]),
            "x": r.normal(size=m),
            "city": r.choice(np.array(["Oslo", "Bern", "Rome", None], object), m),
            "z": r.integers(0, 4, m),
        }
    )
    effects = [0, 1, 3, 2, -1, 0, 2, 1, 0.5]
    return X, dummies(X) @ effects + 0.5 * r.normal(size=m)


def dummies(X):
    blocks = [
        X[[c]] if X[c].dtype.kind in "if" else pd.get_dummies(X[c], dummy_na=X[c].isna().any())
        for c in X
    ]
    return np.hstack(blocks).astype(float)
