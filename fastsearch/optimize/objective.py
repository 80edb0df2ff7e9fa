"""The function to minimise, with every derivative that the user left out filled in."""

from dataclasses import dataclass
from math import inf
from time import perf_counter
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.sparse.linalg import LinearOperator

from fastsearch.optimize import differences
from fastsearch.optimize.box import EPS, Box
from fastsearch.optimize.differences import Derivative
from fastsearch.optimize.inputs import Function, bind, bind_derivative, real_array, shaped
from fastsearch.optimize.progress import Status
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import OutOfTime
from fastsearch.solvers.krylov import Product

SMALL = 25  # Up to this many variables, a whole Hessian is cheap however it is come by.


class StartError(ValueError):
    """A function is not finite at the start."""


@dataclass(frozen=True)
class Functions:
    """A function of x alone, and those of its derivatives that are known."""

    fun: Function
    jac: Function | None = None
    hess: Function | None = None
    hessp: Function | None = None

    @classmethod
    def of(cls, fun: Any, args: Any, jac: Any, hess: Any = None, hessp: Any = None) -> "Functions":
        """From SciPy's arguments, among which jac=True says that fun returns the gradient too."""
        fun = bind("fun", fun, args)
        fun, jac = split(fun) if jac is True else (fun, bind_derivative("jac", jac, args))
        hess, hessp = bind_derivative("hess", hess, args), bind_derivative("hessp", hessp, args)
        return cls(fun, jac, hess, hessp)

    def negated(self) -> "Functions":
        derivatives = [f and _negate(f) for f in (self.jac, self.hess, self.hessp)]
        return Functions(_negate(self.fun), *derivatives)


@dataclass(slots=True)
class Point:
    """A point, its value, and what else has been worked out there."""

    x: Array
    f: float
    g: Any = None
    hessian: Any = None
    differences: Derivative | None = None


