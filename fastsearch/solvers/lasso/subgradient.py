"""The elastic net by subgradient descent: slow, and there to be compared with."""

import numpy as np

from fastsearch.problems.certificate import Certificate
from fastsearch.problems.lasso import LassoProblem
from fastsearch.problems.schedule import InverseTime
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.first_order import descend
from fastsearch.solvers.lasso.path import Solution


def solve_by_subgradient(
    problem: LassoProblem,
    alpha: float,
    tol: float,
    max_iter: int,
    start: Array | None,
    history: History,
    learning_rate: float | InverseTime | None,
) -> Solution:
    loss, penalty = problem.loss, problem.penalty.times(alpha)
    columns, moving = np.arange(len(loss.scale)), np.isfinite(penalty.l1)

    def evaluate(w: Array) -> tuple[Array, Certificate]:
        Z = (w * loss.norms)[None]
        L, G = loss.evaluate(columns, Z)
        found = problem.assess(np.array([alpha]), columns, Z, L, G)
        return (penalty.slope(Z[0]) - G[:, 0]) * loss.norms * moving, problem.certificate(
            found, 0, tol
        )

    diagonal = loss.scale**2 / (1 + penalty.l2)
    w = np.zeros(len(columns)) if start is None else start * moving
    w, certificate, steps = descend(
        evaluate, w, learning_rate, lambda g: diagonal * g, max_iter, history, smooth=False
    )
    return Solution(alpha, steps, columns=columns, w=w, certificate=certificate)
