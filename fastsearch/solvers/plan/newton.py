"""Routes for Newton's method under a smooth penalty, and for its compiled logistic loop."""

import numpy as np

from fastsearch.data.matrix import Matrix
from fastsearch.data.samples import Parts, Samples
from fastsearch.solvers import tuning
from fastsearch.solvers.plan.base import (
    AT_ONCE,
    CHOLESKY,
    CONJUGATE_GRADIENT,
    Plan,
    asked_for,
)

SMALL_LOGISTIC = Plan(CONJUGATE_GRADIENT, "X is small enough for one compiled loop on a copy")


def for_newton(
    samples: Parts, n: int, K: int, solver: str, separable: bool
) -> tuple[Plan, float, float]:
    """For n columns and K scores. With conjugate gradient come the numbers of its products that
    would pay for a preconditioner shared by the scores, and for factoring after all."""
    never = float("inf")
    fits = 0 < n * K <= tuning.LARGEST_SYSTEM
    if solver == "cg" or n == 0:
        return asked_for(CONJUGATE_GRADIENT) if n else AT_ONCE, never, never
    if solver == "newton" and fits:
        return asked_for(CHOLESKY), never, never
    if samples.is_remote and n * K <= tuning.LARGEST_SENT:
        reason = "a Hessian takes one round of messages, and a solve many"
        return Plan(CHOLESKY, reason), never, never
    product, gram = samples.total(_nanoseconds, n, K)
    if not separable:  # The Hessian is then made of its products with the columns.
        gram = product * n / tuning.COLUMNS_PER_PRODUCT

    def products(grams: int, order: int) -> float:
        return (grams * gram + order**3 / 100 + 5 * order**2) / product

    cost = products(max(K * (K - 1) // 2, 1), n * K) if fits else never
    if cost < (tuning.PRODUCTS_PER_SOLVE if K == 1 else tuning.PRODUCTS_PER_ROUGH_SOLVE):
        return Plan(CHOLESKY, f"the Hessian costs only {cost:.1f} products with it"), never, never
    inverse_cost = 4 + 2 * products(1, n) if K > 1 and n <= tuning.LARGEST_SYSTEM else never
    why = f"would cost {cost:.0f} products with it" if fits else "is too large to factor"
    return Plan(CONJUGATE_GRADIENT, f"the Hessian {why}"), inverse_cost, 2 * cost


def _nanoseconds(part: Samples, n: int, K: int) -> tuple[float, float]:
    """The costs of one product with the Hessian, and of one weighted Gram matrix."""
    rows = min(part.shape[0], 12 * tuning.ROWS_PER_COLUMN * n)
    return part.X.product_cost(K), part.X.gram_cost(n, rows)


def takes_sketch(m: int, unknowns: int) -> bool:
    """Whether a sketch of the rows gives Newton's method a good start."""
    return m > tuning.SKETCH_ROWS * tuning.SKETCH_STRIDE * unknowns


def takes_preconditioner(X: Matrix) -> bool:
    """Whether conjugate gradient gains by X's own preconditioner."""
    return X.has_factors


def may_start_by_dual(samples: Parts) -> bool:
    """Whether the rows are here and sparse, with no factors to precondition Newton's steps."""
    if not isinstance(samples, Samples) or samples.has_offset:
        return False
    X = samples.X
    return X.is_sparse and not (takes_preconditioner(X) or np.any(X.base))


def is_small_logistic(samples: Samples, K: int) -> bool:
    """Whether Newton's method runs in one compiled loop on a copy of X, for K scores.

    The loop keeps fewer vectors of scores than the general one does, which the copy may take up.
    """
    X, (m, n) = samples.X, samples.shape
    has_shortcut = takes_preconditioner(X) or takes_sketch(m, (n + 1) * K)
    if has_shortcut and logistic_work(X, K) > tuning.SHORTCUT_ENTRIES:
        return False
    copied = X.size * (16 if X.is_sparse else 4 if X.rows_in_place else 12)
    room = tuning.SMALL_LOGISTIC_BYTES + 16 * m * (K - 1)
    return copied <= room and not (samples.has_offset or X.is_mapped)


def logistic_factors(n: int, K: int) -> int:
    """How many Cholesky factors of n columns that loop may hold: 0, 1 or K."""
    room = tuning.SMALL_LOGISTIC_FACTORS // n**2
    return K if room >= K else min(room, 1)


def logistic_work(X: Matrix, K: int) -> int:
    """That of a pass in the compiled loop, in dense entries under one score."""
    entries = X.size * (tuning.SPARSE_ENTRY if X.is_sparse else 1)
    return (entries + tuning.LOGISTIC_ROW * X.shape[0]) * (1 + K // tuning.CLASSES_PER_PASS)


def logistic_parts(X: Matrix, n: int, K: int) -> int:
    """How many threads share a pass over n columns. Each adds up coefficients of its own."""
    work = logistic_work(X, K) // (tuning.LOGISTIC_PART + tuning.PART_COEFFICIENT * n * K)
    return max(min(X.context.team.free, work), 1)
