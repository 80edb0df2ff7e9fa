"""The vector work of the interior point and active set methods for quadratic programs.

`limits` holds the lower and the upper limits of v = (x, Ax). The point is u = (x, y), with the
bounds' multipliers z, and `products` is what `saddle.Matrix.products` makes of u.
"""

from collections.abc import Callable

import numpy as np

from fastsearch.kernels import Array

UNLIMITED = 1e-40
TINY = 1e-300

Move = tuple[float, float, float]


def equilibrate(
    largest_entries: Callable[[Array], Array], diagonal: Array, q: Array, size: int, passes: int
) -> tuple[Array, float]:
    """Ruiz's scale of each variable and row, and a factor that brings the objective near 1.

    No entry of a semidefinite P exceeds its diagonal's, so the rest of P need not be read.
    """
    n = len(q)
    scale = np.ones(size)
    cost = 0.0
    for _ in range(passes):
        largest = largest_entries(scale)
        largest[:n] = np.maximum(largest[:n], cost * diagonal * scale[:n] ** 2)
        scale /= np.sqrt(np.where(largest > 0, largest, 1))
        total = float(max(diagonal @ scale[:n] ** 2, np.abs(q) @ scale[:n]))
        cost = n / total if total > TINY else 1.0
    return scale, cost


def measure(
    u: Array,
    z: Array,
    products: Array,
    q: Array,
    limits: Array,
    unit: Array,
    share: float,
    least: float,
    reach: float,
) -> tuple[float, float, float, float, float]:
    """The worst primal and dual residuals over their terms; the gap; the objective; its terms.

    Each residual's terms gain `share` of the largest of their kind, where x counts as `least` at
    least; a primal one gains no more than its `unit`. No part of the gap cancels another. Terms
    that cancel count only up to an x of size `reach`, or a run to infinity would excuse anything.
    """
    n = len(q)
    x = u[:n]
    values = np.append(x, products[1, n:])
    w = np.append(z, u[n:])
    residual = products[0, :n] + products[1, :n] + q + z
    size = max(np.abs(x).max(), least)
    terms = products[2, :n] * (reach / size if size > reach else 1)
    forces = np.maximum(np.abs(products[:2, :n]).sum(axis=0), terms) + np.abs(q) + np.abs(z)
    largest = max(forces.max(), min(least, 1))
    floor = np.minimum(share * size, unit) + TINY
    breach = np.maximum(limits[0] - values, values - limits[1])
    distance = np.where(w == 0, 0, values - np.where(w > 0, limits[1], limits[0]))
    return (
        (breach / (np.append(np.abs(x), products[2, n:]) + floor)).max(initial=0),
        (np.abs(residual) / (forces + share * largest + TINY)).max(),
        np.abs(w * distance).sum() + abs(x @ residual),
        float(x @ (products[0, :n] / 2 + q)),
        np.abs(x) @ forces + share * least * largest,
    )


