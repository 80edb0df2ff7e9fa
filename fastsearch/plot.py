"""Pictures of paths, searches and solvers.

Each function draws on `ax`, or else on pyplot's current Axes, and returns the Axes.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from fastsearch.estimators.base import layout_of
from fastsearch.estimators.curves import SCORE, curve
from fastsearch.estimators.effects import deviations, ranking
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.rules import integer, one_of
from fastsearch.selection.cross_validation import one_standard_error
from fastsearch.selection.fitted_path import Path

try:
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError("Pictures need matplotlib, which fastsearch's `plot` extra adds.") from error

__all__ = [
    "boundary",
    "coefficient_path",
    "coefficients",
    "convergence",
    "cross_validation",
    "iterates",
]

_NAMED = 10  # Lines that get a colour and a name of their own.
_EFFECT = "effect per standard deviation"
_MESH = 200  # Points along each side of a contour map.


def coefficient_path(
    alphas: ArrayLike | Path,
    coefs: ArrayLike | None = None,
    *,
    names: Sequence[str] | None = None,
    scales: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each coefficient against alpha, which falls from left to right.

    Parameters
    ----------
    alphas, coefs : as `lasso_path` returns them, of shapes (k,) and (n_features, k). Or in
        their place a `Path`, which knows its names.
    names : of the features, for the legend, which lists the ten that grow largest.
    scales : the columns' standard deviations, to draw and rank the effect of one of them.

    Examples
    --------
    >>> from fastsearch import lasso_path, plot
    >>> alphas, coefs, _ = lasso_path([[1, 0], [0, 2], [1, 1]], [1, 4, 3])
    >>> ax = plot.coefficient_path(alphas, coefs, names=["a", "b"])
    """
    if isinstance(alphas, Path):
        path = alphas
        alphas = path.alphas
        coefs = path.coefs.reshape(len(path.alphas), -1).T
        names = list(path.coef_names) if names is None else names
        if path.classes is not None:
            names = [f"{name}: {label}" for label in path.classes for name in names]
            scales = None if scales is None else np.tile(scales, len(path.classes))
    alphas, coefs = np.asarray(alphas, float), np.asarray(coefs, float)
    if coefs.ndim != 2 or coefs.shape[1:] != alphas.shape:
        raise ValueError(f"coefs must have shape (n_features, {alphas.size}), not {coefs.shape}.")
    if names is not None and len(names) != len(coefs):
        raise ValueError(f"There are {len(names)} names for {len(coefs)} features.")
    coefs = coefs if scales is None else coefs * np.reshape(scales, (-1, 1))
    ax = _axes(ax)
    order = ranking(coefs.T)
    ax.plot(alphas, coefs[order[_NAMED:]].T, color="0.8", linewidth=0.7)
    lines = ax.plot(alphas, coefs[order[:_NAMED]].T)
    labels = [j if names is None else names[j] for j in order[:_NAMED]]
    _legend(ax, lines, labels, loc="center left", bbox_to_anchor=(1, 0.5))
    ax.set(xscale="log", xlabel="alpha", ylabel="coefficient" if scales is None else _EFFECT)
    ax.xaxis.set_inverted(True)
    return ax


