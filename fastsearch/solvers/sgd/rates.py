"""Learning rates. Each gives the rates of the updates t = 1, 2, ... and hears of every epoch."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np

from fastsearch.runtime.arrays import Array

WARM_STEPS = 24.0  # The automatic rate starts to fall after this many times its own reciprocal.


@dataclass
class GivenRate:
    """The user's schedule. An `adaptive` one falls fivefold where the fit would have stopped."""

    schedule: Callable[[Any], Any]
    adaptive: bool = False
    damping: float = 1.0

    def stretch(self, first: float, tick: float, steps: float) -> tuple[Array, int]:
        """The rates of `steps` updates, a `tick` apart, and how many updates each one serves."""
        t = first + tick * np.arange(ceil(steps))
        return np.zeros(len(t)) + self.damping * self.schedule(t), 1

    def review(self, slow: bool, stalled: bool) -> bool:
        """Hear whether the epoch gained little, and whether patience is spent. Go on regardless?"""
        again = stalled and self.adaptive and self.damping * self.schedule(1.0) > 1e-6
        self.damping /= 5 if again else 1
        return again


@dataclass
class AutomaticRate:
    """safety / (stiffness + noise * caution), where the caution starts at 1 and grows.

    It grows as the root of t, which suits a stream of unknown length; doubles after each epoch
    that gains little; and goes to infinity at the update `end`, so that a fit of known length
    comes to rest. A warm start has already made `age` updates.
    """

    stiffness: float
    noise: float
    age: float
    end: float
    safety: float = 1.0
    damping: float = 1.0

    def stretch(self, first: float, tick: float, steps: float) -> tuple[Array, int]:
        """As `GivenRate.stretch`. A fraction of a step is a short batch, which is noisier."""
        hold = max(int(steps) // 1024, 1)
        rates = self._at(first + tick * np.arange(0, ceil(steps), hold))
        rates[-1] *= steps % 1 or 1
        return rates, hold

    def _at(self, t: Array) -> Array:
        warm = WARM_STEPS * (self.noise + self.stiffness) / self.safety
        left = self.damping * (1 - t / self.end) ** 1.5
        caution = np.sqrt((t + (self.age + warm)) * (self.noise**2 / warm))
        return self.safety * left / (self.stiffness * left + caution)

    def review(self, slow: bool, stalled: bool) -> bool:
        self.damping /= 2 if slow else 1
        return False
