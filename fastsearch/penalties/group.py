"""h(w) = sum_g l1_g |w_g| + l2_g |w_g|^2 / 2, over groups g of coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastsearch.penalties.base import Penalty, checked_weights, scale_within, scaled_threshold
from fastsearch.runtime.arrays import Array


class Partition(NamedTuple):
    """Coordinates in groups that are numbered from 0."""

    labels: Array
    order: Array | slice  # It sorts the labels.
    starts: Array  # Of each group, in that order.
    sizes: Array

    @classmethod
    def of(cls, names: Array) -> tuple["Partition", Array]:
        """Groups numbered as they first appear, and the first coordinate of each."""
        first = np.concatenate([[len(names) > 0], names[1:] != names[:-1]]).nonzero()[0]
        if len(set(names[first].tolist())) == len(first):  # Each is one run, as solvers keep them.
            sizes = np.concatenate([first[1:], [len(names)]]) - first
            return cls(np.arange(len(first)).repeat(sizes), slice(None), first, sizes), first
        _, first, labels = np.unique(names, return_index=True, return_inverse=True)
        labels = np.argsort(np.argsort(first))[labels]
        order = labels.argsort(kind="stable")
        sizes = np.bincount(labels)
        return cls(labels, order, sizes.cumsum() - sizes, sizes), np.sort(first)

    def sums(self, x: Array) -> Array:
        return np.add.reduceat(x[..., self.order], self.starts, axis=-1) if x.shape[-1] else x

    def norms(self, x: Array) -> Array:
        return np.sqrt(self.sums(x * x))


@dataclass(frozen=True)
class GroupPenalty(Penalty):
    """`terms` has the rows l1 and l2, with a column for each group.

    A group's coordinates must share one scale, so `units` holds what `pooled` must make equal: the
    penalty is on units * w until `rescaled` removes them. A unit of 0 holds a coordinate at 0.
    """

    groups: Partition
    terms: Array
    units: Array | None = None

    @cached_property
    def l1(self) -> Array:
        return self.terms[0][..., self.groups.labels]

    @cached_property
    def l2(self) -> Array:
        return self.terms[1][..., self.groups.labels]

    @property
    def largest_group(self) -> int:
        return int(self.groups.sizes.max(initial=1))

    @property
    def is_smooth(self) -> bool:
        return self.units is None and not ((self.l1 > 0) & (self.l1 < np.inf)).any()

    def take(self, coordinates: Array) -> "GroupPenalty":
        names = self.groups.labels[coordinates]
        groups, first = Partition.of(names)
        units = None if self.units is None else self.units[coordinates]
        return GroupPenalty(groups, self.terms.take(names[first], axis=-1), units)

    def times(self, alpha: float | Array) -> "GroupPenalty":
        l1, l2 = self.terms
        return replace(self, terms=np.array([scaled_threshold(l1, alpha), alpha * l2]))

    def pooled(self, norms: Array) -> Array:
        """The longest column of a group gets the norm 1, so that the others have less."""
        units = np.ones(len(norms)) if self.units is None else self.units
        own = np.divide(norms, units, out=np.zeros(len(norms)), where=units > 0)
        longest = np.maximum.reduceat(own[self.groups.order], self.groups.starts)
        return longest[self.groups.labels] * units * (own > 0)

    def rescaled(self, scale: Array) -> "GroupPenalty":
        """Coordinates that are held at 0 leave their groups for one of their own."""
        scale = scale if self.units is None else scale * self.units
        groups, first = Partition.of(np.where(scale > 0, self.groups.labels, -1))
        l1, l2 = self.terms[:, self.groups.labels[first]]
        common = scale[first]
        l1 = np.where(common > 0, l1, np.inf) * (common + (common == 0))
        return GroupPenalty(groups, np.array([l1, l2 * common * common]))

    def with_intercept(self) -> "GroupPenalty":
        groups = Partition.of(np.append(self.groups.labels, -1))[0]
        units = None if self.units is None else np.append(self.units, 1)
        return GroupPenalty(groups, np.hstack([self.terms, np.zeros((2, 1))]), units)

    def with_companions(self, coordinates: Array) -> Array:
        labels = self.groups.labels
        chosen = np.zeros(len(self.groups.sizes), bool)
        chosen[labels[coordinates]] = True
        members = np.flatnonzero(chosen[labels])
        return members[labels[members].argsort(kind="stable")]

    def stopped_at_kinks(self, w: Array, end: Array) -> Array:
        return end * ((self.groups.sums(w * end) > 0) | (self.terms[0] == 0))[self.groups.labels]

    def value(self, w: Array) -> Any:
        l1, l2 = self.terms
        size = self.groups.norms(w if self.units is None else w * self.units)
        return (size * (np.where(size == 0, 0, l1) + l2 / 2 * size)).sum(axis=-1)

    def prox(self, x: Array, step: float) -> Array:
        l1, l2 = self.terms
        size = self.groups.norms(x)
        kept = np.maximum(size - step * l1, 0) / (1 + step * l2) / (size + (size == 0))
        return x * kept[..., self.groups.labels] + 0.0

    def pull(self, corr: Array) -> Array:
        return self.groups.norms(corr)[..., self.groups.labels]

    def excess(self, C: Array, alphas: Array) -> Array:
        threshold = scaled_threshold(self.terms[0], alphas[:, None])
        return (self.groups.norms(C.T) - threshold).max(axis=0)[self.groups.labels]

    def slope(self, w: Array) -> Array:
        return self._slope(w, self.groups.norms(w))

    def _slope(self, w: Array, size: Array) -> Array:
        l1, l2 = self.terms
        curvature = l2 + np.divide(l1, size, out=np.zeros(size.shape), where=size > 0)
        return curvature[..., self.groups.labels] * w

    def violation(self, w: Array, corr: Array) -> Array:
        l1, size = self.terms[0], self.groups.norms(w)
        rest = self.groups.norms(corr - self._slope(w, size))
        return np.where(size > 0, rest, np.maximum(rest - l1, 0))[..., self.groups.labels]

    def feasible_scale(self, corr: Array, radius: float | Array = 0.0) -> Any:
        return scale_within(self.groups.norms(corr) + self._reach(corr, radius), self.terms[0])

    @np.errstate(all="ignore")
    def gap(self, w: Array, corr: Array, radius: float | Array = 0.0) -> Any:
        l1, l2 = self.terms
        reach = self._reach(corr, radius)
        beyond = np.maximum(self.groups.norms(corr) + reach - l1, 0)
        conjugate = np.divide(beyond**2, 2 * l2, out=np.zeros(beyond.shape), where=beyond > 0)
        hidden = reach * self.groups.norms(w)
        return self.value(w) + (conjugate + hidden).sum(axis=-1) - (corr * w).sum(axis=-1)

    def _reach(self, corr: Array, radius: float | Array) -> Array | float:
        return self.groups.norms(np.broadcast_to(radius, corr.shape)) if np.any(radius) else 0.0


def group_elastic_net(
    labels: Array,
    l1_ratio: float,
    penalty_weights: Any = None,
    spread: Array | None = None,
) -> GroupPenalty:
    """sum_g p_g (l1_ratio sqrt(size of g) |v_g| + (1 - l1_ratio) |v_g|^2 / 2), with v = spread * w.

    Free columns leave their groups, since nothing ties them together.
    """
    p = checked_weights(penalty_weights, len(labels))
    held = np.isinf(p)
    groups = Partition.of(labels)[0]
    least = np.minimum.reduceat(p[groups.order], groups.starts)[groups.labels]
    for j in np.flatnonzero(~held & (p != least)):
        raise ValueError(
            f"penalty_weights must be equal within a group, or inf; column {j} has {p[j]}, and "
            f"another of its group has {least[j]}."
        )
    p = np.where(np.isinf(least), 0, least)
    l1 = l1_ratio * p * np.sqrt(groups.sizes)[groups.labels]
    groups, first = Partition.of(np.where(p > 0, groups.labels, -1 - np.arange(len(p))))
    units = ~held * (1.0 if spread is None else spread)
    return GroupPenalty(groups, np.array([l1, (1 - l1_ratio) * p])[:, first], units)
