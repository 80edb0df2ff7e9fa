"""Factors of few levels, joined into one whose levels are their combinations.

A pass costs a look-up for each line of codes and a Gram matrix one for each pair of lines, so both
gain. Sums by a combination are then added up by level, which is a product with a small matrix.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastsearch.data.coded import Coded
from fastsearch.runtime.arrays import Array

MOST_COMBINATIONS = 64  # With more, a Gram matrix spends what it saves on adding them up.
FEWEST_CODES = 1 << 17  # With fewer, the small products cost more than the look-ups that they save.


@dataclass(frozen=True)
class Bundles:
    """Lines of codes, as in `Coded`. The first `joint` of their slots are combinations."""

    codes: Array
    starts: Array
    joint: int = 0
    members: Any = None  # CSR, with a 1 for each of a slot's own slots in X. None if they are X's.

    @classmethod
    def of(cls, array: Coded) -> "Bundles":
        plain = cls(array.codes, array.starts)
        small = np.count_nonzero(np.diff(array.starts) <= MOST_COMBINATIONS // 2)
        if small < 2 or small * array.shape[0] < FEWEST_CODES:
            return plain
        sizes = array.codes.max(axis=1).astype(np.intp) + 1
        groups = _packed(sizes)
        if len(groups) == len(sizes):
            return plain
        from scipy.sparse import csr_array

        codes = array.codes[[group[0] for group in groups]]
        for line, group in zip(codes, groups, strict=True):
            for f in group[1:]:
                line *= int(sizes[f])
                line += array.codes[f]
        # Each table has a row for each slot of a line, with the slots of X that it combines.
        tables = [np.indices(sizes[g]).reshape(len(g), -1).T + array.starts[g] for g in groups]
        counts = [len(table) for table in tables]
        rows = np.append(0, np.repeat(list(map(len, groups)), counts).cumsum())
        slots = np.concatenate([table.ravel() for table in tables])
        members = csr_array((np.ones(len(slots)), slots, rows), (sum(counts), array.starts[-1]))
        joint = sum(len(table) for table in tables if table.shape[1] > 1)
        return cls(codes, np.append(0, np.cumsum(counts)), joint, members)

    def rows(self, at: slice) -> tuple[Any, ...]:
        """The arguments by which a kernel reads those rows."""
        return self.codes, self.starts, at.start, at.stop

    def combined(self, table: Array) -> Array:
        """Each slot's effect, from those of X's slots."""
        return table if self.members is None else self.members @ table

    def separated(self, sums: Array) -> Array:
        """The sums in X's slots."""
        return sums if self.members is None else self.members.T @ sums

    @property
    def joined_slots(self) -> Array:
        """The slots of X that are in a combination."""
        return np.unique(self.members.indices[: self.members.indptr[self.joint]])

    @property
    def single_slots(self) -> Array | slice:
        """The slots of X that the other slots are."""
        if self.members is None:
            return slice(None)
        return self.members.indices[self.members.indptr[self.joint] :]


def _packed(sizes: Array) -> list[list[int]]:
    """The factors in groups, by first fit from the largest down. Those of several come first."""
    groups: list[list[int]] = []
    products: list[int] = []
    for f in np.argsort(-sizes, kind="stable").tolist():
        size = int(sizes[f])
        fitting = (k for k, product in enumerate(products) if product * size <= MOST_COMBINATIONS)
        if (k := next(fitting, None)) is None:
            groups.append([f])
            products.append(size)
        else:
            groups[k].append(f)
            products[k] *= size
    return sorted(groups, key=lambda group: len(group) == 1)
