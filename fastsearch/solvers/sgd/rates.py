"""Learning rates: a schedule for the kernels, and how it changes from one epoch to the next."""

from math import inf, sqrt
from typing import NamedTuple

from fastsearch.kernels.reference.stochastic import GROUP

WARM_STEPS = 24.0  # The automatic rate starts to fall after this many times its own reciprocal.
ADAPTIVE_FACTOR = 5  # scikit-learn's "adaptive" rate falls by this factor,
ADAPTIVE_FLOOR = 1e-6  # until it is below this.


class Schedule(NamedTuple):
    """At update t the rate is r / (1 + stiffness r), r = eta0 (1 - t/end)^1.5 / (eta1 + t)^power.

    Below the rate `group_below`, GROUP single rows share a step. With `per_row`, a step on more or
    fewer rows than a batch is that much longer or shorter.
    """

    eta0: float
    eta1: float = 0.0
    power: float = 0.0
    end: float = inf
    stiffness: float = 0.0
    group_below: float = 0.0
    per_row: bool = False


class Rate(NamedTuple):
    """`kind` is "given", "adaptive" or "auto"."""

    schedule: Schedule
    kind: str = "given"

    def divided(self, factor: float) -> "Rate":
        eta0, *rest = self.schedule
        return Rate(Schedule(eta0 / factor, *rest), self.kind)  # type: ignore[arg-type]


def automatic_rate(
    stiffness: float, noise: float, max_load: float, age: float, end: float, safety: float
) -> Rate:
    """safety / (stiffness + noise * c), where c starts at 1 and grows as the root of t.

    That suits a stream of unknown length. c also goes to infinity at the update `end`, so that a
    fit of known length comes to rest. A warm start has already made `age` updates.
    Rows whose loads are at most `max_load` share a step once their sum cannot overshoot.
    """
    warm = WARM_STEPS * (noise + stiffness) / safety
    eta0 = safety * sqrt(warm) / noise
    group_below = safety * 2 / (GROUP * max_load)
    return Rate(Schedule(eta0, age + warm, 0.5, end, stiffness / safety, group_below, True), "auto")
