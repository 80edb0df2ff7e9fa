"""A function's quadratic model at a point: how far its minimum is, and where it bends least."""

from typing import NamedTuple

import numpy as np

from fastsearch.optimize.box import EPS
from fastsearch.optimize.differences import generic_direction
from fastsearch.optimize.objective import SMALL, Objective, Point
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.krylov import Product, solve_cg

MAX_DENSE = 1000


class Model(NamedTuple):
    step: Array  # Newton's step, with negative curvature taken as positive.
    weakest: list[Array]  # The directions of least curvature.
    convex: bool  # Whether the step is known and no curvature is clearly negative.


def quadratic_model(objective: Objective, point: Point, free: Array) -> Model:
    """The model in the `free` variables: from products while they cost less than the matrix."""
    g, n = objective.gradient(point), objective.n
    if not free.any():
        return Model(np.zeros(n), [], True)
    if not objective.prefers_matrix(point):
        budget = 10 * n if n > MAX_DENSE else n if objective.functions.jac else n // 2
        model = krylov_model(objective.hessian_product(point), g, free, 1e-6, budget)
        if model.convex or n > MAX_DENSE:
            return model
    return _dense_model(objective.hessian(point), g, free, objective.box.size(point.x))


def krylov_model(product: Product, g: Array, free: Array, rtol: float, budget: int) -> Model:
    """Conjugate gradient cannot shrink a residual along a direction of negative curvature without
    meeting one, so its convergence on a generic right-hand side shows that there is none."""

    def restricted(v: Array) -> Array:
        return product(v) * free

    def solved(b: Array, residual: Array) -> bool:
        return bool(np.linalg.norm(residual) <= rtol * np.linalg.norm(b))

    b = generic_direction(len(g)) * free
    # The small shift lets a singular Hessian pass.
    shift = 0.01 * rtol * np.linalg.norm(restricted(b)) / np.linalg.norm(b)
    test = solve_cg(lambda v: restricted(v) + shift * v, b, rtol, budget)
    newton = solve_cg(restricted, -g * free, rtol, budget)
    weakest = test.x if test.nonpositive is None else test.nonpositive
    convex = solved(b, test.residual) and solved(g * free, newton.residual)
    return Model(newton.x, [weakest] if np.isfinite(weakest).all() else [], convex)


def _dense_model(H: Array, g: Array, free: Array, size: Array) -> Model:
    """Scaling to a unit diagonal frees the eigenvalues from the variables' units."""
    H, size = H[np.ix_(free, free)], size[free]
    if not np.isfinite(H).all():
        return Model(np.zeros_like(g), [], False)
    bend = np.abs(H.diagonal()) * size**2
    reference = np.maximum((np.abs(H) @ size + np.abs(g[free])) * size, 1e-200)
    scale = size / np.sqrt(np.maximum(bend, 1e-8 * reference))
    curvatures, vectors = np.linalg.eigh(H * np.outer(scale, scale))
    directions = np.zeros((len(H), len(g)))
    directions[:, free] = vectors.T * scale
    slopes = directions @ g
    # A slope that the rounding of x explains would give a long, meaningless step along a valley.
    slopes[np.abs(slopes) <= 4 * EPS * np.abs(directions[:, free]) @ np.abs(H) @ size] = 0
    step = -(slopes / np.maximum(np.abs(curvatures), 10 * EPS)) @ directions
    return Model(step, _weakest(directions, curvatures, size, free), bool(curvatures[0] > -1e-3))


def _weakest(directions: Array, curvatures: Array, size: Array, free: Array) -> list[Array]:
    """All the directions of a small problem; the nearly level ones of a large one."""
    lengths = (np.abs(directions[:, free]) / size).max(axis=1)
    bends = curvatures / lengths**2
    order = bends.argsort()[:SMALL]
    level = order[bends[order] <= 1e-4 * bends.max()]
    weakest = list(directions[order if len(bends) <= SMALL else order[: max(len(level), 1)]])
    if len(level) > 1:  # A function such as xyz is level along each of them, but not between.
        weakest.append(generic_direction(len(level)) / lengths[level] @ directions[level])
    return weakest
