"""Cox's partial likelihood and its Hessian products, as running sums over the risk sets.

`order` sorts the rows by stratum and then by falling time. Each row of `ties` is a run of equal
times in that order: where it starts, where its events start, where it stops, and 1 if it opens a
stratum. `risk` is each row's weight s times the exponential of its score.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fastsearch.kernels import Array


def _strata(order: Array, ties: Array) -> Iterator[tuple[slice, Array, Array, Array]]:
    """Each stratum's ties and rows, the tie of each row, and whether it is an event."""
    for first, stop in pairwise([*np.flatnonzero(ties[:, 3]), len(ties)]):
        own = ties[first:stop]
        places = np.arange(own[0, 0], own[-1, 2])
        tie = np.repeat(np.arange(len(own)), own[:, 2] - own[:, 0])
        yield slice(first, stop), order[places], tie, places >= own[tie, 1]


class _Events:
    """One stratum's events of positive weight, each with its own risk set."""

    def __init__(self, tie: Array, event: Array, s: Array, efron: bool) -> None:
        self.row_tie, self.event = tie, event
        self.tie = tie[event & (s > 0)]
        count = np.bincount(self.tie, minlength=tie[-1] + 1)[self.tie]
        self.weight = np.bincount(tie, s * event)[self.tie] / count
        self.left = efron * (np.arange(len(count)) - np.searchsorted(self.tie, self.tie)) / count

    def over_risk_sets(self, V: Array) -> Array:
        """For each event, the sum of the rows of V that are at risk."""
        everyone, dying = np.zeros((2, self.row_tie[-1] + 1, V.shape[1]))
        np.add.at(everyone, self.row_tie, V)
        np.add.at(dying, self.row_tie[self.event], V[self.event])
        return everyone.cumsum(axis=0)[self.tie] - self.left[:, None] * dying[self.tie]

    def over_events(self, V: Array) -> Array:
        """The adjoint: for each row, the sum of V over the events at which it is at risk."""
        jumps, spared = np.zeros((2, self.row_tie[-1] + 1, V.shape[1]))
        np.add.at(jumps, self.tie, V)
        np.add.at(spared, self.tie, self.left[:, None] * V)
        cumulative = jumps[::-1].cumsum(axis=0)[::-1]
        return cumulative[self.row_tie] - self.event[:, None] * spared[self.row_tie]


@np.errstate(all="ignore")
def extremes(z: Array, s: Array, strata: Array, count: int) -> Array:
    """For each of so many strata, the least and the greatest z where s > 0, or else 0."""
    out = np.full((2, count), np.nan)
    np.fmin.at(out[0], strata[s > 0], z[s > 0])
    np.fmax.at(out[1], strata[s > 0], z[s > 0])
    return np.where(np.isnan(out), 0, out)


def hazards(
    order: Array, ties: Array, efron: bool, risk: Array, s: Array, expected: Array, jumps: Array
) -> float:
    """The events' weighted sum of the log of the risk at stake. It writes each row's `expected`
    weight of events, and the baseline hazard's jump at each tie."""
    total = 0.0
    for at, rows, tie, event in _strata(order, ties):
        events = _Events(tie, event, s[rows], efron)
        at_risk = events.over_risk_sets(risk[rows, None])[:, 0]
        total += float(events.weight @ np.log(at_risk))
        jumps[at] = np.bincount(events.tie, events.weight / at_risk, tie[-1] + 1)
        expected[rows] = risk[rows] * events.over_events((events.weight / at_risk)[:, None])[:, 0]
    return total


def hessian_product(
    order: Array, ties: Array, efron: bool, risk: Array, s: Array, expected: Array, D: Array
) -> None:
    """Overwrite each column of D with its product by the Hessian in the scores."""
    for _, rows, tie, event in _strata(order, ties):
        events = _Events(tie, event, s[rows], efron)
        at_risk = events.over_risk_sets(risk[rows, None])
        means = events.over_risk_sets(risk[rows, None] * D[rows]) / at_risk
        shared = events.over_events(events.weight[:, None] / at_risk * means)
        D[rows] = expected[rows, None] * D[rows] - risk[rows, None] * shared


def concordance(order: Array, ties: Array, rank: Array, s: Array) -> tuple[float, float]:
    """The weight of the pairs in which the earlier event has the higher rank, and of all pairs."""
    agreeing = pairs = 0.0
    for _, rows, tie, event in _strata(order, ties):
        for p in np.flatnonzero(event):
            later = rows[(tie < tie[p]) | ((tie == tie[p]) & ~event)]
            agreeing += s[rows[p]] * (s[later] @ (1 + np.sign(rank[rows[p]] - rank[later]))) / 2
            pairs += s[rows[p]] * s[later].sum()
    return agreeing, pairs
