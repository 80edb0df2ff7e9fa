"""NIST's 27 nonlinear regression problems, as sums of squares with certified minimisers."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy import arctan, cos, exp, pi, sin
from scipy.optimize import least_squares

from fastsearch.optimize.inputs import Function
from fastsearch.runtime.arrays import Array


def _saturation(b: Array, x: Array) -> Array:
    return b[0] * (1 - exp(-b[1] * x))


def _chwirut(b: Array, x: Array) -> Array:
    return exp(-b[0] * x) / (b[1] + b[2] * x)


def _gauss(b: Array, x: Array) -> Array:
    peaks = b[2] * exp(-(((x - b[3]) / b[4]) ** 2)) + b[5] * exp(-(((x - b[6]) / b[7]) ** 2))
    return b[0] * exp(-b[1] * x) + peaks


def _lanczos(b: Array, x: Array) -> Array:
    return b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x)


def _cubics(b: Array, x: Array) -> Array:
    return (b[0] + x * (b[1] + x * (b[2] + x * b[3]))) / (1 + x * (b[4] + x * (b[5] + x * b[6])))


def _enso(b: Array, x: Array) -> Array:
    cycles = ((12, b[1], b[2]), b[3:6], b[6:9])
    return b[0] + sum(c * cos(2 * pi * x / p) + s * sin(2 * pi * x / p) for p, c, s in cycles)


MODELS: dict[str, Function] = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": _saturation,
    "Chwirut1": _chwirut,
    "Chwirut2": _chwirut,
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": _enso,
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": _gauss,
    "Gauss2": _gauss,
    "Gauss3": _gauss,
    "Hahn1": _cubics,
    "Kirby2": lambda b, x: (b[0] + x * (b[1] + x * b[2])) / (1 + x * (b[3] + x * b[4])),
    "Lanczos1": _lanczos,
    "Lanczos2": _lanczos,
    "Lanczos3": _lanczos,
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": _saturation,
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x, z: b[0] - b[1] * x * exp(-b[2] * z),
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
    "Thurber": _cubics,
}


@dataclass(frozen=True)
class Regression:
    model: Function
    y: Array
    predictors: Array
    starts: Array
    certified: Array

    @classmethod
    def read(cls, data: Path, name: str) -> "Regression":
        text = (data / "nist" / "nonlinear" / f"{name}.dat").read_text()
        table = np.loadtxt(re.findall(r"^\s*b\d+ =(.*)$", text, re.MULTILINE)).T
        y, *predictors = np.loadtxt(text.splitlines()[60:]).T
        y = np.log(y) if name == "Nelson" else y
        return cls(MODELS[name], y, np.array(predictors), table[:2], table[2])

    def residuals(self, b: Array) -> Array:
        return self.model(b, *self.predictors) - self.y

    def squares(self, b: Array) -> float:
        r = self.residuals(b)
        return float(r @ r)

    def digits(self, b: Array) -> float:
        """The correct digits of the worst parameter, of the 11 that are certified."""
        error = np.abs(b / self.certified - 1).max()
        return float(-np.log10(np.clip(np.nan_to_num(error, nan=1), 1e-11, 1)) + 0)

    def is_local_minimum(self, b: Array) -> bool:
        """Gauss-Newton with exact derivatives can do no better, and b is on no plateau."""
        if not np.isfinite(self.squares(b)):
            return False
        tight = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-15)
        try:
            polished = least_squares(self.residuals, b, "cs", x_scale="jac", max_nfev=200, **tight)
        except ValueError:  # The derivatives overflow where the model has saturated.
            return False
        influence = np.linalg.norm(polished.jac * polished.x, axis=0) / np.linalg.norm(self.y)
        least = 2 * polished.cost * (1 + 1e-4) + 1e-20 * (self.y @ self.y)
        return bool(self.squares(b) <= least and influence.min() > 1e-12)
