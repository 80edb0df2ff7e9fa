"""Race the plain functions, given Python callables.

Both sides run at their defaults, so each answer's error stands beside its time.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
from numba import njit
from scipy import sparse
from scipy.sparse.linalg import cg

import fastsearch
from benchmarks.optimize.timing import Tables, best_times
from benchmarks.report import table
from fastsearch.optimize.inputs import Function
from fastsearch.runtime.arrays import Array


class Match(NamedTuple):
    """Two calls that return an answer each, and how to measure an answer's error."""

    name: str
    method: str
    ours: Function
    peer_name: str
    peer: Function
    error: Function


def pairs(x: Array) -> float:
    """The extended Rosenbrock function of independent pairs; SciPy's `rosen` chains them."""
    return np.sum(100 * (x[1::2] - x[::2] ** 2) ** 2 + (1 - x[::2]) ** 2)


def pairs_gradient(x: Array) -> Array:
    a, b = x[::2], x[1::2]
    return np.column_stack([-400 * a * (b - a**2) - 2 * (1 - a), 200 * (b - a**2)]).ravel()


def pairs_hessian(x: Array) -> Array:
    H, i = np.zeros((len(x), len(x))), np.arange(0, len(x), 2)
    H[i, i], H[i + 1, i + 1] = 1200 * x[i] ** 2 - 400 * x[i + 1] + 2, 200
    H[i, i + 1] = H[i + 1, i] = -400 * x[i]
    return H


def rosenbrock_matches() -> Iterator[Match]:
    chained = scipy.optimize.rosen, scipy.optimize.rosen_der, scipy.optimize.rosen_hess
    paired = pairs, pairs_gradient, pairs_hessian
    for form, n, (fun, jac, hess) in [
        ("pairs", 2, paired),
        ("pairs", 100, paired),
        ("chained", 100, chained),
    ]:
        x0 = np.tile([-1.2, 1.0], n // 2) if form == "pairs" else np.zeros(n)
        for method, peer, given in [
            ("cg", "CG", {"jac": jac}),
            ("cg", "CG", {}),
            ("newton", "Newton-CG", {"jac": jac, "hess": hess}),
            ("newton", "Newton-CG", {"jac": jac}),
            (None, "BFGS", {"jac": jac}),
            (None, "BFGS", {}),
            ("lbfgs", "L-BFGS-B", {"jac": jac}),
            ("lbfgs", "L-BFGS-B", {"jac": jac, "bounds": [(-2, 2)] * n}),
        ]:
            yield Match(
                f"rosenbrock-{form}-{n}-{method or 'default'}-{'-'.join(given) or 'values'}",
                f'`"{method}"`' if method else "the default",
                partial(_answer, fastsearch.minimize, fun, x0, method=method, **given),
                peer,
                partial(_answer, scipy.optimize.minimize, fun, x0, method=peer, **given),
                lambda x: np.abs(x - 1).max(),
            )


def poisson_match(side: int) -> Match:
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    A, b = sparse.kronsum(line, line, "csr"), np.random.default_rng(0).normal(size=side**2)
    return Match(
        f"poisson-{side}x{side}",
        "`conjugate_gradient`",
        partial(_answer, fastsearch.conjugate_gradient, A, b, tol=1e-8),
        "cg",
        lambda: cg(A, b, rtol=1e-8)[0],
        lambda x: np.linalg.norm(b - A @ x) / np.linalg.norm(b),
    )


def squared_error_gradient(w: Array, i: int, X: Array, y: Array) -> Array:
    return 2 * ((X[i] * w).sum() - y[i]) * X[i]


def stochastic_match(name: str, tol: float | None) -> Match:
    """The peer is the same loop and the same gradient, run plain."""
    X, w = np.random.default_rng(0).normal(size=(5000, 5)), np.arange(5.0)
    settings = {"args": (X, X @ w), "learning_rate": 0.01, "maxiter": 5, "random_state": 0}
    settings["tol"] = tol
    run = partial(_answer, fastsearch.minimize_stochastic, x0=0 * w, n_samples=len(X), **settings)
    compiled, plain = (
        partial(run, njit(squared_error_gradient)),
        partial(run, squared_error_gradient),
    )
    compiled()  # Numba compiles once for each gradient, which is not timed.
    return Match(
        name,
        "`minimize_stochastic`, compiled",
        compiled,
        "plain loop",
        plain,
        lambda x: np.abs(x - w).max(),
    )


def matches() -> list[Match]:
    loops = stochastic_match("stochastic-loop", None), stochastic_match("stochastic-checked", 1e-2)
    return [*rosenbrock_matches(), poisson_match(30), poisson_match(200), *loops]


def _answer(solver: Function, *arguments: Any, **settings: Any) -> Array:
    return solver(*arguments, **settings).x


def race() -> Tables:
    rows, ratios = [], defaultdict(list)
    for match in matches():
        (ours, theirs), (x, y) = best_times(match.ours, match.peer)
        sides = [f"{1e3 * ours:.1f}", f"{match.error(x):.0e}", match.peer_name]
        sides += [f"{1e3 * theirs:.1f}", f"{match.error(y):.0e}"]
        rows.append([match.name, *sides, f"{theirs / ours:.2f}"])
        ratios[match.method, match.peer_name].append(theirs / ours)
    ranges = [[*pair, f"{min(own):.3g} to {max(own):.3g}"] for pair, own in ratios.items()]
    header = ["workload", "ms", "error", "peer", "peer's ms", "peer's error", "ratio"]
    return Tables(table(["method", "peer", "ratio"], ranges), table(header, rows))
