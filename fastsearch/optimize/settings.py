"""Read `minimize`'s method and options, ours or SciPy's, into one record."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields
from math import inf
from numbers import Real
from typing import Any

import numpy as np
from scipy.optimize import OptimizeWarning

from fastsearch.optimize.descent import METHODS
from fastsearch.optimize.progress import RULES
from fastsearch.runtime import rules
from fastsearch.runtime.rules import ParameterError, check_all

DEFAULT_TOL = 1e-8
# SciPy's programs ask for 1e-15 to mean "go on while it helps". Rounding would make that a failure.
LEAST_SCIPY_TOL = 1e-10

# The nearest of our methods, where there are no constraints. None leaves the choice to us.
SCIPY_METHODS = {
    "bfgs": "lbfgs",
    "l-bfgs-b": "lbfgs",
    "slsqp": "lbfgs",
    "newton-cg": "newton",
    "tnc": "lbfgs",
    "dogleg": "newton",
    "trust-ncg": "newton",
    "trust-krylov": "newton",
    "trust-exact": "newton",
    "trust-constr": None,
}
_NO_COUNTERPART = {
    "nelder-mead": "newton",
    "powell": "coordinate",
    "cobyla": "sqp",
    "cobyqa": "sqp",
}
_TOLERANCES = ("gtol", "ftol", "xtol", "xrtol")
_RENAMED = {"maxfev": "maxfun", "verbose": "disp", "return_all": "record"}
# These tune the insides of SciPy's methods, and have no bearing on ours or on the answer.
_NAMES = """accuracy barrier_tol c1 c2 direc eta factorization_method hess_inv0 inexact
    initial_barrier_parameter initial_barrier_tolerance initial_constr_penalty initial_tr_radius
    initial_trust_radius iprint maxCGit maxls max_trust_radius mesg_num minfev norm offset rescale
    scale sparse_jacobian stepmx subproblem_maxiter workers"""
_WITHOUT_EFFECT = frozenset(_NAMES.split())

_METHOD = rules.NONE | rules.one_of(*METHODS, "sqp", *SCIPY_METHODS)
_STEP = rules.NONE | rules.Rule(
    "finite numbers", lambda v: np.asarray(v).dtype.kind in "fiu" and bool(np.isfinite(v).all())
)
_RULES = RULES | {
    "maxfun": rules.NONE | rules.integer(0),
    "maxcor": rules.integer(1),
    "eps": _STEP,
    "finite_diff_rel_step": _STEP,
}
_RULES |= dict.fromkeys(_TOLERANCES, rules.NONE | rules.number(ends="[]"))


@dataclass
class Settings:
    named: str | None  # The method as the user named it, in lower case.
    tol: float
    gtol: float
    callback: Any
    # The options:
    maxiter: int | None = None
    learning_rate: Any = None
    max_time: float | None = None
    record: bool = False
    maxfun: int | None = None
    maxcor: int | None = None
    eps: Any = None
    finite_diff_rel_step: Any = None
    disp: Any = False

    @classmethod
    def read(
        cls, method: Any, tol: Any, callback: Any, options: Mapping[str, Any] | None
    ) -> "Settings":
        named = _name(method)
        if not options and tol is None and callback is None:
            return cls(named, DEFAULT_TOL, inf, None)
        given = {_RENAMED.get(name, name): value for name, value in (options or {}).items()}
        for name in given.keys() & {"maxiter", "maxfun", "maxcor"}:
            given[name] = _count(given[name])
        if given.get("record") in (0, 1):
            given["record"] = bool(given["record"])
        check_all(_RULES, given | {"tol": tol, "callback": callback})
        # To TNC, a negative tolerance is the default.
        asked = {name: given.pop(name, None) for name in _TOLERANCES}
        asked = {name: value for name, value in asked.items() if value is not None and value >= 0}
        if asked or (named in SCIPY_METHODS and tol is not None):
            tol = max(min(asked.values(), default=tol), LEAST_SCIPY_TOL)
            # A tolerance on f or g must not loosen x's beyond what it would have in SciPy.
            tol = tol if asked.keys() & {"xtol", "xrtol"} else min(tol, DEFAULT_TOL**0.5)
        known = {name: given.pop(name) for name in OPTIONS if name in given}
        _refuse_unknown([name for name in given if name not in _WITHOUT_EFFECT], named)
        tol = DEFAULT_TOL if tol is None else tol
        return cls(named, tol, asked.get("gtol", inf), callback, **known)


OPTIONS = [field.name for field in fields(Settings)][4:]


def _name(method: Any) -> str | None:
    named = method.lower() if isinstance(method, str) else method
    if isinstance(named, str) and named in _NO_COUNTERPART:
        raise ParameterError(
            f"There is no counterpart of the derivative-free method {method!r}. The nearest is "
            f"method={_NO_COUNTERPART[named]!r}, which takes derivatives from differences."
        )
    _METHOD.check("method", named)
    return named


def _count(value: Any) -> Any:
    """1e4 is 10,000, and inf is no limit."""
    if isinstance(value, Real) and not np.isnan(float(value)):
        return int(min(max(float(value), 0), 2**62))
    return value


def _refuse_unknown(names: list[str], method: str | None) -> None:
    """SciPy only warns of an option that it does not know, so its programs may hold any."""
    if not names:
        return
    message = f"Unknown solver options: {', '.join(names)}. The options are {OPTIONS}."
    if method in (None, "cg", *SCIPY_METHODS):
        warnings.warn(message, OptimizeWarning, stacklevel=5)
    else:
        raise ParameterError(message)
