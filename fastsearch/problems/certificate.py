"""The proof that comes with every fit: dual <= optimum <= primal."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import inf, isnan

NO_BOUND = "no dual bound exists"
NOT_CONVEX = "the loss is not convex, so there is no duality gap and the optimum may be local"


@dataclass(frozen=True)
class Certificate:
    """How far a model can be from the optimum of its objective.

    Attributes
    ----------
    primal : the objective at the model's coefficients.
    dual : a lower bound on the optimum; NaN where the problem has none.
    gap : primal - dual, which bounds the distance to the optimum.
    kkt_violation : the largest violation of the optimality conditions.
    converged : whether the model meets its tolerance.
    message : the verdict in words.

    Examples
    --------
    >>> from fastsearch import Lasso
    >>> proof = Lasso(alpha=0.5).fit([[0], [1], [2], [3]], [0, 2, 4, 6]).certificate_
    >>> round(proof.primal, 6), round(proof.dual, 6), proof.converged
    (0.9, 0.9, True)
    """

    primal: float
    dual: float
    gap: float
    kkt_violation: float
    converged: bool
    message: str

    def __str__(self) -> str:
        return (
            f"primal {self.primal:.10g}, dual {self.dual:.10g}, gap {self.gap:.2g}, "
            f"KKT violation {self.kkt_violation:.2g}. {self.message}"
        )


def from_gap(
    primal: float, gap: float, kkt_violation: float, tol: float, rounding: float = 0.0
) -> Certificate:
    """Judge gap / |primal| against tol. `rounding` is the least gap that float64 can resolve."""
    primal, gap = float(primal), max(float(gap), 0.0)
    relative = gap / abs(primal) if primal else gap
    converged = bool(gap <= tol * abs(primal) + rounding < inf)
    if not converged:
        message = f"Not converged: the relative gap {relative:.2g} is above tol={tol:g}."
    elif relative <= tol:
        message = f"Converged: the relative gap {relative:.2g} is within tol={tol:g}."
    else:
        message = f"Converged: the gap {gap:.2g} is within float64's rounding error."
    return Certificate(primal, primal - gap, gap, float(kkt_violation), converged, message)


def without_bound(
    primal: float, kkt_violation: float, measure: str, value: float, tol: float, why: str = NO_BOUND
) -> Certificate:
    """For a problem with no dual bound: judge the scale-free `measure` against tol instead."""
    converged = bool(value <= tol)
    verdict, side = ("Converged", "within") if converged else ("Not converged", "above")
    message = f"{verdict}: {why}; the {measure} {value:.2g} is {side} tol={tol:g}."
    nan = float("nan")
    return Certificate(float(primal), nan, nan, float(kkt_violation), converged, message)


def scaled(proof: Certificate, factor: float, slope: float) -> Certificate:
    """In units where the objective is `factor` times as large, and a violation `slope` times."""
    primal, dual, gap = factor * proof.primal, factor * proof.dual, factor * proof.gap
    return replace(
        proof, primal=primal, dual=dual, gap=gap, kkt_violation=slope * proof.kkt_violation
    )


def combine(parts: Sequence[Certificate]) -> Certificate:
    """The certificate of independent problems taken as one sum, such as several targets."""
    if len(parts) == 1:
        return parts[0]
    worst = max(parts, key=lambda c: (not c.converged, isnan(c.gap), c.gap / (abs(c.primal) or 1)))
    return Certificate(
        primal=sum(c.primal for c in parts),
        dual=sum(c.dual for c in parts),
        gap=sum(c.gap for c in parts),
        kkt_violation=max(c.kkt_violation for c in parts),
        converged=worst.converged,
        message=f"{worst.message} That is the worst of {len(parts)} problems.",
    )


def after_search(final: Certificate, folds: Iterable[Certificate]) -> Certificate:
    """The final fit's certificate, which stands as converged only if every fold's fit did."""
    short = next((fold for fold in folds if not fold.converged), None)
    if short is None:
        return final
    message = f"On a fold, so the choice may be off: {short.message} The final fit: {final.message}"
    return replace(final, converged=False, message=message)


def explain(certificate: Certificate, out_of_time: bool, out_of_iterations: bool) -> Certificate:
    """Add to an unconverged certificate why the solver stopped."""
    if certificate.converged:
        return certificate
    if out_of_time:
        reason = "The time ran out; raise max_time or go on from this model with warm_start."
    elif out_of_iterations:
        reason = "The iterations ran out; raise max_iter."
    else:
        reason = "Rounding error stops further progress; raise tol or the penalty."
    return replace(certificate, message=f"{certificate.message} {reason}")


def warn_unless_converged(certificate: Certificate, name: str) -> None:
    if not certificate.converged:
        from sklearn.exceptions import ConvergenceWarning

        warnings.warn(f"{name}: {certificate.message}", ConvergenceWarning, stacklevel=4)