class Objective:
    """Differences are cheap forward ones until `careful` is set, and sized ones from then on."""

    def __init__(
        self, functions: Functions, box: Box, careful: bool = True, deadline: float = inf
    ) -> None:
        self.functions, self.box, self.careful, self.deadline = functions, box, careful, deadline
        self.n = len(box.floor)
        self.nfev = self.njev = self.nhev = 0
        self.max_values = inf
        self.last_hessian: tuple[Array, Array] | None = None  # Where it was taken, and itself.

    @property
    def cut_short(self) -> Status:
        """Why OutOfTime was raised."""
        return Status.MAXFUN if self.nfev >= self.max_values else Status.MAX_TIME

    def set_limits(self, deadline: float = inf, max_values: int | None = None) -> None:
        self.deadline = deadline
        self.max_values = inf if max_values is None else max_values

    def counts(self) -> dict[str, Any]:
        return {"nfev": self.nfev, "njev": self.njev, "nhev": self.nhev}

    def value(self, x: Array) -> float:
        if self.nfev >= self.max_values or (self.nfev and perf_counter() > self.deadline):
            raise OutOfTime
        self.nfev += 1
        f = self.functions.fun(x)
        return float(f if isinstance(f, float) else shaped("The value of fun", f))

    def at(self, x: Array) -> Point:
        x = self.box.clip(x)
        return Point(x, self.value(x))

    def is_out_of_range(self, x: Array) -> bool:
        """Whether NumPy underflows or overflows in f(x), as in the far tail of a bell. That tells
        a function that only looks constant from one that is."""
        faults: list[str] = []
        with np.errstate(under="call", over="call", call=lambda kind, _: faults.append(kind)):
            self.value(x)
        return bool(faults)

    def start(self, x0: Array) -> Point:
        point = self.at(x0)
        if not np.isfinite(point.f):
            raise StartError(f"fun is {point.f} at x0; start where it is finite.")
        return point

    def take_care(self, point: Point) -> None:
        """Switch to sized differences, and forget what forward ones said about `point`."""
        if not self.careful:
            self.careful = True
            point.g = point.g if self.functions.jac else None
            point.hessian = point.hessian if self.functions.hess else None

    def gradient(self, point: Point) -> Array:
        if point.g is None:
            if self.functions.jac:
                point.g = self._jac(point.x)
                return point.g
            self.njev += 1
            if self.careful:
                point.g = self._differences(point).rows
            else:
                point.g = differences.forward(self.value, point.x, point.f, self.box)
        return point.g

    def gradient_at(self, x: Array, f: float) -> Array:
        return self._jac(x) if self.functions.jac else self.gradient(Point(x, f))

    def slope(self, point: Point, d: Array) -> float:
        """The derivative along d, without the differences of a whole gradient where it can."""
        if point.g is None and not self.functions.jac:
            if len(axis := d.nonzero()[0]) == 1:
                partial = differences.five_point(self.value, point.x, point.f, self.box, axis)
                return float(partial.rows @ d[axis])
            if len(axis) > 3 and not self.careful:  # Look back, to where the line has come from.
                h = EPS**0.5 / self.box.length(point.x, d)
                return (point.f - self.at(point.x - h * d).f) / h
        return float(self.gradient(point).dot(d))

    def noise(self, point: Point) -> float:
        if point.differences:
            return float(point.differences.noise)
        return float(differences.measure_noise(self.value, point.x, point.f, self.box))

    def prefers_matrix(self, point: Point) -> bool:
        """Whether the whole Hessian is likely to cost less than the products that a solve needs."""
        return self.n <= SMALL or self._has_matrix(point)

    def hessian(self, point: Point) -> Array:
        H = point.hessian if self._has_matrix(point) else self._measured_hessian(point)
        self.last_hessian = point.x, H
        return H

    def _measured_hessian(self, point: Point) -> Array:
        if self.functions.hess or self.functions.hessp:
            product = self.hessian_product(point)
            return np.array([product(axis) for axis in np.eye(self.n)])
        if not self.functions.jac:
            return differences.second_differences(self.value, point.x, self._steps(point), self.box)
        if self.careful:
            H = differences.five_point(self._jac, point.x, self.gradient(point), self.box).rows
        else:
            H = self.rough_hessian(point)
        return (H + H.T) / 2

    def rough_hessian(self, point: Point) -> Array:
        """Forward differences of `jac`, not made symmetric."""
        steps = EPS**0.5 * self.box.size(point.x)
        H = differences.forward(self._jac, point.x, self.gradient(point), self.box, steps)
        self.last_hessian = point.x, H
        return H

    def hessian_product(self, point: Point, rough: bool = False) -> Product:
        """If `rough`, a product takes one call of `jac`, however careful the rest is."""
        if self.functions.hess:
            return self._hess(point).dot
        if self.functions.hessp:
            return lambda v: self._hessp(point.x, v)
        x, box = point.x, self.box
        if self.functions.jac:
            central = self.careful and not rough
            steps = EPS ** (1 / 3 if central else 0.5) * box.size(x)
            g = None if central else self.gradient(point)
            return differences.products(self._jac, x, g, box, steps)
        steps = self._steps(point)

        def biased_gradient(y: Array) -> Array:  # Its bias cancels in a difference.
            return differences.forward(self.value, y, self.value(y), box, steps)

        return differences.products(biased_gradient, x, biased_gradient(x), box, steps)

    def _steps(self, point: Point) -> Array:
        """Steps for second differences."""
        return (
            self._differences(point).steps if self.careful else EPS**0.25 * self.box.size(point.x)
        )

    def _has_matrix(self, point: Point) -> bool:
        return bool(self.functions.hess) and isinstance(self._hess(point), np.ndarray)

    def _differences(self, point: Point) -> Derivative:
        if point.differences is None:
            point.differences = differences.five_point(self.value, point.x, point.f, self.box)
        return point.differences

    def _jac(self, x: Array) -> Array:
        assert self.functions.jac
        self._check_clock()
        self.njev += 1
        return shaped("The value of jac", self.functions.jac(x), self.n)

    def _hessp(self, x: Array, v: Array) -> Array:
        assert self.functions.hessp
        self._check_clock()
        self.nhev += 1
        return shaped("The value of hessp", self.functions.hessp(x, v.copy()), self.n)

    def _hess(self, point: Point) -> Any:
        assert self.functions.hess
        if point.hessian is None:
            self.nhev += 1
            H = self.functions.hess(point.x)
            fits = _is_operator(H) and H.shape == (self.n, self.n)
            point.hessian = H if fits else shaped("The value of hess", H, self.n, self.n)
        return point.hessian

    def _check_clock(self) -> None:
        if perf_counter() > self.deadline:
            raise OutOfTime


def _is_operator(matrix: Any) -> bool:
    return issparse(matrix) or isinstance(matrix, LinearOperator)


def _negate(f: Function) -> Any:
    def negated(*arguments: Array) -> Any:
        value = f(*arguments)
        return -value if _is_operator(value) else -real_array("A function's value", value)

    return negated


def split(both: Function) -> tuple[Function, Function]:
    """The value and the gradient of a function that returns the pair, for one call at each x."""
    last: list[Any] = [None, None]

    def pair(x: Array) -> Any:
        if last[0] != (key := x.tobytes()):
            last[:] = key, both(x)
            if not isinstance(last[1], tuple | list) or len(last[1]) != 2:
                raise ValueError("With jac=True, fun must return the pair (value, gradient).")
        return last[1]

    return (lambda x: pair(x)[0]), (lambda x: pair(x)[1])