class Iterate:
    """A point with a slack and a dual for each side, sign (v - limit) + slack = 0.

    The first `pairs` sides are inequalities, and the rest equalities, whose slacks are 0. Each
    `pose` method writes a system (K + diag(shift)) step = rhs. The caller solves it into `step`,
    to within `allowed`. `mu` is the mean of slack * dual.
    """

    def __init__(self, q: Array, limits: Array) -> None:
        equal = limits[0] == limits[1]
        at, side = np.nonzero((np.isfinite(limits) & ~equal).T)
        self.pairs = len(at)
        self.at = np.append(at, np.flatnonzero(equal))
        side = np.append(side, np.ones(equal.sum(), int))
        self.sign = 2.0 * side - 1
        self.limit = limits[side, self.at]
        self.q = q
        self.n = len(q)
        self.u, self.z, self.shift, self.rhs, self.allowed, self.step = np.zeros((6, len(equal)))
        self.slack, self.dual, self.slack_step, self.dual_step = np.zeros((4, len(self.at)))
        self.inequality = np.arange(len(self.at)) < self.pairs
        self.mu = self.dual_residual = self.primal_residual = 0.0

    def pose_start(self, rho: float, firm: float) -> None:
        """Least squares that draws each v to its allowed value nearest 0; equalities by `firm`."""
        self.weight, self.pull = np.zeros((2, len(self.u)))
        self.weight[self.at] = np.where(self.inequality, 1, firm)
        excludes_zero = ~self.inequality | (self.sign * self.limit < 0)
        self.pull[self.at[excludes_zero]] = self.limit[excludes_zero]
        self._set_shift(rho)
        self.rhs[:] = self.pull
        self.rhs[: self.n] = (self.weight * self.pull)[: self.n] - self.q

    def start(self, products: Array, spread: float, far: float) -> None:
        """Start from `step`, with the slacks and duals raised well above 0."""
        n, pairs = self.n, slice(self.pairs)
        self.u[:] = self.step
        values = self._values(products)
        w = np.append((self.weight * (self.u - self.pull))[:n], self.u[n:])
        self.dual[:] = self.sign * w[self.at]
        slack = (self.sign * (self.limit - values[self.at]))[pairs]
        size = np.abs(values).mean() or 1.0
        room = np.minimum(np.abs(slack), spread * size).sum() / max(self.pairs, 1)
        primal = max(-1.5 * slack.min(initial=0), size, room)
        dual = max(-1.5 * self.dual[pairs].min(initial=0), np.abs(w).mean(), np.abs(self.q).mean())
        self.slack[pairs] = slack + primal
        self.dual[pairs] += dual or primal
        self.dual[pairs] *= np.minimum(1, far * primal / self.slack[pairs])
        self._gather()

    def linearise(
        self, products: Array, rho: float, delta: float, share: float, tol: float
    ) -> None:
        """Pose the predictor, which aims at mu = 0. A solve may leave `share` of the residuals."""
        n = self.n
        self.residual = products[0, :n] + products[1, :n] + self.q + self.z[:n]
        self.misfit = self.sign * (self._values(products)[self.at] - self.limit) + self.slack
        self.inverse = self.inequality / np.where(self.inequality, self.dual, 1)
        self.stiffness = 1 / (self.slack * self.inverse + delta)
        self.weight = self._by_entry(self.stiffness)
        self.target = self.slack * self.dual
        self.dual_residual = np.abs(self.residual).max()
        self.primal_residual = np.abs(self.misfit).max(initial=0)
        largest = np.where(np.arange(len(self.u)) < n, self.dual_residual, self.primal_residual)
        self.allowed[:] = share * np.maximum(largest, tol * products[2]) + TINY
        self._set_shift(rho)
        self._pose()

    def expand(self) -> tuple[float, float]:
        """Find the sides' steps from `step`. Gives how far the slacks and the duals may go."""
        move = (self.pull - self.step) * self.shift
        move[: self.n] = self.step[: self.n]
        pressure = self.sign * move[self.at] + self.misfit - self.target * self.inverse
        self.dual_step = self.stiffness * pressure
        self.slack_step = -(self.target + self.slack * self.dual_step) * self.inverse
        primal = (-self.slack_step[: self.pairs] / self.slack[: self.pairs]).max(initial=1e-9)
        return 1 / primal, 1 / (-self.dual_step * self.inverse).max(initial=1e-9)

    def mu_after(self, primal: float, dual: float) -> float:
        return self._products_after(primal, dual).sum() / self.pairs

    def pose_corrector(self, mu: float, second_order: float) -> None:
        """Aim at `mu`, allowing for this share of the predictor's second-order term."""
        self.target += (second_order * self.slack_step * self.dual_step - mu) * self.inequality
        self._pose()

    def pose_centring(self, primal: float, dual: float, low: float, high: float) -> None:
        """Aim also to bring each product, after steps of these lengths, between low and high."""
        products = self._products_after(primal, dual)
        self.saved = self.target.copy()
        self.target -= np.maximum(products.clip(low, high) - products, -high) * self.inequality
        self._pose()

    def undo_centring(self) -> None:
        self.target = self.saved
        self._pose()

    def advance(self, primal: float, dual: float) -> tuple[Move, Move]:
        """Take the steps. For x and for the duals: max |step|, |step . point| and max |point|."""
        x, step = self.u[: self.n], self.step[: self.n]
        x += primal * step
        self.slack += primal * self.slack_step
        self.dual += dual * self.dual_step
        self._gather()
        return _move(step, x), _move(self.dual_step, self.dual)

    def active_sides(self) -> Array:
        """-1 or 1 where the last step cut a side's slack by a larger share than its dual."""
        active = ~self.inequality | (self.slack_step * self.dual < self.dual_step * self.slack)
        sides = np.zeros(len(self.u), np.int8)
        sides[self.at[active]] = self.sign[active]
        return sides

    def _values(self, products: Array) -> Array:
        return np.append(self.u[: self.n], products[1, self.n :])

    def _by_entry(self, values: Array) -> Array:
        return np.bincount(self.at, values, len(self.u)).astype(float)

    def _products_after(self, primal: float, dual: float) -> Array:
        return (self.slack + primal * self.slack_step) * (self.dual + dual * self.dual_step)

    def _set_shift(self, rho: float) -> None:
        self.shift[: self.n] = rho + self.weight[: self.n]
        self.shift[self.n :] = -1 / np.maximum(self.weight[self.n :], UNLIMITED)

    def _gather(self) -> None:
        w = self._by_entry(self.sign * self.dual)
        self.z[: self.n] = w[: self.n]
        self.u[self.n :] = w[self.n :]
        self.mu = float(self.slack @ self.dual) / max(self.pairs, 1)

    def _pose(self) -> None:
        pressure = self.misfit - self.target * self.inverse
        self.pull = self._by_entry(self.sign * self.stiffness * pressure)
        self.rhs[:] = self.pull * self.shift
        self.rhs[: self.n] = -self.residual - self.pull[: self.n]


