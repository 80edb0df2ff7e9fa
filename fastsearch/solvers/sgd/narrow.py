"""Descent on sparse rows that use few of the columns, as hashed features do.

The run sees only the columns that hold an entry. The others have no gradient, so all that happens
to their coefficients is the penalty, which one pass applies afterwards. That pass, which writes
the new `coef_`, is the only work in proportion to the number of columns.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastsearch.problems.risk import Bounds, Risk
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.sgd.state import Outcome, Settings, State

Method = Callable[[Sequence[Risk], State, Settings], Outcome]

# Renumbering the entries pays from about here on.
MIN_COLUMNS = 4096
MAX_ENTRIES_PER_COLUMN = 2
_FLAT = np.empty(0)


def descend(method: Method, risks: Sequence[Risk], state: State, settings: Settings) -> Outcome:
    """Run the method, on the used columns alone where that is faster."""
    rows = risks[0].rows
    n = rows.shape[1]
    wide = rows.sparse and n >= MIN_COLUMNS and rows.X.size < MAX_ENTRIES_PER_COLUMN * n
    # Over several epochs the idle columns' penalty would count in the rule for stopping.
    if not (wide and (settings.streaming or not state.coef.any())):
        return method(risks, _on_columns(state, slice(None)), settings)
    rows.X.check_finite()  # While a fault's column has its own number.
    narrow, columns = rows.without_empty_columns()
    narrow_risks = [replace(risk, rows=narrow) for risk in risks]
    outcome = method(narrow_risks, _on_columns(state, columns), settings._replace(narrowed=True))
    return _widened(outcome, risks[0], state, columns, settings.streaming)


def _on_columns(state: State, columns: Any) -> State:
    seen = state.memory.get("seen", {})
    if isinstance(columns, slice) and "counted" not in seen:
        return state
    memory = state.memory | {"seen": _statistics_of(seen, columns)} if seen else state.memory
    total = state.total
    if total is not None:
        total = np.column_stack([total[:, :-1][:, columns], total[:, -1]])
    coef = np.ascontiguousarray(state.coef[:, columns])
    return replace(state, coef=coef, total=total, memory=memory)


def _statistics_of(seen: dict[str, Any], columns: Any) -> dict[str, Any]:
    """Those columns' statistics. They cover the weight "counted", and later rows held zeros."""
    mean = seen["mean"][columns]
    squares = seen["squares"][columns]
    if "counted" in seen:
        counted = seen["counted"][columns]
        share = counted / seen["weight"]
        squares = squares + counted * (1 - share) * mean**2
        mean = mean * share
    totals = {key: value for key, value in seen.items() if not isinstance(value, np.ndarray)}
    return totals | {"mean": mean, "squares": squares}


def _with_statistics(
    seen: dict[str, Any] | None, new: dict[str, Any], columns: Array, n: int
) -> dict[str, Any]:
    """All the columns' statistics, with their raw sums of squares as "second".

    Once they have this form, they are written in place: a copy would cost more than the descent.
    """
    if seen is None:
        arrays = {key: np.zeros(n) for key in ("mean", "squares", "counted", "second")}
    elif "counted" in seen:
        names = "mean", "squares", "counted", "second"
        arrays = {key: np.require(seen[key], requirements="W") for key in names}
    else:
        arrays = {key: seen[key].copy() for key in ("mean", "squares")}
        arrays["counted"] = np.full(n, seen["weight"])
        arrays["second"] = seen["squares"] + seen["weight"] * seen["mean"] ** 2
    arrays["mean"][columns] = new["mean"]
    arrays["squares"][columns] = new["squares"]
    arrays["counted"][columns] = new["weight"]
    arrays["second"][columns] = new["squares"] + new["weight"] * new["mean"] ** 2
    return new | arrays


def _widened(
    outcome: Outcome, risk: Risk, before: State, columns: Array, streaming: bool
) -> Outcome:
    """The outcome on all the columns."""
    state = outcome.state
    count, n = before.coef.shape
    memory = state.memory
    second = _FLAT
    curvature = 0.0
    if "seen" in memory:
        seen = _with_statistics(before.memory.get("seen"), memory["seen"], columns, n)
        second = seen["second"]
        curvature = 1 / ((seen["reach"] or 1.0) * seen["rows"])
        if not streaming:  # Every column is up to date, so the shorter form serves.
            del seen["counted"], seen["second"]
        memory = memory | {"seen": seen}
    kernels = risk.rows.context.kernels.stochastic
    coef = np.empty((count, n))
    total = None if state.total is None else np.zeros((count, n + 1))

    def widen(k: int) -> tuple[float, float, float]:
        """Write problem k's coefficients. Return the norms of its model's idle ones."""
        iterate = outcome.iterates[k]
        idle = before.coef[k], columns, second, curvature, risk.l2, iterate.top
        norms = kernels.pay_idle(*idle, iterate.survival, iterate.toll, coef[k])
        coef[k, columns] = state.coef[k]
        if total is None:
            return norms
        sums = total[k, :-1]
        if iterate.survivals:
            means = iterate.survivals / iterate.count, iterate.tolls / iterate.survivals
            kernels.pay_idle(*idle, *means, sums)
            sums *= iterate.count
        if before.total is not None:
            sums += before.total[k, :-1]
        sums[columns] = 0
        if state.averaged:
            sizes = np.abs(sums) / state.count[k]
            norms = sizes.sum(), np.einsum("j,j", sizes, sizes), sizes.max()
        total[k, np.append(columns, n)] = state.total[k]
        return norms

    norms = risk.rows.context.team.map(widen, range(count))
    bounds = [_with_idle(b, risk, *each) for b, each in zip(outcome.bounds, norms, strict=True)]
    penalty = sum(new.primal - old.primal for new, old in zip(bounds, outcome.bounds, strict=True))
    objectives = [objective + penalty for objective in outcome.history["objective"]]
    return outcome._replace(
        state=replace(state, coef=coef, total=total, memory=memory),
        bounds=bounds,
        history=outcome.history | {"objective": objectives},
    )


def _with_idle(bounds: Bounds, risk: Risk, size: float, square: float, largest: float) -> Bounds:
    """Idle coefficients add their penalty. They are 0 at the optimum, so the dual stands."""
    primal = bounds.primal + risk.l1 * size + risk.l2 * square / 2
    violation = risk.l1 + risk.l2 * largest if largest else 0.0
    return replace(bounds, primal=primal, kkt_violation=max(bounds.kkt_violation, violation))
