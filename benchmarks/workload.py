"""How a race is declared.

Each module of `benchmarks.families` lists its races in `WORKLOADS`. The plainest one sets a call
of ours against a rival's, with no tolerance to choose:

    Workload(
        "ridge-tall",
        "made(200000, 300, 60)",
        lambda seed: Problem(*made(200_000, 300, 60, seed=seed)),
        ours=Contender(OURS, lambda p, _: fastsearch.Ridge().fit(p.X, p.y).coef_),
        peers=[Contender("scikit-learn", sklearn_ridge)],
    )

A `judge` and `tolerances` make it a race to equal accuracy. The peers' environments import these
modules too, so a library other than NumPy, SciPy and fastsearch is imported where it is called.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

OURS = "fastsearch"
BY_ROW = ("y", "offset", "table")  # the settings with an entry for each row of X
RACES = ("core", "field", "namesakes", "extra")  # the first two each have a geometric mean


class Problem:
    """The data, if any, and the settings that all the contenders share, such as `alpha`."""

    def __init__(self, X: Any = None, y: Any = None, **settings: Any) -> None:
        self.X, self.y = X, y
        vars(self).update(settings)

    def replace(self, **changes: Any) -> "Problem":
        return Problem(**vars(self) | changes)

    def shrunken(self) -> "Problem":
        """The same problem on at most 400 rows and 1,000 dense columns, to warm up on."""
        if self.X is None:
            return self
        m, n = self.X.shape
        rows = slice(None, None, 1 + m // 400)
        columns = slice(None, None, 1 if sparse.issparse(self.X) else 1 + n // 1000)
        by_row = {key: vars(self)[key][rows].copy() for key in BY_ROW if key in vars(self)}
        return self.replace(X=self.X[rows, columns].copy(), **by_row)


def by_columns(p: Problem) -> Problem:
    """The problem with X in Fortran order or CSC."""
    return p.replace(X=p.X.tocsc() if sparse.issparse(p.X) else np.asfortranarray(p.X))


def decades(first: int, last: int) -> list[float]:
    """The tolerances from 10^-first down to 10^-last."""
    return [float(f"1e{-power}") for power in range(first, last + 1)]


@dataclass(frozen=True)
class Contender:
    """One library's way to solve a workload."""

    library: str  # its distribution; it runs in the environment whose requirements name it
    solve: Callable[[Any, Any], Any]  # (prepared problem, tol) -> numbers and arrays; timed
    tolerances: Sequence[float | None] = (None,)  # from loose to tight
    prepare: Callable[[Problem], Any] = copy.deepcopy  # not timed: the storage that it likes
    variant: str = ""

    @property
    def name(self) -> str:
        return f"{self.library} {self.variant}".strip()


@dataclass(frozen=True)
class Workload:
    """A problem, the contenders, and what counts as solving it."""

    name: str
    description: str
    problem: Callable[[int], Problem]  # of a seed
    ours: Contender
    peers: Sequence[Contender]  # the likely fastest first, so that the others are cut short
    judge: Callable[[Problem, Any], Any] | None = None  # an answer's objective(s); lower is better
    accuracy: float = 1e-6  # how far an objective may exceed the optimum, relatively
    peer_sets_optimum: bool = False  # the first peer's tightest run sets it, and not ours
    patience: float = 30  # seconds for one run; a peer that needs more gives a bound on the ratio
    race: str = "extra"  # one of RACES

    @property
    def contenders(self) -> list[Contender]:
        return [self.ours, *self.peers]