class Face:
    """The limits that an active set method holds as equalities: `sides` is -1, 0 or 1 for each.

    It works on `sides` and on the point `u` in place. Systems are posed as an `Iterate` poses them.
    """

    def __init__(self, q: Array, limits: Array, sides: Array, u: Array) -> None:
        self.q = q
        self.limits = limits
        self.sides = sides
        self.u = u
        self.n = len(q)
        self.equal = limits[0] == limits[1]
        self.z = np.empty(self.n)
        self.shift, self.rhs, self.step = np.empty((3, len(u)))
        sides[np.isinf(self._limit())] = 0
        sides[self.equal] = 1

    def pose(self, proximal: float, removed: float) -> None:
        """The unknowns are the free variables and the held rows' multipliers. Fix the rest of u."""
        is_variable = np.arange(len(self.u)) < self.n
        self.unknown = (self.sides == 0) == is_variable
        self.shift[:] = np.where(self.unknown, proximal, removed) * np.where(is_variable, 1, -1)
        self.u[~self.unknown] = np.where(is_variable, self._limit(), 0)[~self.unknown]

    def misfit(self, products: Array) -> tuple[float, float]:
        """Write the residual to `rhs`. Gives its largest entry, alone and over its terms."""
        target = np.append(-self.q, self._limit()[self.n :])
        self.rhs[:] = np.where(self.unknown, target - products[0] - products[1], 0)
        return np.abs(self.rhs).max(), (np.abs(self.rhs) / (products[2] + TINY)).max()

    def advance(self) -> None:
        self.u[self.unknown] += self.step[self.unknown]

    def mend(self, products: Array, rounding: float) -> tuple[int, float]:
        """Hold the limits that are broken, and release those whose multipliers have the wrong sign.

        Writes the multipliers, with those zeroed. Gives the number of changes, and the largest
        relative fault among them, which is inf if u is not finite.
        """
        n, sides = self.n, self.sides
        finite = np.isfinite(self.u).all()
        values = np.append(self.u[:n], products[1, n:])
        terms = np.append(np.abs(self.u[:n]), products[2, n:])
        gradient = products[0, :n] + products[1, :n] + self.q
        w = np.append(-gradient * (sides[:n] != 0), self.u[n:])
        breach = np.maximum(self.limits[0] - values, values - self.limits[1])
        broken = (sides == 0) & (breach > rounding * terms)
        wrong = (sides * w < 0) & ~self.equal
        primal = breach[broken].max(initial=0) / terms[:n].max(initial=TINY)
        dual = np.abs(w[wrong]).max(initial=0) / (products[2, :n] + np.abs(self.q)).max(
            initial=TINY
        )
        sides[broken] = np.where(values > self.limits[1], 1, -1)[broken]
        sides[wrong] = w[wrong] = 0
        self.z[:], self.u[n:] = w[:n], w[n:]
        return int(broken.sum() + wrong.sum()), max(primal, dual) if finite else np.inf

    def _limit(self) -> Array:
        return np.where(self.sides > 0, self.limits[1], self.limits[0])


def _move(step: Array, point: Array) -> Move:
    return np.abs(step).max(initial=0), abs(float(step @ point)), np.abs(point).max(initial=0)
