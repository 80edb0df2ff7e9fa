"""Problems from Hock and Schittkowski's collection, with their usual starts and known optima."""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy import log, sin

from fastsearch.optimize.inputs import Function
from fastsearch.runtime.arrays import Array


class Problem(NamedTuple):
    """The functions take the variables one by one. Inequalities are >= 0."""

    optimum: float
    x0: list[float]
    objective: Function
    equalities: Function | None = None
    inequalities: Function | None = None
    bounds: Any = None

    def arguments(self) -> dict[str, Any]:
        """For either library's `minimize`, with no derivatives."""
        kinds = (("eq", self.equalities), ("ineq", self.inequalities))
        constraints = [{"type": kind, "fun": _unpacked(f)} for kind, f in kinds if f]
        fun = _unpacked(self.objective)
        return {"fun": fun, "x0": self.x0, "bounds": self.bounds, "constraints": constraints}

    def error(self, x: Array) -> float:
        return abs(self.objective(*x) - self.optimum) / max(abs(self.optimum), 1)

    def violation(self, x: Array) -> float:
        equalities = np.abs(self.equalities(*x)) if self.equalities else 0
        inequalities = np.negative(self.inequalities(*x)) if self.inequalities else 0
        return float(max(0, np.max(equalities), np.max(inequalities)))


def _unpacked(f: Function) -> Function:
    return lambda x: np.array(f(*x))