def coefficients(
    model: Any,
    X: Any = None,
    *,
    summary: Any = None,
    level: float = 0.95,
    top: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """A linear model's largest coefficients, from the top down, with their intervals.

    Parameters
    ----------
    model : a fitted linear estimator. Several classes or targets each get a colour.
    X : its data. Each coefficient is then multiplied by its column's standard deviation, so that
        the ranking does not depend on units. A model that the command fitted knows them.
    summary : the model's `summary(X, y)`, which gives the intervals.
    level : their confidence.
    top : how many to draw.

    Examples
    --------
    >>> from fastsearch import Ridge, plot
    >>> X, y = [[1, 0], [0, 200], [1, 100]], [1, 4, 3]
    >>> ax = plot.coefficients(Ridge().fit(X, y), X)
    """
    integer(1).check("top", top)
    coef = np.atleast_2d(model.coef_.toarray() if issparse(model.coef_) else model.coef_)
    scales = getattr(model, "_deviations", None) if X is None else deviations(model, X)
    label = "coefficient" if scales is None else _EFFECT
    scales = np.ones(coef.shape[1]) if scales is None else scales
    order = ranking(coef, scales)[:top]
    names = layout_of(model).coef_names()[order]
    rows = np.arange(len(order))
    ax = _axes(ax)
    ax.axvline(0, color="0.7", linewidth=0.7)
    if summary is not None:
        intervals = dict(zip(summary.names, summary.conf_int(level), strict=True))
        ends = np.array([intervals.get(name, (np.nan, np.nan)) for name in names]).reshape(-1, 2)
        ax.hlines(rows, *(ends.T * scales[order]))
        label += f", with its {100 * level:g}% interval"
    marks = ax.plot((coef[:, order] * scales[order]).T, rows, "o", markersize=4)
    if len(marks) > 1:
        _legend(ax, marks, getattr(model, "classes_", range(len(marks))))
    ax.set_yticks(rows, [_literal(name) for name in names])
    ax.yaxis.set_inverted(True)
    ax.set_xlabel(label)
    return ax


def cross_validation(model: Any, *, ax: Axes | None = None) -> Axes:
    """The mean validation error or score with its standard error, and what each rule chooses.

    "min" takes the least mean error, and "best" the highest mean score. "1se" takes the strongest
    penalty within one standard error of that.

    Parameters
    ----------
    model : a fitted estimator whose name ends in CV; a ridge needs `store_cv_results=True`. Where
        it searched `l1_ratio` too, the curve is that of the best. Each gamma and epsilon has one.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastsearch import LassoCV, plot
    >>> ax = plot.cross_validation(LassoCV().fit(*load_diabetes(return_X_y=True)))
    """
    if (found := curve(model)) is None:
        raise ValueError(
            f"This {type(model).__name__} is not a fitted cross-validated estimator that keeps its "
            "curve. A ridge's does with store_cv_results=True and no scoring."
        )
    name, grid, folds, measure = found
    sign = 1 if name == "alpha" else -1  # A larger alpha is a stronger penalty, as is a smaller C.
    order = np.argsort(-sign * grid)  # From the strongest penalty to the weakest.
    grid, folds = grid[order], folds[order]
    mean, error = folds.mean(axis=1), folds.std(axis=1) / np.sqrt(max(folds.shape[1] - 1, 1))
    losses = np.nanmax(folds) - folds if measure == SCORE else folds
    best, simplest = np.nanargmin(losses.mean(axis=1)), one_standard_error(losses)
    ax = _axes(ax)
    bars = ax.errorbar(grid, mean, error, fmt=".", ecolor="0.75")
    if hasattr(model, "gammas"):
        _kernel_curves(model, bars.lines[0], ax)
    first = "best" if measure == SCORE else "min"
    for rule, at, style in (first, grid[best], "--"), ("1se", grid[simplest], ":"):
        ax.axvline(at, color="black", linestyle=style, label=f"{rule}: {name} = {at:.3g}")
    ax.set(xscale="log", xlabel=name)
    ax.xaxis.set_inverted(sign > 0)
    ax.set_ylabel(measure)
    low, high = ax.get_ylim()
    rows = (len(ax.get_legend_handles_labels()[0]) + 1) // 2
    ax.set_ylim(low, high + 0.1 * rows * (high - low))  # The legend would hide points.
    ax.legend(fontsize="small", framealpha=1, loc="upper center", ncols=2)
    return ax


def _kernel_curves(model: Any, best: Any, ax: Axes) -> None:
    """Name the `best` line by its gamma and epsilon, and add the mean scores of the others."""

    def label(params: dict[str, Any]) -> str:
        shown = {k: v if isinstance(v, str) else f"{v:.3g}" for k, v in params.items() if k != "C"}
        return ", ".join(f"{name} = {value}" for name, value in shown.items())

    curves: dict[str, list[tuple[float, float]]] = {}
    results = model.cv_results_
    for params, score in zip(results["params"], results["mean_test_score"], strict=True):
        curves.setdefault(label(params), []).append((params["C"], score))
    del curves[label(model.best_params_)]
    best.set(label=label(model.best_params_), linestyle="-")
    for name, points in curves.items():
        shown = name if len(curves) < _NAMED else None
        ax.plot(*np.transpose(sorted(points)), ".-", linewidth=0.7, alpha=0.6, label=shown)


def convergence(
    runs: Mapping[str, Any], *, against: str = "iterations", ax: Axes | None = None
) -> Axes:
    """Each run's objective above the lowest of all (solid), and its duality gap (dotted).

    Parameters
    ----------
    runs : for each label, a fitted model with a `history_`, or a sequence of objective values.
        All must minimise the same objective.
    against : "iterations", or for models "seconds".

    Examples
    --------
    >>> from fastsearch import plot
    >>> ax = plot.convergence({"slow": [9, 5, 3, 2], "fast": [9, 2, 1.01, 1]})
    """
    one_of("iterations", "seconds").check("against", against)
    histories = {label: _history(label, run, against) for label, run in runs.items()}
    lowest = min(np.nanmin(history["objective"]) for history in histories.values())
    ax, lines, labels = _axes(ax), [], []
    for label, history in histories.items():
        excess = np.subtract(history["objective"], lowest)
        x, marker = history[against], "." if len(excess) < 50 else ""
        lines += ax.plot(x, _positive(excess), marker=marker)
        labels += [label]
        if (np.asarray(history.get("gap", 0)) > 0).any():
            gap = _positive(history["gap"])
            lines += ax.plot(x, gap, ":", marker=marker, color=lines[-1].get_color())
            labels += [f"{label}: gap"]
    _legend(ax, lines, labels)
    ax.locator_params("x", integer=against == "iterations")
    ax.set(yscale="log", xlabel=against, ylabel="objective above the lowest")
    return ax


def _history(label: str, run: Any, against: str) -> dict[str, Any]:
    history = {"objective": run} if np.ndim(run) == 1 else getattr(run, "history_", {})
    steps = len(history.get("objective", []))
    history = history | {"iterations": np.arange(steps)}
    if not steps or against not in history:
        raise ValueError(f"The run {label!r} has no history of its objective against {against}.")
    return history


def _positive(values: ArrayLike) -> Array:
    return np.where(np.greater(values, 0), values, np.nan)


def boundary(model: Any, X: ArrayLike, y: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """An SVM's samples, its boundary, its margins (dashed) and its support vectors (ringed).

    Parameters
    ----------
    model : an `SVC`, `SVCCV` or `LinearSVC` fitted to two features. With more than two classes,
        their regions are shaded and no margins are drawn.
    X, y : the data that it was fitted to.

    Examples
    --------
    >>> from fastsearch import SVC, plot
    >>> X, y = [[0, 0], [1, 0], [2, 2], [3, 2]], [0, 0, 1, 1]
    >>> ax = plot.boundary(SVC().fit(X, y), X, y)
    """
    points, y = np.asarray(X, float), np.ravel(y)
    if points.shape != (len(y), 2):
        raise ValueError(f"X must have two columns and {len(y)} rows; its shape is {points.shape}.")
    u, v = _mesh(points)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        scores = model.decision_function(np.column_stack([u.ravel(), v.ravel()]))
        winners = (
            model.predict(np.column_stack([u.ravel(), v.ravel()])) if scores.ndim > 1 else None
        )
        support = _support(model, points, y)
    ax, classes = _axes(ax), model.classes_
    colours = [f"C{k}" for k in range(len(classes))]
    if winners is None:
        scores = scores.reshape(u.shape)
        ax.contourf(u, v, scores, [-np.inf, 0, np.inf], colors=colours, alpha=0.12)
        ax.contour(u, v, scores, [-1, 0, 1], colors="black", linestyles=["--", "-", "--"])
    else:
        regions = np.searchsorted(classes, winners).reshape(u.shape)
        for k, colour in enumerate(colours):
            ax.contourf(u, v, regions == k, [0.5, 1.5], colors=[colour], alpha=0.12)
    marks = [ax.plot(*points[y == c].T, ".", color=f"C{k}")[0] for k, c in enumerate(classes)]
    marks += ax.plot(*points[support].T, "o", color="0.3", markersize=8, fillstyle="none")
    _legend(ax, marks, [*classes, "support vector"])
    across, up = getattr(model, "feature_names_in_", ("feature 0", "feature 1"))
    ax.set(xlabel=_literal(across), ylabel=_literal(up))
    return ax


def _support(model: Any, X: Array, y: Array) -> Array:
    """The support vectors' rows. A `LinearSVC` keeps none: they are those not beyond a margin."""
    if hasattr(model, "support_"):
        return model.support_
    scores = model.decision_function(X).reshape(len(y), -1)
    signs = np.where(y[:, None] == model.classes_[-scores.shape[1] :], 1, -1)
    return np.flatnonzero((signs * scores <= 1.001).any(axis=1))


def iterates(
    fun: Callable[[Array], float], paths: Mapping[str, ArrayLike], *, ax: Axes | None = None
) -> Axes:
    """The points that solvers visited, on the contour map of a function of two variables.

    Parameters
    ----------
    fun : takes one point, as for `minimize`.
    paths : for each label, the points in order, of shape (k, 2).

    Examples
    --------
    >>> from fastsearch import plot
    >>> ax = plot.iterates(lambda x: x @ x, {"descent": [[2, 1], [1, 0.2], [0, 0]]})
    """
    tracks = [np.asarray(path, float) for path in paths.values()]
    if not tracks or any(
        t.ndim != 2 or t.shape[1] != 2 or not np.isfinite(t).all() for t in tracks
    ):
        raise ValueError("Each path must be finite points of two variables, of shape (k, 2).")
    u, v = _mesh(np.concatenate(tracks))
    with np.errstate(all="ignore"):  # The map may reach outside the function's domain.
        heights = np.ma.masked_invalid(np.apply_along_axis(fun, 2, np.dstack([u, v])))
    # Quantiles keep the contours apart on a steep wall and still show the valley's floor.
    levels = np.unique(np.quantile(heights.compressed(), np.linspace(0.04, 0.98, 16) ** 2))
    ax = _axes(ax)
    ax.contour(u, v, heights, levels, colors="0.7", linewidths=0.7, linestyles="-")
    lines = [ax.plot(*track.T, ".-", linewidth=1)[0] for track in tracks]
    ax.plot(*np.transpose([track[0] for track in tracks]), "ko", fillstyle="none")
    _legend(ax, lines, list(paths))
    ax.set(xlabel="x[0]", ylabel="x[1]")
    return ax


def _mesh(points: Array) -> tuple[Array, ...]:
    """A grid over the points, with a border."""
    low, high = points.min(axis=0), points.max(axis=0)
    border = 0.15 * np.where(high > low, high - low, 1)
    return np.meshgrid(*np.linspace(low - border, high + border, _MESH).T)


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.gca()


def _legend(ax: Axes, artists: Sequence[Any], labels: Sequence[Any], **place: Any) -> None:
    if artists:
        ax.legend(artists, [_literal(label) for label in labels], fontsize="small", **place)


def _literal(text: Any) -> str:
    """The text, safe from being typeset as mathematics."""
    return str(text).replace("$", r"\$")
