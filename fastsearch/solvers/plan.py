"""The choice of a route, from the problem's shape and the costs that its `Matrix` states."""

from dataclasses import dataclass
from math import log10
from typing import TYPE_CHECKING

import numpy as np

from fastsearch.data.blocks import ColumnBlock, most_gathered
from fastsearch.data.matrix import Matrix
from fastsearch.data.samples import Parts, Samples
from fastsearch.penalties.base import Penalty
from fastsearch.penalties.elastic_net import ElasticNetPenalty
from fastsearch.penalties.group import GroupPenalty
from fastsearch.solvers import tuning

if TYPE_CHECKING:
    from fastsearch.data.lines import Lines

PACKED_GRAM = "working set, coordinate descent on a growing Gram matrix"
STREAMED_GRAM = "working set, coordinate descent on a Gram matrix"
SWEEPS = "working set, coordinate descent on the columns"
DUAL_NEWTON = "working set, Newton on the dual"
GROUP_NEWTON = "working set, Newton on the groups' multipliers"
MATRIX_FREE = "working set, accelerated proximal gradient"
PROXIMAL_GRAM = "working set, proximal Newton on a Gram matrix"
PROXIMAL_SWEEPS = "working set, proximal Newton on the columns"
PROXIMAL_PRODUCTS = "working set, proximal Newton on Hessian products"
CHOLESKY = "Newton, Cholesky"
CONJUGATE_GRADIENT = "Newton, conjugate gradient"
ROW_CHOLESKY = "Newton, Cholesky on the Gram matrix of the rows"
DESCENT = "gradient descent"
NONNEGATIVE = "working set, coordinate descent within the bounds"
DUAL_SWEEPS = "coordinate ascent on the dual"
AUGMENTED_LAGRANGIAN = "Newton, on a hinge rounded by an augmented Lagrangian"


@dataclass(frozen=True)
class Plan:
    """How a model was fitted. Where the route changed on the way, this is the last.

    Attributes
    ----------
    route : the method.
    reason : why it was chosen.

    Examples
    --------
    >>> from fastsearch import LogisticRegression
    >>> LogisticRegression().fit([[0], [1], [2], [3]], [0, 1, 0, 1]).plan_.route
    'Newton, conjugate gradient'
    """

    route: str
    reason: str

    def __str__(self) -> str:
        return f"{self.route}: {self.reason}"


SMALL_GRAM = Plan("coordinate descent on the whole Gram matrix", "X has few columns")
SAMPLED_GRAM = Plan("coordinate descent on a sample's Gram matrix", "X is very tall")
SWEEPS_FIRST = Plan(SWEEPS, "sweeps converged before a Gram matrix could have been formed")
SMALL_LOGISTIC = Plan(CONJUGATE_GRADIENT, "X is small enough for one compiled loop on a copy")
AT_ONCE = Plan("none", "the start was already optimal")
SWEEPS_GAVE_WAY = Plan(AUGMENTED_LAGRANGIAN, "coordinate ascent had cost as much as this would")


def cholesky_cost(k: int) -> float:
    """Rough nanoseconds."""
    return k**3 / 60


def asked_for(route: str) -> Plan:
    return Plan(route, "`solver` asked for it")


