"""Conjugate gradient for least squares on factors, by the matrix's own preconditioner.

The ridges here are on w, beside weights that sum to 1, so a level's own curvature is its share.
"""

import numpy as np

from fastsearch.data.samples import Samples
from fastsearch.problems.ridge import RidgeProblem
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.krylov import Product, solve_cg

# For the preconditioner of an unpenalised fit. With less, it would magnify the gradient's rounding
# error along flat directions beyond what is left of the gradient.
STEADYING = 1e-7
FLAT = 1e-10  # A curvature below this counts as none. A product's rounding error is 1e-6 of it.
FLAT_RTOL = 1e-7
NEGLIGIBLE = 1e-6  # Of z. Removing less would not be worth the steps that must follow.
MOST_RIDGE = 0.01  # Of a column's own curvature, so that one of tiny numbers is not taken for flat.


def storage_inverse(problem: RidgeProblem) -> Product | None:
    """In the variables z; None unless X has factors and is in this process."""
    rows, free = problem.samples, problem.scale > 0
    if not isinstance(rows, Samples):
        return None
    norms = problem.loss.norms * free
    steadying = np.minimum(STEADYING, MOST_RIDGE * norms**2)
    ridge = problem.l2 * norms**2 if problem.l2.any() else steadying
    ridge = np.append(np.where(free, ridge, np.inf), 0 if problem.has_intercept else np.inf)
    inverse = rows.X.preconditioner(rows.weights, ridge, problem.loss.center)
    return inverse and (lambda G: inverse(np.append(G * norms, 0))[:-1] * norms)


def flat_part(problem: RidgeProblem, z: Array, inverse: Product, max_iter: int) -> Array | None:
    """What z exceeds the shortest w by, or None if that is nothing.

    The solution u of (H + e) u = e w keeps w along flat directions, and e / curvature of the rest.
    """
    context, scale = problem.samples.context, problem.scale
    ridge = np.minimum(FLAT**0.5 * scale, MOST_RIDGE**0.5) ** 2

    def multiply(v: Array) -> Array:
        return problem.hessian_product(v) + ridge * v

    run = solve_cg(multiply, ridge * z, FLAT_RTOL, max_iter, inverse, lambda x, r: context.expired)
    found = np.linalg.norm(run.x) > NEGLIGIBLE * np.linalg.norm(z)
    return run.x if found and not context.expired else None
