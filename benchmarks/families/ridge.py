"""Ridge regression and least squares on the flights data, whose columns are raw."""

import numpy as np

import fastsearch
from benchmarks.adapters import Linear, linear
from benchmarks.datasets import public
from benchmarks.workload import OURS, Contender, Problem, Workload, decades


def flights(alpha: float) -> Problem:
    X, y = public("flights")
    return Problem(X, y.astype(float), alpha=alpha)


def objective(p: Problem, answer: Linear) -> float:
    w, b = answer
    return np.square(p.y - p.X @ w - b).sum() + p.alpha * (w @ w)


def fit(library, p: Problem, **options: float) -> Linear:
    model = library.Ridge(p.alpha) if p.alpha else library.LinearRegression(**options)
    return linear(model.fit(p.X, p.y))


def sklearn(p: Problem, tol: float) -> Linear:
    """Least squares drops the singular values below `tol` times the largest."""
    from sklearn import linear_model

    return fit(linear_model, p, tol=tol)


WORKLOADS = [
    Workload(
        name,
        description,
        lambda seed, alpha=alpha: flights(alpha),
        ours=Contender(OURS, lambda p, _: fit(fastsearch, p)),
        peers=[Contender("scikit-learn", sklearn, [1e-6] if alpha else [*decades(6, 15), 0])],
        judge=objective,
    )
    for name, description, alpha in [
        ("ridge-flights", "flights, alpha = 1", 1.0),
        ("least-squares-flights", "flights, no penalty", 0.0),
    ]
]
