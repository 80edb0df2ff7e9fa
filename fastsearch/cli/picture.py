"""The picture that suits a fitted model, for `fit --plot`."""

import copy
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import issparse

import fastsearch
from fastsearch.estimators.curves import curve
from fastsearch.io.atomic import replacing
from fastsearch.io.dataset import Dataset

FORMATS = (".png", ".svg", ".pdf")
PATHS = ("Lasso", "ElasticNet", "GLM", "CoxRegression")
GROWTH, STEPS = 1.3, 60  # Of alpha along a path, which so spans up to seven powers of ten.


def check(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"--plot writes {', '.join(FORMATS)}; {path} is none of them.")
    if find_spec("matplotlib") is None:
        raise ValueError("--plot needs matplotlib, which fastsearch's `plot` extra adds.")


def save(model: Any, data: Dataset, summary: Any, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.5), dpi=150, layout="constrained")
    name = type(model).__name__
    ax = figure.subplots()
    if summary is None:
        _draw(model, name, data, ax)
    else:
        fastsearch.plot.coefficients(model, summary=summary, ax=ax)
    ax.set_title(name)
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())


def _draw(model: Any, name: str, data: Dataset, ax: Any) -> Any:
    plot = fastsearch.plot
    if curve(model):
        return plot.cross_validation(model, ax=ax)
    if name.endswith("SVC") and data.layout.count == 2 and not hasattr(model, "categories_"):
        X = data.X.toarray() if issparse(data.X) else data.X
        return plot.boundary(model, X, np.asarray(data.y), ax=ax)
    if name in PATHS and _has_path(model):
        names = None if data.layout.names is None else model.coef_names_
        return plot.coefficient_path(
            *_path(model, data), names=names, scales=model._deviations, ax=ax
        )
    if len(getattr(model, "history_", {}).get("objective", [])) < 3:  # Too few steps to show.
        return plot.coefficients(model, ax=ax) if hasattr(model, "coef_") else _duals(model, ax)
    return plot.convergence({name: model}, ax=ax)


def _duals(model: Any, ax: Any) -> Any:
    coef = model.dual_coef_
    ax.plot(np.transpose(coef.toarray() if issparse(coef) else coef), ".")
    ax.axhline(0, color="0.7", linewidth=0.7)
    ax.set(xlabel="support vector", ylabel="coefficient")
    return ax


def _has_path(model: Any) -> bool:
    """A fit that stopped short has no time for more fits; its convergence says more anyway."""
    coef = model.coef_
    sparse = model.alpha > 0 and getattr(model, "l1_ratio", 1) > 0
    return model.certificate_.converged and sparse and coef.ndim == 1 and coef.any()


def _path(model: Any, data: Dataset) -> tuple[Any, Any]:
    """Warm-started fits from the model's alpha upwards, until no coefficient is left."""
    walker = copy.deepcopy(model).set_params(warm_start=True)
    alphas, coefs = [model.alpha], [model.coef_]
    while coefs[-1].any() and len(alphas) < STEPS:
        alphas.append(alphas[-1] * GROWTH)
        walker.set_params(alpha=alphas[-1]).fit(data.X, data.y, **data.extras)
        coefs.append(walker.coef_.copy())
    return alphas, np.transpose(coefs)
