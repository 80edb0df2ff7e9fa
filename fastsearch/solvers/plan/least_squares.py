"""Routes for least squares on a working set, and for the small Lasso."""

from math import inf, log10, sqrt

import numpy as np

from fastsearch.data.blocks import ColumnBlock, most_gathered
from fastsearch.data.matrix import Matrix
from fastsearch.data.samples import Parts, Samples
from fastsearch.penalties.base import Penalty
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.penalties.group import GroupPenalty
from fastsearch.problems.sufficient import is_tall
from fastsearch.solvers import tuning
from fastsearch.solvers.plan.base import (
    Plan,
    cholesky_cost,
)
from fastsearch.solvers.plan.working_set import can_sweep, gram_suits_factors

PACKED_GRAM = "working set, coordinate descent on a growing Gram matrix"
STREAMED_GRAM = "working set, coordinate descent on a Gram matrix"
SWEEPS = "working set, coordinate descent on the columns"
DUAL_NEWTON = "working set, Newton on the dual"
GROUP_NEWTON = "working set, Newton on the groups' multipliers"
MATRIX_FREE = "working set, accelerated proximal gradient"

SMALL_GRAM = Plan("coordinate descent on the whole Gram matrix", "X has few columns")
SAMPLED_GRAM = Plan("coordinate descent on a sample's Gram matrix", "X is very tall")
SWEEPS_FIRST = Plan(SWEEPS, "sweeps converged before a Gram matrix could have been formed")


