"""A function's quadratic model at a point: how far its minimum is, and where it bends least."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dsyev

from fastsearch.optimize.box import EPS, generic_direction
from fastsearch.optimize.objective import SMALL, Objective, Point
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.krylov import Product, solve_cg

MAX_DENSE = 1000
SAME_HESSIAN = 1e-4  # A Hessian serves within this relative distance of where it was measured.
# A generic vector has a component of about 1 along each eigenvector. A residual below this has
# dealt with all of them, but for a chance of about this size.
GENERIC_RESIDUAL = 1e-3
SINGULAR_SHIFT = 1e-8  # Relative to the Hessian: it lets a singular one pass.
NEWTON_RTOL = 1e-6
ROUGH_ASYMMETRY = 1e-6  # Forward differences serve if they are this symmetric, on a unit diagonal,
ROUGH_CURVATURE = 1e-4  # and no curvature is so low that such errors would matter.


class Model(NamedTuple):
    step: Array  # Newton's step, with negative curvature taken as positive.
    weakest: list[Array]  # The directions of least curvature.
    convex: bool  # Whether the step is known and no curvature is clearly negative.


def quadratic_model(objective: Objective, point: Point, free: Array, tol: float) -> Model:
    """The model in the `free` variables, from the cheapest derivatives that settle it."""
    g, n = objective.gradient(point), objective.n
    if not free.any():
        return Model(np.zeros(n), [], True)
    functions = objective.functions
    may_be_rough = bool(functions.jac) and not (functions.hess or functions.hessp)
    if not objective.prefers_matrix(point):
        budget = 10 * n if n > MAX_DENSE else n if functions.jac else n // 2
        b = generic_direction(n) * free
        for rough in (True, False) if may_be_rough and n > MAX_DENSE else (may_be_rough,):
            product = _restricted(objective.hessian_product(point, rough), free)
            model = krylov_model(
                product, g * free, b, budget, tol * objective.box.size(point.x).min()
            )
            if model.convex:
                return model
        if n > MAX_DENSE:
            return model
    elif may_be_rough and (quick := _rough_model(objective, point, free)):
        return quick
    return _dense_model(objective.hessian(point), g, free, objective.box.size(point.x))


def krylov_model(
    product: Product, g: Array, b: Array, budget: int, accuracy: float, rtol: float = NEWTON_RTOL
) -> Model:
    """Conjugate gradient cannot shrink a residual along a direction of negative curvature without
    meeting one, so its convergence on a generic right-hand side shows that there is none.

    `product`, g and that right-hand side b all lie within the directions that are free. The step is
    solved to `rtol`, or until its error is surely well below `accuracy`.
    """
    norm = float(np.linalg.norm(b))
    shift = None

    def shifted(v: Array) -> Array:
        nonlocal shift
        image = product(v)
        if shift is None:
            shift = SINGULAR_SHIFT * np.linalg.norm(image) / norm
        return image + shift * v

    allowed = max(GENERIC_RESIDUAL, rtol * norm)
    test = solve_cg(shifted, b, allowed / norm, budget)
    weakest = test.x if test.nonpositive is None else test.nonpositive
    definite = np.linalg.norm(test.residual) <= allowed
    slope = float(np.linalg.norm(g))
    if definite and slope:  # |test.x| is about the inverse of the least curvature, or more.
        rtol = min(max(rtol, 0.01 * accuracy / (np.linalg.norm(test.x) * slope)), 0.01)
    newton = solve_cg(product, -g, rtol, budget)
    convex = bool(definite and np.linalg.norm(newton.residual) <= rtol * slope)
    return Model(newton.x, [weakest] if np.isfinite(weakest).all() else [], convex)


def _restricted(product: Product, free: Array) -> Product:
    return product if free.all() else lambda v: product(v) * free


def _rough_model(objective: Objective, point: Point, free: Array) -> Model | None:
    """From forward differences of the gradient, where the minimum is too plain for them to fail."""
    H = objective.rough_hessian(point)
    H = H if free.all() else H[free][:, free]
    scale = H.diagonal() ** -0.5
    H = H * scale * scale[:, None]
    if not np.abs(H - H.T).max() <= ROUGH_ASYMMETRY:
        return None
    curvatures, vectors, failed = dsyev(H)
    if failed or not curvatures[0] > ROUGH_CURVATURE:
        return None
    directions = np.zeros((len(H), len(free)))
    directions[:, free] = vectors.T * scale
    return Model(-(directions @ point.g / curvatures) @ directions, [directions[0]], True)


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
