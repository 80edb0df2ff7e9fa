"""Solve Ax = b for a symmetric positive definite A that is known only by its products.

Conjugate gradient minimises x'Ax / 2 - b'x along directions that are orthogonal under A, so in
exact arithmetic it ends within n steps.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastsearch.kernels.reference.dense import conjugate_step
from fastsearch.runtime.arrays import Array

Product = Callable[[Array], Array]


class KrylovSolution(NamedTuple):
    x: Array
    residual: Array  # b - Ax by recurrence: it drifts from the true one when A is ill-conditioned.
    iterations: int
    nonpositive: Array | None  # The direction p with p'Ap <= 0 (or NaN) that ended the iteration.


def solve_cg(
    multiply: Product,
    b: Array,
    rtol: float,
    max_iter: int,
    precondition: Product | None = None,
    stop: Callable[[Array, Array], bool] | None = None,
    advance: Callable[..., float] = conjugate_step,
) -> KrylovSolution:
    """Iterate from x = 0 until |b - Ax| <= rtol |b|, or until `stop(x, residual)` after a step.

    `precondition` applies a positive definite approximation of A's inverse. `b` may have any shape
    and is left as it was. For a warm start, pass b - A x0 and add x0 to the answer. The compiled
    `conjugate_step` can serve as `advance` where b and the products are contiguous float64 vectors.
    """
    x, r, p = np.zeros_like(b), b.copy(), np.zeros_like(b)
    rr = float(np.vdot(r, r))
    target, rz, iterations = rtol**2 * rr, np.inf, 0
    while rr > target and iterations < max_iter:
        z = r if precondition is None else precondition(r)
        rz, previous = float(rr if precondition is None else np.vdot(r, z)), rz
        p *= rz / previous
        p += z
        Ap = multiply(p)
        curvature = np.vdot(p, Ap)
        if not curvature > 0:
            return KrylovSolution(x, r, iterations, p)
        rr = advance(rz / curvature, p, Ap, x, r)
        iterations += 1
        if stop is not None and stop(x, r):
            break
    return KrylovSolution(x, r, iterations, None)
