"""The elastic net by subgradient descent: slow, and there to be compared with."""

import numpy as np

from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.problems.certificate import Certificate
from fastsearch.problems.linear import LinearProblem
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import History
from fastsearch.solvers.first_order import descend
from fastsearch.solvers.plan import asked_for
from fastsearch.solvers.solution import Effort, Solution


def solve_by_subgradient(
    problem: LinearProblem, alpha: float, effort: Effort, start: Array | None, history: History
) -> Solution:
    fit, penalty = problem.datafit, problem.penalty.times(alpha)
    assert isinstance(penalty, ElasticNetPenalty)
    columns, moving = np.arange(fit.size), np.isfinite(penalty.l1)

    def evaluate(w: Array) -> tuple[Array, Certificate]:
        z = w * fit.norms
        found = problem.assess(np.array([alpha]), columns, z[None])
        subgradient = (penalty.slope(z) - found.corr[:, 0]) * fit.norms * moving
        return subgradient, problem.certificates(found, effort.tol)[0]

    diagonal = fit.scale**2 / (1 + penalty.l2)
    w = np.zeros(fit.size) if start is None else start * moving
    limits = effort.max_iter, history
    w, proof, steps = descend(
        evaluate, w, effort.learning_rate, diagonal.__mul__, *limits, smooth=False
    )
    return Solution(alpha, columns, w, proof, steps, plan=asked_for("subgradient descent"))