def for_least_squares(
    samples: Parts | None, k: int, penalty: Penalty | None, precise: bool, crowded: bool
) -> Plan:
    """For k columns. With no `penalty` there are several untied targets, which cannot be swept."""
    if samples is None:
        return Plan(STREAMED_GRAM, "X is tall, so one Gram matrix stands for its rows")
    m, n = samples.shape
    X = samples.X if isinstance(samples, Samples) else None
    if X is not None and X.has_factors and gram_suits_factors(X, k):
        return Plan(STREAMED_GRAM, f"sweeps are slow on factors, and {k} columns were needed")
    few_rows = m <= tuning.DUAL_ROWS and isinstance(penalty, ElasticNetPenalty)
    if X is not None and crowded and few_rows and k <= most_gathered(X, np.float64):
        return Plan(DUAL_NEWTON, "the columns in use outnumber the rows, so its system is smaller")
    if X is not None and penalty is not None and can_sweep(penalty, X, precise):
        if X.is_sparse and not (k <= tuning.GRAM_COLUMNS and (precise or n * n <= X.size)):
            return Plan(SWEEPS, "X is sparse, and its Gram matrix would be larger than it")
        if not X.is_sparse and crowded and k <= most_gathered(X):
            few_rows = m <= max(tuning.DUAL_ROWS, min(tuning.GROUP_ROWS, n // 2))
            if few_rows and isinstance(penalty, GroupPenalty):
                return Plan(GROUP_NEWTON, "a system of the rows is smaller than the columns' is")
            return Plan(SWEEPS, "the columns in use outnumber the rows, and sweeps converge soon")
    if k > tuning.GRAM_COLUMNS and 8 * k * k > m * n:
        return Plan(MATRIX_FREE, f"a Gram matrix of {k} columns would take too much memory")
    if X is not None and n > tuning.FEW_COLUMNS and k <= X.most_packed():
        return Plan(PACKED_GRAM, f"{k} of the {n} columns were needed, few enough to keep packed")
    return Plan(STREAMED_GRAM, f"one pass over the rows forms it for the {k} columns needed")


def column_quota(
    samples: Parts, penalty: Penalty, width: int, support: int, held: int, route: str, crowded: bool
) -> int:
    """How many columns a round admits beside the `held` ones. `route` is that of a few columns."""
    m, n = samples.shape
    X = samples.X if isinstance(samples, Samples) else None
    few = tuning.FEW_COLUMNS * min(penalty.largest_group // width, 4)
    if _sends_grams(samples):  # Every part sends its own, so keep it small.
        return max(support, few)
    if X is not None and X.is_sparse:
        return max(2 * support, 4 * few) if n * n > X.size else n
    if X is None or n <= tuning.FEW_COLUMNS or route == STREAMED_GRAM:
        # Each extension starts afresh, so take as many as cost a few passes to multiply.
        return max(int(20 * sqrt(n)), 2 * held)
    if crowded and isinstance(penalty, GroupPenalty):
        return max(min(support // 2, most_gathered(X) - held), few)
    if crowded:
        return max(2 * support, few)
    return max(support // 2, few, min(m // 3, int(2.5 * sqrt(n))))


def starts_precise(samples: Parts | None, width: int, penalty: Penalty, small: bool) -> bool:
    """Whether the quadratic is float64 from the first round, which may be the `small` Lasso's."""
    if not isinstance(samples, Samples):
        return samples is None or not _sends_grams(samples)
    X = samples.X
    gains_nothing = X.size < tuning.SMALL_ENTRIES or (small and X.is_sparse)
    return gains_nothing and not _may_crowd_with_groups(X, width, penalty)


def _sends_grams(samples: Parts) -> bool:
    return samples.is_remote and not is_tall(samples)


def _may_crowd_with_groups(X: Matrix, width: int, penalty: Penalty) -> bool:
    """Whether groups may come to need the float32 routes on the columns, however small X is."""
    m, n = X.shape
    wide = 2 * n > m and n * width > 2 * tuning.FEW_COLUMNS
    return wide and penalty.largest_group > 1 and not X.is_sparse


def first_trial(X: Matrix, small: bool) -> float:
    """The columns from which sweeps get a trial before their Gram matrix is formed."""
    if X.has_factors or not (small or X.is_sparse) or max(X.shape) <= tuning.FEW_LINES:
        return inf
    return 0 if small and X.is_sparse else tuning.SWEPT_COLUMNS


def trial_sweeps(block: ColumnBlock, support: int | None) -> float:
    """The sweeps of a block that cost as much as one solve on its Gram matrix. Along a path, the
    `support` is known, and several alphas share the matrix and its factor."""
    k = len(block)
    cost = tuning.TRIAL_SHARE * (block.gram_cost(k) + cholesky_cost(k))
    if support is not None:
        cost = (
            block.gram_cost(k) / tuning.WINDOW + cholesky_cost(support) / tuning.ALPHAS_PER_FACTOR
        )
        cost += 2 * k * support
    return min(cost / block.sweep_cost(k), tuning.MOST_SWEEPS)


def sweeps_per_multipliers(m: int, k: int, width: int, groups: int) -> float:
    """The sweeps of k coordinates that cost as much as a first Newton solve on their groups."""
    factors = m * m * (k / width + 2 * groups) / 100 + groups**2 * (m / 80 + 4)
    factors += cholesky_cost(m) + 2 * cholesky_cost(groups)
    return tuning.MULTIPLIER_SWEEPS + factors / (k * (20 + m / 5) + 2e4)


def group_costs(k: int, support: int, width: int) -> tuple[float, float, float]:
    """Rough nanoseconds on a Gram matrix of k columns in groups: for a sweep, for a Newton step on
    the `support`, and for its factor."""
    sweep = k * 10 + (support + 1) * (30 + 10 * width + k * (1 + width / 2) / 10)
    step = tuning.STEP_NANOSECONDS + (k * k + support**2) * (1 + width / 4) / 4
    factor = (tuning.STEP_NANOSECONDS + 5 * support**2 + cholesky_cost(support)) * min(2 * width, 5)
    return sweep, step, factor / 2 if support <= tuning.LARGEST_GROUP_STEP else inf


def is_small_lasso(X: Matrix, tol: float) -> bool:
    """Whether a plain elastic net takes short rounds of its own, outside the engine."""
    if is_narrow(X) or lasso_stride(X, tol) > 1:
        return True
    return not X.has_factors and X.size <= tuning.SMALL_LASSO_ENTRIES


def small_lasso_takes_all(X: Matrix, near: int) -> bool:
    """Whether a round admits every column, when so many are near their threshold."""
    return X.is_sparse and near > X.shape[1] // tuning.COLUMNS_PER_NEAR


def small_lasso_quota(X: Matrix, support: int) -> int:
    """The most columns that a round admits."""
    return X.shape[1] if X.is_sparse else 2 * max(support, tuning.FEW_COLUMNS)


def outgrows_small_lasso(X: Matrix, support: int, k: int) -> bool:
    """Whether k columns with that support need the engine's routes for a crowded working set."""
    m = X.shape[0]
    return not X.is_sparse and 2 * support > m and k > 2 * m


def is_narrow(X: Matrix) -> bool:
    """Whether the Gram matrix of all the columns costs less than choosing among them."""
    m, n = X.shape
    cheap = n <= tuning.FEW_COLUMNS or (m + n) * n * n <= tuning.WHOLE_GRAM
    return X.has_normal_equations and cheap


def lasso_stride(X: Matrix, tol: float) -> int:
    """The Gram matrix comes from every so many rows. It is odd, lest it meet a period of 2."""
    m, n = X.shape
    passes = 1 - log10(tol + 1e-16)  # Those that a sample adds: one for each digit.
    pays = tuning.COLUMNS_PER_PASS * max(passes, 2) <= n <= m**0.5
    suits = pays and X.has_normal_equations and not X.is_mapped
    return (m // (tuning.LASSO_ROWS_PER_COLUMN * n) | 1) if suits else 1
