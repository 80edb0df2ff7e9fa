"""Learning rates: a schedule for the kernels, and how it changes from one epoch to the next."""

from math import inf, sqrt
from typing import NamedTuple

from fastsearch.kernels.reference.stochastic import GROUP

WARM_STEPS = 24.0  # The automatic rate starts to fall after this many times its own reciprocal.
CONVEX_MARGIN = 3.0  # Under strong convexity mu, it stays below this over mu t; 1 is optimal.
ADAPTIVE_FACTOR = 5  # scikit-learn's "adaptive" rate falls by this factor,
ADAPTIVE_FLOOR = 1e-6  # until it is below this.


class Schedule(NamedTuple):
    """At update t, with r = eta0 (1 - t / end)^1.5 / (eta1 + t)^power,

        1 / rate = 1 / r + stiffness + convexity t.

    Below `group_below` / k, k groups of single rows share a step, up to `most_groups`. With
    `per_row`, a step on more or fewer rows than a batch is that much longer or shorter.
    """

    eta0: float
    eta1: float = 0.0
    power: float = 0.0
    end: float = inf
    stiffness: float = 0.0
    convexity: float = 0.0
    group_below: float = 0.0
    per_row: bool = False
    most_groups: int = 1


class Rate(NamedTuple):
    """`kind` is "given", "adaptive" or "auto"."""

    schedule: Schedule
    kind: str = "given"

    def divided(self, factor: float) -> "Rate":
        eta0, eta1, power, end, stiffness, convexity, *rest = self.schedule
        slower = eta0 / factor, eta1, power, end, stiffness, convexity * factor
        return Rate(Schedule(*slower, *rest), self.kind)  # type: ignore[arg-type]


def automatic_rate(
    stiffness: float,
    noise: float,
    convexity: float,
    max_load: float,
    most_groups: int,
    age: float,
    end: float,
    safety: float,
) -> Rate:
    """safety / (stiffness + noise * c), where c starts at 1 and grows as the root of t.

    That suits a stream of unknown length. c also goes to infinity at the update `end`, so that a
    fit of known length comes to rest. A warm start has already made `age` updates.
    Where the penalty gives every coefficient the curvature `convexity`, the rate ends as 1 / t.
    Rows whose loads are at most `max_load` share a step once their sum cannot overshoot.
    """
    warm = WARM_STEPS * (noise + stiffness) / safety
    schedule = Schedule(
        eta0=safety * sqrt(warm) / noise,
        eta1=age + warm,
        power=0.5,
        end=end,
        stiffness=stiffness / safety,
        convexity=convexity / CONVEX_MARGIN,
        group_below=safety * 2 / (GROUP * max_load),
        per_row=True,
        most_groups=most_groups,
    )
    return Rate(schedule, "auto")
