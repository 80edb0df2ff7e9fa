"""Routes for proximal Newton steps on a working set."""

from bisect import bisect_left

from fastsearch.data.blocks import ColumnBlock
from fastsearch.data.matrix import Matrix
from fastsearch.data.samples import Parts, Samples
from fastsearch.penalties.base import Penalty
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.solvers import tuning
from fastsearch.solvers.plan.base import Plan, cholesky_cost
from fastsearch.solvers.plan.working_set import gram_suits_factors

PROXIMAL_GRAM = "working set, proximal Newton on a Gram matrix"
PROXIMAL_SWEEPS = "working set, proximal Newton on the columns"
PROXIMAL_PRODUCTS = "working set, proximal Newton on Hessian products"


def for_proximal_newton(k: int, block: ColumnBlock | None, sweeps: bool, on_path: bool) -> Plan:
    """For k unknowns. `sweeps` says whether the `block`, if there is one, can be swept."""
    fits = k <= tuning.LARGEST_PROXIMAL_GRAM
    if block is not None and sweeps:
        gram = block.gram_cost(k) + cholesky_cost(k)
        allowed = tuning.SWEEPS_PER_KEPT_GRAM if on_path else tuning.SWEEPS_PER_GRAM
        dear = gram > max(allowed * block.sweep_cost(k), tuning.CHEAP_NANOSECONDS)
        if not fits or (dear and not (block.X.has_factors and gram_suits_factors(block.X, k))):
            return Plan(
                PROXIMAL_SWEEPS, f"a Gram matrix of {k} columns would cost more than sweeps"
            )
    if fits:
        return Plan(PROXIMAL_GRAM, f"the penalty has kinks, and {k} coefficients were in play")
    return Plan(PROXIMAL_PRODUCTS, f"a Hessian of {k} coefficients would take too much memory")


def compiled_proximal_limit(
    block: ColumnBlock, penalty: Penalty, precise: bool, on_path: bool
) -> int:
    """The most unknowns for the compiled loop, which has only Gram matrices; 0 if it cannot run."""
    if block.X.is_sparse or block.X.has_factors or not isinstance(penalty, ElasticNetPenalty):
        return 0

    def outgrown(k: int) -> bool:
        return for_proximal_newton(k, block, not precise, on_path).route != PROXIMAL_GRAM

    return bisect_left(range(1, tuning.LARGEST_PROXIMAL_GRAM + 1), True, key=outgrown)


def proximal_parts(X: Matrix) -> int:
    """Of the rows, for the compiled loop's passes."""
    m, n = X.shape
    most = min(m // tuning.PART_ROWS, X.size // tuning.PART_ENTRIES, 1 + n // 4)
    return max(min(most, X.context.team.free), 1)


def shares_derivatives(X: Matrix, parts: int) -> bool:
    """Whether each part's rows repay a call into Python, for which the threads take turns."""
    return parts > 1 and X.shape[0] >= parts * tuning.SHARED_LOSS_ROWS


def shares_proximal_passes(block: ColumnBlock) -> bool:
    """Whether they are long enough yet to wake helpers for."""
    return block.size >= tuning.PART_ENTRIES


def proximal_starts_precise(X: Matrix) -> bool:
    """Whether float32 would save nothing. Codes are not rounded, so with factors it never does."""
    return X.has_factors or X.size < tuning.SMALL_ENTRIES


def gains_by_continuation(X: Matrix) -> bool:
    """On text, the round that continuation adds cost a seventh more than it saved."""
    return not X.is_sparse or X.has_factors


def is_light_path(X: Matrix) -> bool:
    """Whether a path admits every column at once."""
    return X.is_sparse and X.size + X.shape[1] < tuning.LIGHT_ENTRIES


def steps_per_gram(
    k: int, block: ColumnBlock | None, samples: Parts | None, grouped: bool
) -> float:
    """The extra steps on an old Gram matrix of k unknowns that cost as much as renewing it."""
    if block is not None and len(block):
        gram, products = block.gram_cost(k), block.sweep_cost(len(block))
    elif block is None and isinstance(samples, Samples):
        gram, products = samples.shape[0] * k * (4 + k / 80), 2 * samples.X.product_cost()
    else:
        return tuning.STEPS_PER_HESSIAN
    gram += cholesky_cost(k) + tuning.STEP_NANOSECONDS * tuning.RENEWAL_STEPS[grouped]
    return gram / (tuning.STEP_NANOSECONDS + products + k * k)


def gram_covers_all(X: Matrix) -> bool:
    """Whether a Gram matrix of all the columns costs little more than one of a few."""
    return X.has_factors and X.shape[1] ** 2 <= tuning.GRAM_ENTRIES_PER_CODE * X.size
