"""Descent at the user's rate, which may diverge, and at the automatic rate, which may not."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np

from fastsearch.problems.risk import Diverged, Risk
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.sgd.descent import Descent, Outcome, Settings, State
from fastsearch.solvers.sgd.divergence import automatic_ceiling, check_ceilings, check_given_rate
from fastsearch.solvers.sgd.plan import absorb, raw_plan, row_norms, scaled_plan
from fastsearch.solvers.sgd.rates import AutomaticRate, GivenRate
from fastsearch.solvers.sgd.reach import best_constant, reach

RESTARTS = 24
TWIN_ROWS, TWIN_WORK = 10_000, 1 << 22


def descend_as_given(
    risks: Sequence[Risk], state: State, settings: Settings, rate: GivenRate, aggression: str = ""
) -> Outcome:
    """The textbook's steps on the raw columns; or Crammer's, if `aggression` is "pa1" or "pa2"."""
    plan = raw_plan(risks[0], settings.training)
    descent = Descent(risks, plan, settings, [inf] * len(risks))
    if aggression:
        inertia = rate.schedule(1.0) * row_norms(risks[0].rows, plan.h, plan.center)
        if aggression == "pa1":
            descent = replace(descent, inertia=np.where(inertia > 0, inertia, inf), limit=1.0)
        else:
            descent = replace(descent, inertia=inertia + 0.5)
    try:
        outcome = descent.run(state, rate)
        if risks[0].loss.cap < inf:  # With a bounded slope the steps cannot feed on each other.
            return outcome
        ceilings = check_given_rate(risks, state, outcome, settings)
    except Diverged as error:
        raise ValueError(
            f"SGD diverged: {error}. The learning rate is too large for the scale of this data. "
            "Try learning_rate='auto', a smaller eta0, or standardised columns."
        ) from None
    memory = {"ceilings": ceilings} if settings.streaming else {}
    return replace(outcome, state=replace(outcome.state, memory=memory))


def descend_automatically(
    risks: Sequence[Risk], state: State, settings: Settings, weights: Array
) -> Outcome:
    """`weights` is each row's largest weight in any problem, and 0 outside the training rows.

    The rate is stable for the built-in losses one row at a time. For batches and for a user's
    loss it rests on estimates, so a run that climbs starts again at a quarter of it.
    """
    risk, memory = risks[0], state.memory
    constant = memory["constant"] if "constant" in memory else best_constant(risk)
    if not (state.updates or state.last.any()):
        state = State.at(state.last + np.append(np.zeros(risk.rows.shape[1]), constant))
    m, age = len(settings.training), memory.get("age", 0)
    seen = absorb(memory.get("seen"), risk.rows, weights, m, reach(risk, constant))
    plan = scaled_plan(risk, settings.training, weights, seen, settings.batch)
    ceilings = [inf] * len(risks)
    if risk.loss.cap == inf and (risk.source is not None or settings.batch > 1):
        ceilings = [
            automatic_ceiling(each, start, constant, seen["reach"] or 1.0)
            for each, start in zip(risks, state.last, strict=True)
        ]
    descent = Descent(risks, plan, settings, ceilings, twins=_worth_twins(risks, settings))
    end = inf if settings.streaming else settings.epochs * descent.epoch_length + 1.0
    rate = AutomaticRate(plan.stiffness, plan.noise, age - state.updates, end)
    outcome = _run_stably(descent, state, rate)
    age += outcome.state.updates - state.updates
    memory = {"seen": seen, "constant": constant, "age": age}
    return replace(outcome, state=replace(outcome.state, memory=memory))


def _worth_twins(risks: Sequence[Risk], settings: Settings) -> bool:
    """Twins halve the time of an epoch, but also its number of steps in a row, so they need many.

    The choice does not depend on the threads, and so neither does the model.
    """
    rows, m = risks[0].rows, len(settings.training)
    plain = len(risks) == settings.batch == 1 and settings.average_from == inf
    shuffled = settings.seed is not None
    return (
        plain
        and shuffled
        and m >= TWIN_ROWS
        and m * rows.cost >= max(TWIN_WORK, 64 * rows.shape[1])
    )


def _run_stably(descent: Descent, state: State, rate: AutomaticRate) -> Outcome:
    for restart in range(RESTARTS):
        try:
            outcome = descent.run(state, replace(rate, safety=4.0**-restart))
            check_ceilings(outcome, descent.ceilings)
            return outcome
        except Diverged as error:
            reason = str(error)
    raise ValueError(
        f"SGD diverged even at a tiny rate: {reason}. Check the scale of X and y and, for a Loss, "
        "that it is finite and that `derivative` is the derivative of `value`."
    )
