"""Descent at the user's rate, which may diverge, and at the automatic rate, which may not."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np

from fastsearch.kernels.reference.stochastic import GROUP, MOST_GROUPS
from fastsearch.problems.risk import Diverged, Risk
from fastsearch.runtime.arrays import Array
from fastsearch.solvers.sgd.curvature import best_constant, inverse_curvature
from fastsearch.solvers.sgd.descent import Descent
from fastsearch.solvers.sgd.divergence import automatic_ceiling, check_ceilings, check_given_rate
from fastsearch.solvers.sgd.rates import Rate, automatic_rate
from fastsearch.solvers.sgd.scaling import (
    absorb,
    automatic_scaling,
    no_scaling,
    passive_aggressive,
    sampled_scaling,
)
from fastsearch.solvers.sgd.state import Outcome, Settings, State

RESTARTS = 24  # By then the rate has fallen by 1e14, and a smaller one would not move the model.
MIN_GROUPED_ROWS = 64  # With fewer, sharing steps saves no time.
# With a smaller mean load, longer steps could throw the intercept far past a rare class's margin.
LONG_STEP_LOAD = 10
STEP_WORK = 2500  # The entries of a step's rows, up to which they stay in the first cache.


def descend_as_given(
    risks: Sequence[Risk], state: State, settings: Settings, rate: Rate, variant: str = ""
) -> Outcome:
    """The textbook's steps on the raw columns; or Crammer's, if `variant` is "pa1" or "pa2"."""
    scaling = no_scaling(risks[0], settings.training)
    if variant:
        scaling = passive_aggressive(scaling, risks[0].rows, rate.schedule.eta0, variant)
    try:
        outcome = Descent(risks, scaling, settings, [inf] * len(risks)).run(state, rate)
        if risks[0].loss.cap < inf:  # With a bounded slope the steps cannot feed on each other.
            return outcome
        ceilings = check_given_rate(risks, state, outcome, settings)
    except Diverged as error:
        raise ValueError(
            f"SGD diverged: {error}. The learning rate is too large for the scale of this data. "
            "Try learning_rate='auto', a smaller eta0, or standardised columns."
        ) from None
    memory = {"ceilings": ceilings} if settings.streaming else {}
    return outcome._replace(state=replace(outcome.state, memory=memory))


def descend_automatically(risks: Sequence[Risk], state: State, settings: Settings) -> Outcome:
    """The rate is stable for the built-in losses one row at a time. For batches and for a user's
    loss it rests on estimates, so a run that climbs starts again at a quarter of it."""
    risk = risks[0]
    memory = state.memory
    constant = memory["constant"] if "constant" in memory else best_constant(risk)
    if constant and not (state.updates or state.intercept.any() or state.coef.any()):
        state = State(state.coef, state.intercept + constant)
    weights = _largest_weights(risks, settings.training)
    m = len(settings.training)
    scale = inverse_curvature(risk, constant)
    age = memory.get("age", 0)
    if sampled := sampled_scaling(risks, settings, weights, scale, age):
        scaling, seen = sampled
    else:
        seen = absorb(memory.get("seen"), risk.rows.X, weights, m, scale)
        scaling = automatic_scaling(risks, settings, weights, seen, age)
    ceilings = [inf] * len(risks)
    if risk.loss.cap == inf and (risk.source is not None or settings.batch > 1):
        ceilings = [
            automatic_ceiling(each, coef, intercept, constant, seen["reach"] or 1.0)
            for each, coef, intercept in zip(risks, state.coef, state.intercept, strict=True)
        ]
    outcome = _run_stably(Descent(risks, scaling, settings, ceilings), state, age)
    age += outcome.state.updates - state.updates
    memory = {"seen": seen | {"load": scaling.mean_load}, "constant": constant, "age": age}
    return outcome._replace(state=replace(outcome.state, memory=memory))


def _largest_weights(risks: Sequence[Risk], training: Array) -> Array:
    """Each row's largest weight in any of the problems; 0 for a row that is held out."""
    weights = risks[0].weights
    boosts = [max(risk.loss.boost, 1) for risk in risks]
    if max(boosts) > 1:
        weights = weights * np.take(boosts, risks[0].y.astype(np.intp))
    if len(training) < len(weights):
        weights = weights * np.bincount(training, minlength=len(weights))
    return weights


def _run_stably(descent: Descent, state: State, age: float) -> Outcome:
    scaling = descent.scaling
    settings = descent.settings
    end = inf if settings.streaming else settings.epochs * descent.epoch_length + 1.0
    single_rows = settings.batch == 1 and settings.average_from == inf
    max_load = scaling.max_load if single_rows and len(scaling.visits) >= MIN_GROUPED_ROWS else inf
    # A stream's optimum may drift, and a batch's steps have too little noise to need it.
    noisy = settings.batch == 1 and not settings.streaming
    convexity = scaling.convexity if noisy else 0.0
    groups = 1
    if max_load < inf and scaling.mean_load >= LONG_STEP_LOAD:
        fitting = STEP_WORK / (GROUP * descent.rows.cost)
        groups = max(int(min(len(scaling.visits) / MIN_GROUPED_ROWS, fitting, MOST_GROUPS)), 1)
        if noisy and (descent.independent or descent.risks[0].loss.cap < inf):
            max_load = scaling.shared_load  # With a bounded slope, overshoots cannot compound.
    age -= state.updates
    for restart in range(RESTARTS):
        terms = scaling.stiffness, scaling.noise, convexity, max_load, groups
        rate = automatic_rate(*terms, age, end, safety=4.0**-restart)
        try:
            outcome = descent.run(state, rate)
            check_ceilings(outcome, descent.ceilings)
            return outcome
        except Diverged as error:
            reason = str(error)
    raise ValueError(
        f"SGD diverged even at a tiny rate: {reason}. Check the scale of X and y and, for a Loss, "
        "that it is finite and that `derivative` is the derivative of `value`."
    )
