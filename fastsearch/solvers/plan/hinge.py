"""Routes for linear support vector machines."""

from typing import TYPE_CHECKING

from fastsearch.data.matrix import Matrix
from fastsearch.solvers import tuning
from fastsearch.solvers.plan.base import (
    Plan,
    cholesky_cost,
)

if TYPE_CHECKING:
    from fastsearch.data.lines import Lines

DUAL_SWEEPS = "coordinate ascent on the dual"
AUGMENTED_LAGRANGIAN = "Newton, on a hinge rounded by an augmented Lagrangian"

SWEEPS_GAVE_WAY = Plan(AUGMENTED_LAGRANGIAN, "coordinate ascent had cost as much as this would")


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


def solves_band_by_rows(rows: int, n: int) -> bool:
    """Whether Newton's equations for so many curved rows are factored by rows."""
    return rows < min(tuning.ROWS_FORM_SHARE * n, tuning.MOST_BAND_ROWS, tuning.MOST_COPIED / n)


def copies_band(X: Matrix, rows: int) -> bool:
    """Whether conjugate gradient runs on a copy of so many curved rows."""
    room = max(X.size // tuning.ROWS_PER_COPIED, tuning.BAND_ENTRIES)
    return X.is_sparse or rows * X.shape[1] <= room


def copies_split_rows(X: Matrix, rows: int) -> bool:
    """The same for the rows that Crammer and Singer's loss splits between classes."""
    return X.is_sparse or tuning.ROWS_PER_SPLIT * rows < X.shape[0]


def finishes_on_near_rows(X: Matrix, squared: bool) -> bool:
    """Whether a copy of the rows near the margin would hold several for each column."""
    m, n = X.shape
    return not (squared or X.is_sparse) and m >= tuning.ROWS_PER_COPIED * (8 * n + 500)


def sample_stride(X: Matrix) -> int:
    """Newton's method starts on every so many rows. It is odd, lest it meet a period of 2."""
    m, n = X.shape
    stride = m // (tuning.SAMPLE_ROWS_PER_COLUMN * n + tuning.SAMPLE_ROWS) | 1
    return stride if stride >= tuning.LEAST_STRIDE else 1


def shares_machines(X: Matrix, machines: int, long_calls: bool) -> bool:
    """Whether those machines gain from separate threads."""
    work = X.size * (machines * (1 + 3 * X.is_sparse) if long_calls or X.is_sparse else 1)
    return work >= tuning.SHARED_MACHINES


def lane_groups(machines: list[int], threads: int) -> list[list[int]]:
    """The machines in equal groups that share their passes over X, as many for each thread."""
    count = min(threads * -(-len(machines) // (tuning.MOST_LANES * threads)), len(machines))
    return [machines[k::count] for k in range(count)]
