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
    "ElasticNet": "estimators.lasso.elastic_net",
    "ElasticNetCV": "estimators.lasso.cv",
    "InverseTime": "problems.schedule",
    "Lasso": "estimators.lasso.elastic_net",
    "LassoCV": "estimators.lasso.cv",
    "LinearRegression": "estimators.ridge.regression",
    "LinearSVC": "estimators.linear_svm.classifier",
    "LogisticRegression": "estimators.logistic.regression",
    "LogisticRegressionCV": "estimators.logistic.cv",
    "Loss": "problems.user_loss",
    "Ridge": "estimators.ridge.regression",
    "SGDClassifier": "estimators.sgd.models",
    "SGDRegressor": "estimators.sgd.models",
    "SVC": "estimators.kernel_svm.machines",
    "SVCCV": "estimators.kernel_svm.cv",
    "SVR": "estimators.kernel_svm.machines",
    "certify": "estimators.certify",
    "check_kkt": "optimize",
    "conjugate_gradient": "optimize",
    "enet_path": "estimators.lasso.path",
    "lasso_path": "estimators.lasso.path",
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
