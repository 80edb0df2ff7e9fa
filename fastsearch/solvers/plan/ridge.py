"""Routes for ridge regression and plain least squares."""

from fastsearch.data.samples import Parts, Samples
from fastsearch.solvers import tuning
from fastsearch.solvers.plan.base import (
    CHOLESKY,
    CONJUGATE_GRADIENT,
    Plan,
    asked_for,
)

ROW_CHOLESKY = "Newton, Cholesky on the Gram matrix of the rows"
DESCENT = "gradient descent"
NONNEGATIVE = "working set, coordinate descent within the bounds"


def for_ridge(
    samples: Parts, n: int, penalised: int, targets: int, solver: str
) -> list[tuple[Plan, float]]:
    """Routes with their most steps. Each gives way to the next if it proves too little."""
    never = float("inf")
    given = {"cg": CONJUGATE_GRADIENT, "gradient": DESCENT}
    if solver in given:
        return [(asked_for(given[solver]), never)]
    if solver == "coordinate":
        return [(Plan(NONNEGATIVE, "the coefficients must not be negative"), never)]
    m, order = samples.shape[0], ridge_order(samples, n, penalised)
    too_large = Plan(CONJUGATE_GRADIENT, "a Gram matrix would take too much memory")
    if order > tuning.LARGEST_RIDGE_SYSTEM:
        if solver == "newton":
            raise ValueError(
                f"solver='newton' would factor a matrix of {order} rows, and the limit is "
                f"{tuning.LARGEST_RIDGE_SYSTEM}; use solver='cg'."
            )
        return [(too_large, never)]
    X = samples.X if isinstance(samples, Samples) else None
    entries = m * n if X is None else X.size
    pairs = entries**2 / (n if order < n else m)
    factoring = order**3 / 100 + 10 * order**2 + pairs / 2 + 2 * entries
    steps = factoring / (targets * (entries + 10_000))
    small = order <= tuning.SMALL_RIDGE_SYSTEM
    if X is None or X.is_sparse:  # With no penalty, a certificate would factor them in any case.
        factors = small and (X is None or (order == n and not penalised))
    else:
        factors = small or not X.is_mapped or tuning.MAPPED_ASPECT * order <= max(m, n)
    routes: list[tuple[Plan, float]] = []
    reason = "`solver` asked for it" if solver == "newton" else f"it has only {order} unknowns"
    if solver == "auto" and not factors and steps >= tuning.FEWEST_CG_STEPS:
        cheaper = Plan(CONJUGATE_GRADIENT, f"a factorisation would cost {steps:.0f} steps")
        routes.append((cheaper, tuning.CG_OVERRUN * steps))
        reason = "conjugate gradient proved too little"
    if order < n:
        routes.append((Plan(ROW_CHOLESKY, reason), never))
        reason = "the Gram matrix of the rows proved too little"
    last = Plan(CHOLESKY, reason) if n <= tuning.LARGEST_RIDGE_SYSTEM else too_large
    return [*routes, (last, never)]


def for_plain_ridge(samples: Parts, alpha: float, solver: str) -> Plan | None:
    """The plan for a penalty of alpha |w|^2, if X's kernels can follow it with no set-up."""
    if not isinstance(samples, Samples):
        return None
    m, n = samples.shape
    if samples.X.has_normal_equations:
        route = CHOLESKY if n <= m else None
    else:
        suits = alpha and samples.y.size == m and takes_compiled_cg(samples)
        suits = suits and samples.X.size <= tuning.PLAIN_CG_ENTRIES
        route = CONJUGATE_GRADIENT if suits else None
    chosen = for_ridge(samples, n, n * bool(alpha), 1, solver)[0][0] if route else None
    return chosen if chosen and chosen.route == route else None


def ridge_order(samples: Parts, n: int, penalised: int) -> int:
    """That of the Gram matrix for n columns, of which so many are penalised."""
    return min(samples.shape[0], n) if penalised in (0, n) and not samples.is_remote else n


def is_small_ridge(samples: Samples) -> bool:
    m, n = samples.shape
    small = m * n <= tuning.SMALL_RIDGE_ENTRIES and m * n * n <= tuning.SMALL_RIDGE_PRODUCTS
    return small and samples.y.size == m


def takes_compiled_cg(samples: Parts) -> bool:
    """Whether X is here as CSR, and one pass over it does not hold up Ctrl-C."""
    if not (isinstance(samples, Samples) and 0 < samples.X.size <= tuning.COMPILED_CG_ENTRIES):
        return False
    return samples.X.by_rows and samples.X.unsorted_rows() is not None


def takes_rough_gram(terms: int, order: int) -> bool:
    """Whether a float32 sum of so many outer products saves more than the further passes cost."""
    large = order >= tuning.ROUGH_GRAM_ORDER and terms * order * order >= tuning.SMALL_GRAM
    return large and terms >= tuning.ROUGH_GRAM_ASPECT * order
