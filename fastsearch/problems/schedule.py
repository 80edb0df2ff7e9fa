"""The decaying learning rate of gradient, subgradient and stochastic descent."""

from dataclasses import dataclass

from fastsearch.runtime.rules import POSITIVE, number


@dataclass(frozen=True)
class InverseTime:
    """The rate eta0 / (eta1 + t) at update t = 1, 2, ...

    Parameters
    ----------
    eta0 : float
        Positive. The rate tends to eta0 / t.
    eta1 : float, default=0
        Above -1. The rate has halved after about this many updates.

    Examples
    --------
    >>> from fastsearch import InverseTime
    >>> InverseTime(1, 3)(1)
    0.25
    """

    eta0: float
    eta1: float = 0.0

    def __post_init__(self) -> None:
        POSITIVE.check("eta0", self.eta0)
        number(-1, ends="()").check("eta1", self.eta1)

    def __call__(self, t: float) -> float:
        return self.eta0 / (self.eta1 + t)
