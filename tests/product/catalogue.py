"""Every estimator, set up for small problems, for the tests that cross them all."""

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector, is_regressor

import fastsearch
from tests.cases import classification, regression

OPTIONS = {
    "Lasso": {"alpha": 0.05},
    "ElasticNet": {"alpha": 0.05},
    "LassoCV": {"alphas": 6, "cv": 3},
    "ElasticNetCV": {"alphas": 6, "cv": 3},
    "MultiTaskLasso": {"alpha": 0.05},
    "MultiTaskElasticNet": {"alpha": 0.05},
    "MultiTaskLassoCV": {"alphas": 4, "cv": 3},
    "MultiTaskElasticNetCV": {"alphas": 4, "cv": 3},
    "GLM": {"alpha": 0.05, "l1_ratio": 0.5},
    "GLMCV": {"family": "poisson", "alphas": 4, "cv": 3},
    "PoissonRegressor": {"alpha": 0.05},
    "GammaRegressor": {"alpha": 0.05},
    "TweedieRegressor": {"alpha": 0.05, "power": 1.5},
    "CoxRegression": {"alpha": 0.05, "l1_ratio": 0.5, "ties": "breslow"},
    "CoxRegressionCV": {"alphas": 4, "cv": 3, "ties": "breslow"},
    "LinearRegression": {},
    "Ridge": {},
    "RidgeCV": {},
    "RidgeClassifier": {},
    "RidgeClassifierCV": {},
    "HuberRegressor": {},
    "QuantileRegressor": {"alpha": 0.01, "quantile": 0.4713},  # A median often has ties.
    "LogisticRegression": {},
    "LogisticRegressionCV": {"Cs": [0.1, 1], "cv": 3},
    "LinearSVC": {},
    "LinearSVR": {"epsilon": 0.05},
    "SVC": {},
    "SVR": {},
    "NuSVC": {},
    "NuSVR": {},
    "OneClassSVM": {},
    "SVRCV": {"Cs": [0.5, 2], "gammas": [0.1], "cv": 3},
    "SVCCV": {"Cs": [0.5, 2], "gammas": [0.1], "cv": 3},
    "SGDClassifier": {"random_state": 0, "loss": "log_loss"},
    "SGDRegressor": {"random_state": 0},
    "SGDOneClassSVM": {"random_state": 0, "tol": 1e-5},
    "Perceptron": {"penalty": "l2"},
}
ALL = list(OPTIONS)
DEFAULTS = {name: getattr(fastsearch, name)() for name in ALL}
CLASSIFIERS = [name for name in ALL if is_classifier(DEFAULTS[name])]
REGRESSORS = [name for name in ALL if is_regressor(DEFAULTS[name])]
DETECTORS = [name for name in ALL if is_outlier_detector(DEFAULTS[name])]  # These take no y.
POSITIVE = ["GLMCV", "PoissonRegressor", "GammaRegressor", "TweedieRegressor"]  # With a log link.
SURVIVAL = [name for name in ALL if name.startswith("Cox")]
MULTI_TASK = [name for name in ALL if name.startswith("MultiTask")]
KERNEL = [name for name in ALL if hasattr(DEFAULTS[name], "kernel")]
EXACT = [name for name in ALL if not hasattr(DEFAULTS[name], "partial_fit")]
SINGLE = [name for name in EXACT if not name.endswith("CV")]
# By their definitions, these two depend on the columns' origins and units.
UNSCALED = ["Perceptron", "SGDOneClassSVM"]
LINEAR = [name for name in ALL if name not in KERNEL + UNSCALED]


def make(name, **options):
    return getattr(fastsearch, name)(**OPTIONS[name] | options)


def tight(name, tol=1e-12, **options):
    return make(name, **({"tol": tol} if name in EXACT else {}) | options)


def data(name, m=60, n=4, seed=0):
    """X holds float32's numbers, so that every storage has the same ones."""
    X, y = (classification if name in CLASSIFIERS else regression)(m, n, seed)
    if name == "SGDOneClassSVM":  # Around the origin its optimum is w = 0.
        X += 1
    return X.astype(np.float32).astype(float), target(name, y)


def target(name, y):
    """A real y, in the form that the estimator takes."""
    if name in POSITIVE:
        return np.exp(y / (2 * y.std() or 1))
    if name in SURVIVAL:
        noise = np.random.default_rng(0).normal(size=len(y))
        return np.column_stack([np.exp(noise / 3 - y / (y.std() or 1)), np.arange(len(y)) % 4 != 2])
    return np.column_stack([y, 1 - y / 2]) if name in MULTI_TASK else y


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)
