"""Every estimator, set up for small problems, for the tests that cross them all."""

import numpy as np
from sklearn.base import is_classifier

import fastsearch
from tests.cases import classification, regression

OPTIONS = {
    "Lasso": {"alpha": 0.05},
    "ElasticNet": {"alpha": 0.05},
    "LassoCV": {"alphas": 6, "cv": 3},
    "ElasticNetCV": {"alphas": 6, "cv": 3},
    "LinearRegression": {},
    "Ridge": {},
    "LogisticRegression": {},
    "LogisticRegressionCV": {"Cs": [0.1, 1], "cv": 3},
    "LinearSVC": {},
    "SVC": {},
    "SVR": {},
    "SVCCV": {"Cs": [0.5, 2], "gammas": [0.1], "cv": 3},
    "SGDClassifier": {"random_state": 0, "loss": "log_loss"},
    "SGDRegressor": {"random_state": 0},
}
ALL = list(OPTIONS)
EXACT = [name for name in ALL if not name.startswith("SGD")]
SINGLE = [name for name in EXACT if not name.endswith("CV")]
CLASSIFIERS = [name for name in ALL if is_classifier(getattr(fastsearch, name)())]
LINEAR = [name for name in ALL if not name.startswith("SV")]


def make(name, **options):
    return getattr(fastsearch, name)(**OPTIONS[name] | options)


def tight(name, tol=1e-12, **options):
    return make(name, **({"tol": tol} if name in EXACT else {}) | options)


def data(name, m=60, n=4, seed=0):
    """X holds float32's numbers, so that every storage has the same ones."""
    X, y = (classification if name in CLASSIFIERS else regression)(m, n, seed)
    return X.astype(np.float32).astype(float), y


def scores(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)
