"""What a cross-validated estimator found along its grid, in one form for all of them."""

from typing import Any, NamedTuple

import numpy as np

from fastsearch.runtime.arrays import Array

SCORE = "score"  # The one measure of which more is better.
PATHS = {"mse_path_": "mean squared error", "deviance_path_": "deviance", "scores_": SCORE}


class Curve(NamedTuple):
    parameter: str  # "alpha" or "C".
    grid: Array
    folds: Array  # A row of the folds' results for each value of the grid.
    measure: str


def curve(model: Any) -> Curve | None:
    """At the best `l1_ratio` or `gamma`. None for a model that keeps no such results."""
    if hasattr(model, "Cs_") and hasattr(model, "scores_"):
        scores = model.scores_
        if isinstance(scores, dict):  # The legacy layout, whose last two axes are swapped.
            scores = np.atleast_3d(next(iter(scores.values()))).swapaxes(1, 2)
        best = np.nan_to_num(scores.mean(axis=0), nan=-np.inf).max(axis=1).argmax()
        return Curve("C", model.Cs_, scores[:, best].T, SCORE)
    for attribute, measure in PATHS.items():
        if hasattr(model, attribute):
            ratios = np.ravel(getattr(model, "l1_ratio", 1)).tolist()
            best = ratios.index(getattr(model, "l1_ratio_", 1))
            grids = np.atleast_2d(model.alphas_)
            results = np.reshape(getattr(model, attribute), (len(ratios), grids.shape[1], -1))
            return Curve("alpha", grids[best % len(grids)], results[best], measure)
    if hasattr(model, "best_params_"):
        results, chosen = model.cv_results_, model.best_params_
        rows = [k for k, p in enumerate(results["params"]) if p | {"C": chosen["C"]} == chosen]
        scores = np.transpose([results[f"split{k}_test_score"] for k in range(model.n_splits_)])
        scores = scores[:, ~np.isnan(scores).all(axis=0)]  # Folds of one class were left out.
        return Curve("C", np.array([results["params"][k]["C"] for k in rows]), scores[rows], SCORE)
    if hasattr(model, "cv_results_"):  # A ridge's leave-one-out, where each row is a fold.
        grid = np.atleast_1d(np.asarray(model.alphas, float))
        errors = model.cv_results_.reshape(len(model.cv_results_), -1, len(grid)).mean(axis=1)
        return None if model.scoring else Curve("alpha", grid, errors.T, PATHS["mse_path_"])
    return None


def grid_ends(model: Any) -> dict[str, str]:
    """Each parameter whose best value is the "smallest" or "largest" that was tried."""
    searched: dict[str, tuple[Any, Any]] = {}
    if hasattr(model, "best_params_"):
        tried = model.cv_results_["params"]
        searched = {
            key: (best, [p[key] for p in tried]) for key, best in model.best_params_.items()
        }
    elif found := curve(model):
        means = found.folds.mean(axis=1) * (-1 if found.measure == SCORE else 1)
        searched[found.parameter] = (
            found.grid[np.nan_to_num(means, nan=np.inf).argmin()],
            found.grid,
        )
    elif hasattr(model, "alphas") and np.ndim(model.alpha_) == 0:
        searched["alpha"] = model.alpha_, np.atleast_1d(model.alphas)
    return {
        name: "smallest" if best == min(grid) else "largest"
        for name, (best, grid) in searched.items()
        if len(set(grid)) > 1 and not any(isinstance(value, str) for value in grid)
        if best in (min(grid), max(grid)) and 0 < best < np.inf
    }
