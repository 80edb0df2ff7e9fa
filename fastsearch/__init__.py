"""Compiled solvers that certify their answers.

The names in `__all__` and the `plot` module are the public API; the subpackages are internal.
Each name is imported on first use, so that `import fastsearch` loads neither scikit-learn nor
Numba.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Certificate": "problems.certificate",
    "ConstrainedProblem": "optimize",
    "ElasticNet": "estimators.lasso",
    "ElasticNetCV": "estimators.lasso_cv",
    "InverseTime": "problems.schedule",
    "Lasso": "estimators.lasso",
    "LassoCV": "estimators.lasso_cv",
    "LinearRegression": "estimators.ridge",
    "LinearSVC": "estimators.linear_svc",
    "LogisticRegression": "estimators.logistic",
    "LogisticRegressionCV": "estimators.logistic_cv",
    "Loss": "problems.user_loss",
    "Ridge": "estimators.ridge",
    "SGDClassifier": "estimators.sgd",
    "SGDRegressor": "estimators.sgd",
    "SVC": "estimators.svm",
    "SVCCV": "estimators.svm_cv",
    "SVR": "estimators.svm",
    "certify": "estimators.certify",
    "check_kkt": "optimize",
    "conjugate_gradient": "optimize",
    "enet_path": "estimators.lasso_path",
    "lasso_path": "estimators.lasso_path",
    "load": "io.models",
    "minimize": "optimize",
    "minimize_stochastic": "optimize",
    "newton_root": "optimize",
    "save": "io.models",
    "soft_threshold": "problems.penalty",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module(".plot", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'fastsearch' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "plot"]
