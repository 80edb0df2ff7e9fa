"""Run a machine's methods in turn, and keep the best point and the best bound that they meet."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from fastsearch.problems.certificate import Certificate
from fastsearch.problems.hinge import Judged
from fastsearch.runtime.context import History
from fastsearch.solvers.loop import Stopping

JUDGE_TOL = 1e-6  # A model that brings no multipliers is judged by an optimum this good at least.
JUDGE_STEPS = 1000
MOST_STEPS = 500  # Of a method that has a successor, which so gets half of the default max_iter.

Method = Callable[[Judged], Iterator[Judged]]  # From a start, it yields until it can do no more.


class Budget(NamedTuple):
    tol: float
    max_iter: int
    passes: float  # What coordinate ascent may spend, in sweeps over X, before Newton's steps.
    seed: int = 0


class Outcome(NamedTuple):
    pair: Any
    certificate: Certificate
    iterations: int
    by_first: bool  # Whether the first method was the last one needed.


def for_judging(tol: float, passes: float) -> Budget:
    return Budget(min(tol / 100, JUDGE_TOL), JUDGE_STEPS, passes)


def in_turn(methods: Sequence[Method], start: Judged) -> Iterator[tuple[Method, Judged]]:
    """Each goes on from where the last one ended, unless that is worse than the start."""
    for method in methods:
        step = start
        for step in islice(method(start), None if method is methods[-1] else MOST_STEPS):
            yield method, step
        start = step if step.certificate.primal < start.certificate.primal else start


def follow(
    methods: Sequence[Method],
    start: Judged,
    combine: Callable[[Any, Any], Judged],
    budget: Budget,
    history: History,
) -> Outcome:
    """`combine` judges one pair's point by another's multipliers."""
    stopping = Stopping(history.context, budget.max_iter, patience=1)
    if start.trail:
        stopping.steps += _record(start, history)
    if start.certificate.converged:
        return Outcome(start.pair, start.certificate, stopping.steps, True)
    steps = in_turn(methods, start)
    best = bound = start
    method, going = methods[0], True
    with np.errstate(over="ignore", invalid="ignore"):
        while not stopping.ended(best.certificate, best.certificate.converged, going):
            found = next(steps, None)
            going = found is not None
            if found is not None:
                method, step = found
                stopping.steps += _record(step, history)
                proof = step.certificate
                best = step if proof.converged or proof.primal < best.certificate.primal else best
                bound = step if proof.dual > bound.certificate.dual else bound
        if not best.certificate.converged:
            best = combine(best.pair, bound.pair)
    proof = stopping.explained(best.certificate)
    return Outcome(best.pair, proof, stopping.steps, method is methods[0])


def _record(step: Judged, history: History) -> int:
    """The number of its steps."""
    for primal, gap in step.trail[:-1]:
        history.record(primal, gap)
    history.record(step.certificate.primal, step.certificate.gap)
    return len(step.trail) or 1
