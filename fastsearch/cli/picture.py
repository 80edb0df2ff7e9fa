"""The picture that suits a fitted model, for `fit --plot`."""

import copy
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import issparse

import fastsearch
from fastsearch.io.atomic import replacing
from fastsearch.io.dataset import Dataset

FORMATS = (".png", ".svg", ".pdf")
SEARCHES = ("mse_path_", "scores_", "best_params_")  # What holds a cross-validation's curve.
NAMED = 40  # Features whose names fit under an axis.
GROWTH, STEPS = 1.3, 60  # Of alpha along a path, which so spans up to seven powers of ten.


def check(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"--plot writes {', '.join(FORMATS)}; {path} is none of them.")
    if find_spec("matplotlib") is None:
        raise ValueError("--plot needs matplotlib, which fastsearch's `plot` extra adds.")


def save(model: Any, data: Dataset, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.5), dpi=150, layout="constrained")
    name = type(model).__name__
    _draw(model, name, data, figure.subplots()).set_title(name)
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())


def _draw(model: Any, name: str, data: Dataset, ax: Any) -> Any:
    plot = fastsearch.plot
    if any(hasattr(model, search) for search in SEARCHES):
        return plot.cross_validation(model, ax=ax)
    if name.endswith("SVC") and data.layout.count == 2:
        X = data.X.toarray() if issparse(data.X) else data.X
        return plot.boundary(model, X, np.asarray(data.y), ax=ax)
    if name in ("Lasso", "ElasticNet") and _has_path(model):
        return plot.coefficient_path(*_path(model, data), names=data.layout.names, ax=ax)
    if len(getattr(model, "history_", {}).get("objective", [])) < 3:  # Too few steps to show.
        return _coefficients(model, data, ax)
    return plot.convergence({name: model}, ax=ax)


def _coefficients(model: Any, data: Dataset, ax: Any) -> Any:
    """Those of the features or, for a kernel machine, of the support vectors."""
    linear = hasattr(model, "coef_")
    coef = model.coef_ if linear else model.dual_coef_
    ax.plot(np.transpose(coef.toarray() if issparse(coef) else coef), ".")
    ax.axhline(0, color="0.7", linewidth=0.7)
    if linear and data.layout.names is not None and data.layout.count <= NAMED:
        ax.set_xticks(range(data.layout.count), data.layout.names, rotation=90, parse_math=False)
    ax.set(xlabel="feature" if linear else "support vector", ylabel="coefficient")
    return ax


def _has_path(model: Any) -> bool:
    """A fit that stopped short has no time for more fits; its convergence says more anyway."""
    coef = model.coef_
    return model.certificate_.converged and model.alpha > 0 and coef.ndim == 1 and coef.any()


def _path(model: Any, data: Dataset) -> tuple[Any, Any]:
    """Warm-started fits from the model's alpha upwards, until no coefficient is left."""
    walker = copy.deepcopy(model).set_params(warm_start=True)
    alphas, coefs = [model.alpha], [model.coef_]
    while coefs[-1].any() and len(alphas) < STEPS:
        alphas.append(alphas[-1] * GROWTH)
        walker.set_params(alpha=alphas[-1]).fit(data.X, data.y, **data.extras)
        coefs.append(walker.coef_.copy())
    return alphas, np.transpose(coefs)