def window(samples: Parts | None, vectors: int) -> int:
    """How many alphas one pass over X serves, if each needs that many vectors of rows."""
    if samples is None:
        return 8 * tuning.WINDOW
    if not isinstance(samples, Samples):
        return tuning.WINDOW
    m, n = samples.shape
    affordable = max(n // tuning.COLUMNS_PER_VECTOR, tuning.WINDOW_ENTRIES // m)
    return min(max(4 * affordable // vectors, 1), tuning.WINDOW)


def can_sweep(penalty: Penalty, sparse: bool, precise: bool) -> bool:
    """Whether a kernel sweeps such columns under that penalty."""
    if isinstance(penalty, ElasticNetPenalty):
        return sparse or not precise
    return isinstance(penalty, GroupPenalty) and not (sparse or precise)


def for_least_squares(
    samples: Parts | None, k: int, penalty: Penalty | None, precise: bool, crowded: bool
) -> Plan:
    """For k columns. With no `penalty` there are several untied targets, which cannot be swept."""
    if samples is None:
        return Plan(STREAMED_GRAM, "X is tall, so one Gram matrix stands for its rows")
    m, n = samples.shape
    X = samples.X if isinstance(samples, Samples) else None
    if X is not None and X.has_factors and _gram_suits_factors(X, k):
        return Plan(STREAMED_GRAM, f"sweeps are slow on factors, and {k} columns were needed")
    few_rows = m <= tuning.DUAL_ROWS and isinstance(penalty, ElasticNetPenalty)
    if X is not None and crowded and few_rows and k <= most_gathered(X, np.float64):
        return Plan(DUAL_NEWTON, "the columns in use outnumber the rows, so its system is smaller")
    if X is not None and penalty is not None and can_sweep(penalty, X.is_sparse, precise):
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


def is_small_lasso(X: Matrix, tol: float) -> bool:
    """Whether a plain elastic net takes short rounds of its own, outside the engine."""
    if is_narrow(X) or lasso_stride(X, tol) > 1:
        return True
    return not X.has_factors and X.size <= tuning.SMALL_LASSO_ENTRIES


def may_crowd_with_groups(X: Matrix, width: int, penalty: Penalty) -> bool:
    """Whether groups may come to need the float32 routes on the columns, however small X is."""
    m, n = X.shape
    wide = 2 * n > m and n * width > 2 * tuning.FEW_COLUMNS
    return wide and penalty.largest_group > 1 and not X.is_sparse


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


def first_trial(X: Matrix, small: bool) -> float:
    """The columns from which sweeps get a trial before their Gram matrix is formed."""
    if X.has_factors or not (small or X.is_sparse):
        return float("inf")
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


def gram_covers_all(X: Matrix) -> bool:
    """Whether a Gram matrix of all the columns costs little more than one of a few."""
    return X.has_factors and X.shape[1] ** 2 <= tuning.GRAM_ENTRIES_PER_CODE * X.size


def _gram_suits_factors(X: Matrix, k: int) -> bool:
    gram = X.gram_cost(k, X.shape[0]) + cholesky_cost(k)
    return k <= tuning.GRAM_COLUMNS and gram < tuning.PRODUCTS_PER_FACTOR_GRAM * X.product_cost()


def for_proximal_newton(k: int, block: ColumnBlock | None, sweeps: bool, on_path: bool) -> Plan:
    """For k unknowns. `sweeps` says whether the `block`, if there is one, can be swept."""
    fits = k <= tuning.LARGEST_PROXIMAL_GRAM
    if block is not None and sweeps:
        gram = block.gram_cost(k) + cholesky_cost(k)
        allowed = tuning.SWEEPS_PER_KEPT_GRAM if on_path else tuning.SWEEPS_PER_GRAM
        dear = gram > max(allowed * block.sweep_cost(k), tuning.CHEAP_NANOSECONDS)
        if not fits or (dear and not (block.X.has_factors and _gram_suits_factors(block.X, k))):
            return Plan(
                PROXIMAL_SWEEPS, f"a Gram matrix of {k} columns would cost more than sweeps"
            )
    if fits:
        return Plan(PROXIMAL_GRAM, f"the penalty has kinks, and {k} coefficients were in play")
    return Plan(PROXIMAL_PRODUCTS, f"a Hessian of {k} coefficients would take too much memory")


def steps_per_gram(k: int, block: ColumnBlock | None) -> float:
    """The extra steps on an old Gram matrix of k unknowns that cost as much as renewing it."""
    if block is None or not len(block):
        return tuning.STEPS_PER_HESSIAN
    step = tuning.STEP_NANOSECONDS + block.sweep_cost(len(block)) + k * k
    return (block.gram_cost(k) + cholesky_cost(k)) / step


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
    sharing = 4 + 2 * products(1, n) if K > 1 and n <= tuning.LARGEST_SYSTEM else never
    why = f"would cost {cost:.0f} products with it" if fits else "is too large to factor"
    return Plan(CONJUGATE_GRADIENT, f"the Hessian {why}"), sharing, 2 * cost


def takes_sketch(m: int, unknowns: int) -> bool:
    """Whether a sketch of the rows gives Newton's method a good start."""
    return m > tuning.SKETCH_ROWS * tuning.SKETCH_STRIDE * unknowns


def may_start_by_dual(samples: Parts) -> bool:
    """Whether the rows are here and sparse, with no factors to precondition Newton's steps."""
    if not isinstance(samples, Samples) or samples.has_offset:
        return False
    return samples.X.is_sparse and not samples.X.has_factors


def is_small_logistic(samples: Samples, K: int) -> bool:
    """Whether Newton's method runs in one compiled loop on a copy of X, for K scores.

    The loop keeps fewer vectors of scores than the general one does, which the copy may take up.
    """
    X, (m, n) = samples.X, samples.shape
    has_shortcut = X.has_factors or takes_sketch(m, (n + 1) * K)  # A preconditioner, or a sketch.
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


def _nanoseconds(part: Samples, n: int, K: int) -> tuple[float, float]:
    """The costs of one product with the Hessian, and of one weighted Gram matrix."""
    rows = min(part.shape[0], 12 * tuning.ROWS_PER_COLUMN * n)
    return part.X.product_cost(K), part.X.gram_cost(n, rows)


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


def is_small_ridge(samples: Samples) -> bool:
    m, n = samples.shape
    small = m * n <= tuning.SMALL_RIDGE_ENTRIES and m * n * n <= tuning.SMALL_RIDGE_PRODUCTS
    return small and samples.y.size == m


def sparse_parts(X: Matrix) -> int:
    """The parts of a compiled loop's pass over X, each of which has its own sums."""
    most = X.size // max(tuning.PART_ENTRIES, tuning.ENTRIES_PER_SUM * X.shape[1])
    return max(min(most, X.context.team.free), 1) if X.is_sparse else 1


def takes_compiled_cg(samples: Parts) -> bool:
    """Whether X is here as CSR, and one pass over it does not hold up Ctrl-C."""
    if not (isinstance(samples, Samples) and 0 < samples.X.size <= tuning.COMPILED_CG_ENTRIES):
        return False
    return samples.X.by_rows and samples.X.sparse_rows() is not None


def takes_rough_gram(terms: int, order: int) -> bool:
    """Whether a float32 sum of so many outer products saves more than the further passes cost."""
    large = order >= tuning.ROUGH_GRAM_ORDER and terms * order * order >= tuning.SMALL_GRAM
    return large and terms >= tuning.ROUGH_GRAM_ASPECT * order


def ridge_order(samples: Parts, n: int, penalised: int) -> int:
    """That of the Gram matrix for n columns, of which so many are penalised."""
    return min(samples.shape[0], n) if penalised in (0, n) and not samples.is_remote else n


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


def has_compiled_hinge(X: Matrix) -> bool:
    """Whether Newton's method on a squared hinge may run in compiled calls."""
    m, n = X.shape
    if X.is_sparse:
        return X.size + m + n <= tuning.COMPILED_HINGE_ENTRIES[True]
    fits = m * (n + 8) <= tuning.COMPILED_HINGE_ENTRIES[False]
    return fits and n <= min(max(m, tuning.FEW_HINGE_COLUMNS), tuning.COMPILED_HINGE_COLUMNS)


def compresses_for_hinge(lines: "Lines") -> bool:
    """Whether a dense X is mostly zeros, so that compiled steps are quicker on it as CSR."""
    X = lines.X
    if X.is_sparse or (X.shape[1] <= tuning.FEW_HINGE_COLUMNS and has_compiled_hinge(X)):
        return False
    return lines.density < 1 and lines.density * X.size < tuning.COMPILED_HINGE_ENTRIES[True]


def compiled_hinge_cost(X: Matrix, stiffness: float, separable: bool) -> tuple[float, bool]:
    """Rough nanoseconds for one machine, and whether to factor its Hessians.

    `stiffness` is 2 C |x|^2. If the rows may be `separable`, few stay in play when X is near
    square, and the steps are many.
    """
    m, n = X.shape
    root = min(stiffness**0.5, 50)
    steps = tuning.COMPILED_HINGE_STEPS * (1 + separable * min(root / 10, 2) * min(n / m, 1))
    if not X.is_sparse:
        return steps * (n**3 / 130 + m * (n / 3 + 10)) + m * n * n / 40 + 1e4, True
    product = _hinge_product_cost(X)
    factored = steps * (n**3 / 84 + 2 * product) + 1.2 * X.size**2 / m
    products = (20 + 7 * min(root, 20)) * (1 + separable * max(1.5, 0.4 * root) * n / m) * product
    if factored < products and n <= tuning.COMPILED_HINGE_COLUMNS:
        return factored, True
    return products, False


def solves_band_by_rows(rows: int, n: int) -> bool:
    """Whether Newton's equations for so many curved rows are factored by rows."""
    return rows < min(tuning.ROWS_FORM_SHARE * n, tuning.MOST_BAND_ROWS, tuning.MOST_COPIED / n)


def compiled_hinge_steps(X: Matrix, products: int) -> float:
    """The compiled steps of so many products each that cost as much as a fit by exact steps on the
    rows. On raw columns conjugate gradient is cut short, and its steps gain little."""
    m, n = X.shape
    if not (products and solves_band_by_rows(m, n)):
        return float("inf")
    exact = tuning.NEWTON_STEPS[True] * (m * n * (m / 20 + 5) + tuning.HINGE_STEP_NANOSECONDS)
    return tuning.NEWTON_STEPS[True] + exact / (products * _hinge_product_cost(X))


def _hinge_product_cost(X: Matrix) -> float:
    return 0.9 * X.size + 8 * X.shape[0] + 4 * X.shape[1]


def sample_stride(X: Matrix) -> int:
    """Newton's method starts on every so many rows. It is odd, lest it meet a period of 2."""
    m, n = X.shape
    stride = m // (tuning.SAMPLE_ROWS_PER_COLUMN * n + tuning.SAMPLE_ROWS) | 1
    return stride if stride >= tuning.LEAST_STRIDE else 1


def for_hinge(
    lines: "Lines", squared: bool, cost: float, classes: int, machines: int, separable: bool
) -> tuple[Plan, float]:
    """For rows of that mean cost, and that many classes in one problem. With the plan come the
    passes over X that coordinate ascent may take before Newton's method takes over."""
    X, (m, n) = lines.X, lines.X.shape
    if squared and has_compiled_hinge(X):
        return _for_compiled_hinge(lines, 2 * cost * lines.mean_square, machines, separable)
    if classes == 1 and not X.is_sparse and sample_stride(X) > 1:
        return Plan(AUGMENTED_LAGRANGIAN, "X is so tall that a sample takes most of the steps"), 0
    order = n * classes
    step = X.product_cost(classes) + 30 * m * classes + tuning.HINGE_STEP_NANOSECONDS
    if order <= tuning.LARGEST_HINGE_SYSTEM:
        step += X.gram_cost(n, m // 3) * classes + cholesky_cost(min(order, 2 * m))
    else:
        step += tuning.PRODUCTS_PER_STEP * X.product_cost(classes)
    passes = tuning.NEWTON_STEPS[squared] * step / lines.sweep_cost(classes)
    stiffness = 2 * cost * lines.mean_square * (m > tuning.SEPARABLE_ROWS * n)
    expected = tuning.LEAST_PASSES + tuning.PASSES_PER_STIFFNESS[squared] * stiffness
    reason = f"Newton's method costs about {passes:.0f} sweeps over X"
    if expected > passes and order <= tuning.LARGEST_HINGE_SYSTEM:
        return Plan(AUGMENTED_LAGRANGIAN, f"{reason}, and coordinate ascent {expected:.0f}"), 0
    return Plan(DUAL_SWEEPS, reason), passes


def _for_compiled_hinge(
    lines: "Lines", stiffness: float, machines: int, separable: bool
) -> tuple[Plan, float]:
    m, n = lines.X.shape
    lanes = min(machines, tuning.MOST_LANES) if lines.X.is_sparse else 1
    passes = lanes * compiled_hinge_cost(lines.X, stiffness, separable)[0] / lines.sweep_cost(lanes)
    # On wide X the rows' own Gram matrix conditions the dual, however stiff the loss.
    expected = 6 + min(2.5 * stiffness, 30 * max(m / n, 1) ** 1.5)
    reason = f"Newton's method costs about {passes:.0f} sweeps over X"
    if expected > passes or n <= tuning.FEW_HINGE_COLUMNS:
        return Plan(AUGMENTED_LAGRANGIAN, f"{reason}, and coordinate ascent {expected:.0f}"), 0
    return Plan(DUAL_SWEEPS, reason), min(passes, tuning.SWEEPS_OVERRUN * expected)


def shares_machines(X: Matrix, machines: int, long_calls: bool) -> bool:
    """Whether those machines gain from separate threads."""
    work = X.size * (machines * (1 + 3 * X.is_sparse) if long_calls or X.is_sparse else 1)
    return work >= tuning.SHARED_MACHINES


def lane_groups(machines: list[int], threads: int) -> list[list[int]]:
    """The machines in equal groups that share their passes over X, as many for each thread."""
    count = min(threads * -(-len(machines) // (tuning.MOST_LANES * threads)), len(machines))
    return [machines[k::count] for k in range(count)]