# fmt: off
PROBLEMS = {
    6: Problem(0, [-1.2, 1], lambda a, b: (1 - a)**2, lambda a, b: 10 * (b - a**2)),
    7: Problem(-sqrt(3), [2, 2], lambda a, b: log(1 + a**2) - b,
               lambda a, b: (1 + a**2)**2 + b**2 - 4),
    10: Problem(-1, [-10, 10], lambda a, b: a - b, None,
                lambda a, b: -3 * a**2 + 2 * a * b - b**2 + 1),
    11: Problem(-8.498464223, [4.9, 0.1], lambda a, b: (a - 5)**2 + b**2 - 25, None,
                lambda a, b: b - a**2),
    12: Problem(-30, [0, 0], lambda a, b: a**2 / 2 + b**2 - a * b - 7 * a - 7 * b, None,
                lambda a, b: 25 - 4 * a**2 - b**2),
    14: Problem(9 - 2.875 * sqrt(7), [2, 2], lambda a, b: (a - 2)**2 + (b - 1)**2,
                lambda a, b: a - 2 * b + 1, lambda a, b: 1 - a**2 / 4 - b**2),
    15: Problem(306.5, [-2, 1], lambda a, b: 100 * (b - a**2)**2 + (1 - a)**2, None,
                lambda a, b: [a * b - 1, a + b**2], [(None, 0.5), (None, None)]),
    18: Problem(5, [2, 2], lambda a, b: a**2 / 100 + b**2, None,
                lambda a, b: [a * b - 25, a**2 + b**2 - 25], [(2, 50), (0, 50)]),
    21: Problem(-99.96, [-1, -1], lambda a, b: a**2 / 100 + b**2 - 100, None,
                lambda a, b: 10 * a - b - 10, [(2, 50), (-50, 50)]),
    23: Problem(2, [3, 1], lambda a, b: a**2 + b**2, None,
                lambda a, b: [a + b - 1, a**2 + b**2 - 1, 9 * a**2 + b**2 - 9, a**2 - b, b**2 - a],
                [(-50, 50)] * 2),
    26: Problem(0, [-2.6, 2, 2], lambda a, b, c: (a - b)**2 + (b - c)**4,
                lambda a, b, c: (1 + b**2) * a + c**4 - 3),
    27: Problem(0.04, [2, 2, 2], lambda a, b, c: (a - 1)**2 / 100 + (b - a**2)**2,
                lambda a, b, c: a + c**2 + 1),
    29: Problem(-16 * sqrt(2), [1, 1, 1], lambda a, b, c: -a * b * c, None,
                lambda a, b, c: 48 - a**2 - 2 * b**2 - 4 * c**2),
    35: Problem(1 / 9, [0.5] * 3,
                lambda a, b, c: 9 - 8 * a - 6 * b - 4 * c + 2 * a * (a + b + c) + 2 * b**2 + c**2,
                None, lambda a, b, c: 3 - a - b - 2 * c, [(0, None)] * 3),
    37: Problem(-3456, [10] * 3, lambda a, b, c: -a * b * c, None,
                lambda a, b, c: [72 - a - 2 * b - 2 * c, a + 2 * b + 2 * c], [(0, 42)] * 3),
    39: Problem(-1, [2] * 4, lambda a, b, c, d: -a,
                lambda a, b, c, d: [b - a**3 - c**2, a**2 - b - d**2]),
    40: Problem(-0.25, [0.8] * 4, lambda a, b, c, d: -a * b * c * d,
                lambda a, b, c, d: [a**3 + b**2 - 1, a**2 * d - c, d**2 - b]),
    43: Problem(-44, [0] * 4,
                lambda a, b, c, d: a**2 + b**2 + 2 * c**2 + d**2 - 5 * a - 5 * b - 21 * c + 7 * d,
                None,
                lambda a, b, c, d: [8 - a**2 - b**2 - c**2 - d**2 - a + b - c + d,
                                    10 - a**2 - 2 * b**2 - c**2 - 2 * d**2 + a + d,
                                    5 - 2 * a**2 - b**2 - c**2 - 2 * a + b + d]),
    64: Problem(6299.842428, [1, 1, 1],
                lambda a, b, c: 5 * a + 50000 / a + 20 * b + 72000 / b + 10 * c + 144000 / c,
                None, lambda a, b, c: 1 - 4 / a - 32 / b - 120 / c, [(1e-5, None)] * 3),
    65: Problem(0.9535288567, [-5, 5, 0],
                lambda a, b, c: (a - b)**2 + (a + b - 10)**2 / 9 + (c - 5)**2, None,
                lambda a, b, c: 48 - a**2 - b**2 - c**2, [(-4.5, 4.5), (-4.5, 4.5), (-5, 5)]),
    71: Problem(17.0140173, [1, 5, 5, 1], lambda a, b, c, d: a * d * (a + b + c) + c,
                lambda a, b, c, d: a**2 + b**2 + c**2 + d**2 - 40,
                lambda a, b, c, d: a * b * c * d - 25, [(1, 5)] * 4),
    77: Problem(0.24150513, [2] * 5,
                lambda a, b, c, d, e: (a - 1)**2 + (a - b)**2 + (c - 1)**2 + (d - 1)**4
                + (e - 1)**6,
                lambda a, b, c, d, e: [a**2 * d + sin(d - e) - 2 * sqrt(2),
                                       b + c**4 * d**2 - 8 - sqrt(2)]),
    78: Problem(-2.91970041, [-2, 1.5, 2, -1, -1], lambda a, b, c, d, e: a * b * c * d * e,
                lambda a, b, c, d, e: [a**2 + b**2 + c**2 + d**2 + e**2 - 10, b * c - 5 * d * e,
                                       a**3 + b**3 + 1]),
    100: Problem(680.6300573, [1, 2, 0, 4, 0, 1, 1],
                 lambda a, b, c, d, e, f, g: (a - 10)**2 + 5 * (b - 12)**2 + c**4 + 3 * (d - 11)**2
                 + 10 * e**6 + 7 * f**2 + g**4 - 4 * f * g - 10 * f - 8 * g,
                 None,
                 lambda a, b, c, d, e, f, g: [
                     127 - 2 * a**2 - 3 * b**4 - c - 4 * d**2 - 5 * e,
                     282 - 7 * a - 3 * b - 10 * c**2 - d + e,
                     196 - 23 * a - b**2 - 6 * f**2 + 8 * g,
                     -4 * a**2 - b**2 + 3 * a * b - 2 * c**2 - 5 * f + 11 * g]),
    106: Problem(7049.248021, [5000, 5000, 5000, 200, 350, 150, 225, 425],
                 lambda a, b, c, d, e, f, g, h: a + b + c,
                 None,
                 lambda a, b, c, d, e, f, g, h: [
                     1 - (d + f) / 400, 1 - (e + g - d) / 400, 1 - (h - e) / 100,
                     a * f - 833.33252 * d - 100 * a + 83333.333,
                     b * g - 1250 * e - b * d + 1250 * d,
                     c * h - 1250000 - c * e + 2500 * e],
                 [(100, 10000)] + [(1000, 10000)] * 2 + [(10, 1000)] * 5),
}
# fmt: on
