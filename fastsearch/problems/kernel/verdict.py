"""Whether a point of a kernel machine's dual has converged: LIBSVM's rule, and a small gap.

LIBSVM's rule bounds the KKT violation in the units of the scores, so alone it proves nothing when
the targets are tiny or the multipliers' bounds are huge.
"""

from math import inf, nan
from sys import float_info

import numpy as np

from fastsearch.problems.certificate import Certificate
from fastsearch.problems.kernel.dual import Dual, Norm, Survey
from fastsearch.runtime.arrays import Array

LARGEST_GAP = 0.01  # Relative to the primal objective.
# Relative to the points' length. The first is that of an SVC whose C is in the thousands, and the
# square of the second is near float64's limit.
THIN_MARGIN = 1e-4
THINNEST_MARGIN = 1e-6


def tolerance_unit(dual: Dual) -> float:
    """What a solver multiplies tol by, so that tiny targets are fitted as well as large ones."""
    if not dual.regression:
        return 1.0
    weights = np.sign(dual.high) if dual.hard else dual.high
    weights = weights / weights.sum()
    mean = float((weights * dual.y).sum())
    spread = float((weights * abs(dual.y - mean)).sum())
    # Below rounding error the targets are constant. A normal's deviation is 1.25 mean distances.
    return min(1.25 * spread, 1.0) if spread > 1e-14 * abs(mean) else 1.0


def is_thin(dual: Dual, value: float, diagonal: float, margin: float = THIN_MARGIN) -> bool:
    """Whether a homogeneous problem's |w| / |b|_1 is below that share of the points' length.

    It bounds the distance that the machine separates, and falls as the objective `value` rises.
    """
    mass = dual.total if dual.total > 0 else dual.radius
    return dual.homogeneous and abs(2 * value) <= (margin * mass) ** 2 * diagonal


def certificate(
    dual: Dual,
    survey: Survey,
    tol: float,
    definite: bool,
    weights: tuple[Array, Array] | None = None,
    largest_gap: float = LARGEST_GAP,
) -> Certificate:
    """Judge this point of a whole problem, with the survey's intercept.

    A linear kernel's `weights` are the w that gave the residuals, and X'b, which may differ.
    """
    violation = max(survey.top, survey.intercept) - min(survey.bottom, survey.intercept)
    primal, bound = _bounds(dual, survey, weights)
    relative = _relative(primal, bound, survey)
    return of_figures(primal, bound, relative, violation, tol, definite, largest_gap)


def of_figures(
    primal: float,
    bound: float,
    relative: float,
    violation: float,
    tol: float,
    definite: bool,
    largest_gap: float,
) -> Certificate:
    kkt = f"the KKT violation {violation:.2g} is"
    gap = "the relative gap" if definite else "the relative first-order gain"
    converged = bool(violation <= tol and relative <= largest_gap)
    if converged:
        message = f"Converged: {kkt} within tol={tol:g}, and {gap} is {relative:.2g}."
    elif violation <= tol:
        message = f"Not converged: {gap} {relative:.2g} is above {largest_gap:g}."
    else:
        message = f"Not converged: {kkt} above tol={tol:g}."
    if not definite:
        message += " The kernel is indefinite, so no dual bound exists."
        bound = nan
    return Certificate(primal, bound, primal - bound, violation, converged, message)


def relative_gap(dual: Dual, survey: Survey) -> float:
    return _relative(*_bounds(dual, survey), survey)


def _bounds(
    dual: Dual, survey: Survey, weights: tuple[Array, Array] | None = None
) -> tuple[float, float]:
    """The primal objective and the dual one."""
    bound = survey.value
    mismatch = 0.0
    if weights is not None:
        w, from_dual = weights
        error = w - from_dual
        bound += float(from_dual @ error) / 2
        mismatch = float(error @ error) / 2
    primal = _hard_primal(dual, survey) if dual.hard else bound + dual.gap(survey) + mismatch
    return primal, min(bound, primal)


def _relative(primal: float, bound: float, survey: Survey) -> float:
    rounding = 4 * float_info.epsilon * (abs(survey.intercept) + abs(survey.epsilon))
    if primal == bound or (survey.largest == 0 and 0 < survey.violation <= rounding):
        return 0.0  # In the second case, the tube holds every target but for rounding.
    return (primal - bound) / abs(primal) if 0 < abs(primal) < inf else inf


def without_margin(dual: Dual, found: Certificate) -> Certificate:
    """For a homogeneous problem whose optimum is w = 0 or nearly, so that the model is noise."""
    advice = (
        "the classes overlap too much for this nu; raise nu"
        if dual.norm == Norm.FIXED
        else "the rows surround the kernel's origin; use the rbf kernel, or raise nu"
    )
    message = f"Not converged: no margin exists, or only one too thin to find, since {advice}."
    return Certificate(found.primal, found.dual, found.gap, found.kkt_violation, False, message)


def _hard_primal(dual: Dual, survey: Survey) -> float:
    """|w|^2 / 2, with (w, intercept) scaled to put the nearest row exactly on its margin."""
    if dual.regression:
        return dual.squared_norm / 2  # No scaling helps: its errors are the KKT violation.
    margins = dual.y * (dual.y - dual.residual + survey.intercept)
    margin = float(margins[dual.low < dual.high].min())
    return dual.squared_norm / (2 * margin**2) if margin > 0 else inf
