"""Real tables with one numeric column and several factors, as a frame or as one-hot CSR.

A problem holds both forms: X is the CSR matrix, and `table` has the numeric column and then each
factor's codes, from which a contender that wants a frame builds it in its own pandas.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import xlogy

import fastsearch
from benchmarks.adapters import MANY, Linear, linear
from benchmarks.datasets import public_table, signs, standardised
from benchmarks.families import lasso, logistic, ridge
from benchmarks.workload import OURS, Contender, Problem, Workload, decades

DELAY_FACTORS = ["date", "hour", "carrier", "flight", "tailnum", "origin", "dest"]
CLAIM_FACTORS = ["coverage", "ageph", "sex", "bm", "agec", "fuel", "use", "fleet", "postcode"]


def encoded(frame: Any, numeric: str, factors: list[str], y: Any, **settings: Any) -> Problem:
    values = standardised(frame[numeric].to_numpy(float))
    codes = np.column_stack([frame[name].factorize(sort=True)[0] for name in factors])
    levels = codes.max(axis=0) + 1
    m, k = codes.shape
    indices = np.column_stack([np.zeros(m, int), 1 + codes + np.cumsum(levels) - levels])
    data = np.column_stack([values, np.ones((m, k))])
    X = sparse.csr_matrix((data.ravel(), indices.ravel(), (k + 1) * np.arange(m + 1)))
    return Problem(
        X,
        np.array(y, dtype=float),
        table=np.column_stack([values, codes]),
        numeric=numeric,
        levels=dict(zip(factors, levels.tolist(), strict=True)),
        **settings,
    )


def as_frame(p: Problem) -> Problem:
    import pandas as pd

    factors = {
        name: pd.Categorical.from_codes(p.table[:, j].astype(int), range(count))
        for j, (name, count) in enumerate(p.levels.items(), start=1)
    }
    return p.replace(X=pd.DataFrame({p.numeric: p.table[:, 0], **factors}))


def delays(factors: list[str] = DELAY_FACTORS, **settings: Any) -> Problem:
    frame = public_table("departures").dropna(subset="arr_delay")
    frame["date"] = 100 * frame["month"] + frame["day"]
    return encoded(frame, "distance", factors, frame["arr_delay"], **settings)


def delays_lasso(seed: int) -> Problem:
    p = delays()
    return p.replace(alpha=lasso.alpha_max(p.X, p.y) / 1000)


def delays_logistic(seed: int) -> Problem:
    p = delays(C=1.0, l1_ratio=0.0)
    return p.replace(y=signs(p.y > 15))


def delays_by_destination(seed: int) -> Problem:
    return delays(["carrier", "tailnum", "dest"])


def claims(alpha: float, l1_ratio: float) -> Problem:
    frame = public_table("claims")
    settings = {"alpha": alpha, "l1_ratio": l1_ratio, "offset": np.log(frame["expo"].to_numpy())}
    return encoded(frame, "power", CLAIM_FACTORS, frame["nclaims"], **settings)


def poisson_objective(p: Problem, answer: Linear) -> float:
    w, b = answer
    z = p.X @ w + b + p.offset
    penalty = p.l1_ratio * np.abs(w).sum() + (1 - p.l1_ratio) * (w @ w) / 2
    return np.mean(xlogy(p.y, p.y) - p.y * z - p.y + np.exp(z)) + p.alpha * penalty


def our_poisson(p: Problem, tol: float) -> Linear:
    model = fastsearch.GLM(family="poisson", alpha=p.alpha, l1_ratio=p.l1_ratio, tol=tol)
    return linear(model.fit(p.X, p.y, offset=p.offset))


def glum_poisson(p: Problem, tol: float) -> Linear:
    from glum import GeneralizedLinearRegressor

    model = GeneralizedLinearRegressor(
        family="poisson", alpha=p.alpha, l1_ratio=p.l1_ratio, gradient_tol=tol
    )
    return linear(model.fit(p.X, p.y, offset=p.offset))


def sklearn_poisson(p: Problem, tol: float) -> Linear:
    """It has no offset, so it fits the rate, weighted by the exposure."""
    from sklearn.linear_model import PoissonRegressor

    exposure = np.exp(p.offset)
    model = PoissonRegressor(alpha=p.alpha / exposure.mean(), solver="newton-cholesky", tol=tol)
    return linear(model.fit(p.X, p.y / exposure, sample_weight=exposure))


def our_ridge(p: Problem, tol: float) -> Linear:
    return linear(fastsearch.Ridge(p.alpha, tol=tol).fit(p.X, p.y))


def sklearn_ridge(p: Problem, tol: float) -> Linear:
    from sklearn.linear_model import Ridge

    return linear(Ridge(p.alpha, tol=tol, max_iter=MANY).fit(p.X, p.y))


def our_clustered(p: Problem, _: None) -> tuple[float, float]:
    X = p.X.drop(columns="dest")
    summary = fastsearch.LinearRegression().fit(X, p.y).summary(X, p.y, clusters=p.X["dest"])
    return summary.coef[1], summary.std_error[1]


def pyfixest_clustered(p: Problem, _: None) -> tuple[float, float]:
    """It absorbs the factors, and so gives neither their coefficients nor their errors."""
    from pyfixest import feols

    formula = "y ~ distance | carrier + tailnum"
    fit = feols(formula, p.X.assign(y=p.y), vcov={"CRV1": "dest"}, fixef_rm="none")
    return fit.coef().iloc[0], fit.se().iloc[0]


def from_both(name: str, description: str, solve: Callable, **race: Any) -> list[Workload]:
    """A field workload from CSR, and its twin in which we get the frame."""
    ours = Contender(OURS, solve, TOLERANCES)
    return [
        Workload(name, f"delays as CSR, {description}", ours=ours, race="field", **race),
        Workload(
            f"{name}-frame",
            f"delays as a frame, {description}",
            ours=replace(ours, prepare=as_frame),
            **race,
        ),
    ]


TOLERANCES = decades(1, 9)
GLUM = Contender("glum", glum_poisson, decades(2, 9), as_frame)
poisson = partial(
    Workload,
    ours=Contender(OURS, our_poisson, TOLERANCES, as_frame),
    judge=poisson_objective,
    race="field",
)

WORKLOADS = [
    *from_both(
        "onehot-lasso",
        "alpha / 1000",
        lasso.ours,
        problem=delays_lasso,
        peers=[lasso.ADELIE, lasso.SKLEARN],
        judge=lasso.objective,
    ),
    *from_both(
        "onehot-ridge",
        "alpha = 1",
        our_ridge,
        problem=lambda seed: delays(alpha=1.0),
        peers=[Contender("scikit-learn", sklearn_ridge, decades(3, 9))],
        judge=ridge.objective,
    ),
    *from_both(
        "onehot-logistic",
        "over 15 minutes, C = 1",
        logistic.ours,
        problem=delays_logistic,
        peers=[
            replace(logistic.sklearn("newton-cg"), tolerances=decades(4, 10)),
            logistic.LIBLINEAR,
        ],
        judge=logistic.objective,
    ),
    poisson(
        "poisson-claims",
        "claims as a frame, L2, alpha 1e-4",
        lambda seed: claims(1e-4, 0.0),
        peers=[
            Contender("scikit-learn", sklearn_poisson, decades(2, 9), variant="newton-cholesky"),
            GLUM,
        ],
    ),
    poisson(
        "poisson-claims-l1",
        "claims as a frame, L1, alpha 2e-5",
        lambda seed: claims(2e-5, 1.0),
        peers=[GLUM],
    ),
    Workload(
        "clustered-delays",
        "delays on distance, carrier and tailnum, errors clustered by dest; "
        "ours has all 4,000 errors, the peer one",
        delays_by_destination,
        ours=Contender(OURS, our_clustered, prepare=as_frame),
        peers=[Contender("pyfixest", pyfixest_clustered, prepare=as_frame)],
    ),
]
