"""The vector work of the interior point and active set methods for quadratic programs."""

import numpy as np

from libc.math cimport fabs, isfinite, sqrt
from libc.stdint cimport int32_t

cdef double UNLIMITED = 1e-40  # The weight of a row with no limit: its inverse must be finite.
cdef double TINY = 1e-300


def equilibrate(largest_entries, const double[::1] diagonal, const double[::1] q, Py_ssize_t size, int passes):
    result = np.ones(size)
    cdef double[::1] scale = result, largest
    cdef double cost = 0, curvature, slope, entry
    cdef Py_ssize_t k, n = len(q)
    for _ in range(passes):
        largest = largest_entries(result)
        curvature = slope = 0
        for k in range(size):
            entry = max(largest[k], cost * diagonal[k] * scale[k] * scale[k]) if k < n else largest[k]
            if entry > 0:
                scale[k] /= sqrt(entry)
        for k in range(n):
            curvature += diagonal[k] * scale[k] * scale[k]
            slope += fabs(q[k]) * scale[k]
        cost = n / max(curvature, slope) if max(curvature, slope) > TINY else 1
    return result, cost


cdef inline double force(
    const double[:, ::1] products, const double[::1] q, const double[::1] z, Py_ssize_t k, double damping
) noexcept nogil:
    return max(fabs(products[0, k]) + fabs(products[1, k]), damping * products[2, k]) + fabs(q[k]) + fabs(z[k])


def measure(
    const double[::1] u, const double[::1] z, const double[:, ::1] products, const double[::1] q,
    const double[:, ::1] limits, const double[::1] unit, double share, double least, double reach,
):
    cdef Py_ssize_t k, n = len(q), size = len(u)
    cdef double values = least, forces = min(least, 1.0), primal = 0, dual = 0, slackness = 0, objective = 0
    cdef double offset = 0, terms = 0, value, multiplier, residual, own, damping
    with nogil:
        for k in range(n):
            values = max(values, fabs(u[k]))
        damping = reach / values if values > reach else 1
        for k in range(n):
            forces = max(forces, force(products, q, z, k, damping))
        for k in range(size):
            if k < n:
                value = u[k]
                multiplier = z[k]
                residual = products[0, k] + products[1, k] + q[k] + z[k]
                own = force(products, q, z, k, damping)
                dual = max(dual, fabs(residual) / (own + share * forces + TINY))
                objective += value * (products[0, k] / 2 + q[k])
                offset += value * residual
                terms += fabs(value) * own
                own = fabs(value)
            else:
                value = products[1, k]
                multiplier = u[k]
                own = products[2, k]
            own += min(share * values, unit[k]) + TINY
            primal = max(primal, max(limits[0, k] - value, value - limits[1, k]) / own)
            if multiplier != 0:
                slackness += fabs(multiplier * (value - limits[1 if multiplier > 0 else 0, k]))
    return primal, dual, slackness + fabs(offset), objective, terms + share * least * forces


cdef class Iterate:
    cdef readonly object u, z, shift, rhs, allowed, step
    cdef readonly Py_ssize_t pairs
    cdef readonly double mu, dual_residual, primal_residual
    cdef double[::1] _u, _z, _shift, _rhs, _allowed, _step, weight, pull, move, residual
    cdef const double[::1] q
    # One entry for each side: the inequalities, then the equalities, which have no slack.
    cdef int32_t[::1] at
    cdef double[::1] sign, limit, slack, dual, misfit, stiffness, inverse, target, saved
    cdef double[::1] slack_step, dual_step
    cdef Py_ssize_t n, size, sides

    def __init__(self, const double[::1] q, const double[:, ::1] limits):
        cdef Py_ssize_t k, side, size = limits.shape[1]
        cdef bint equal
        vectors = np.zeros((10, size))
        cdef double[:, ::1] V = vectors
        cdef double[:, ::1] S = np.zeros((11, 2 * size))
        self.q = q
        self.n = len(q)
        self.size = size
        self.u, self.z, self.shift, self.rhs, self.allowed, self.step = vectors[:6]
        self._u, self._z, self._shift, self._rhs, self._allowed = V[0], V[1], V[2], V[3], V[4]
        self._step, self.weight, self.pull, self.move, self.residual = V[5], V[6], V[7], V[8], V[9]
        self.sign, self.limit, self.slack, self.dual, self.misfit = S[0], S[1], S[2], S[3], S[4]
        self.stiffness, self.inverse, self.target, self.saved = S[5], S[6], S[7], S[8]
        self.slack_step, self.dual_step = S[9], S[10]
        self.at = np.empty(2 * size, np.int32)
        for equal in range(2):
            self.pairs = self.sides
            for k in range(size):
                for side in range(equal, 2):
                    if isfinite(limits[side, k]) and (limits[0, k] == limits[1, k]) == equal:
                        self.at[self.sides] = k
                        self.sign[self.sides] = 2 * side - 1
                        self.limit[self.sides] = limits[side, k]
                        self.sides += 1

    cdef inline double value(self, const double[:, ::1] products, Py_ssize_t k) noexcept nogil:
        return self._u[k] if k < self.n else products[1, k]

    cdef void set_shift(self, double rho) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.size):
            self._shift[k] = rho + self.weight[k] if k < self.n else -1 / max(self.weight[k], UNLIMITED)

    def pose_start(self, double rho, double firm):
        cdef Py_ssize_t i, k
        for i in range(self.sides):
            k = self.at[i]
            self.weight[k] = 1 if i < self.pairs else firm
            if i >= self.pairs or self.sign[i] * self.limit[i] < 0:
                self.pull[k] = self.limit[i]
        self.set_shift(rho)
        for k in range(self.size):
            self._rhs[k] = self.weight[k] * self.pull[k] - self.q[k] if k < self.n else self.pull[k]

    def start(self, const double[:, ::1] products, double spread, double far):
        cdef Py_ssize_t i, k
        cdef double primal = 0, dual = 0, slope = 0, breach = 0, wrong = 0, room = 0
        for k in range(self.size):
            self._u[k] = self._step[k]
            self.move[k] = self.weight[k] * (self._u[k] - self.pull[k]) if k < self.n else self._u[k]
            primal += fabs(self.value(products, k)) / self.size
            dual += fabs(self.move[k]) / self.size
            slope += fabs(self.q[k]) / self.n if k < self.n else 0
        primal = primal if primal > 0 else 1
        for i in range(self.sides):
            self.dual[i] = self.sign[i] * self.move[self.at[i]]
            if i < self.pairs:
                self.slack[i] = self.sign[i] * (self.limit[i] - self.value(products, self.at[i]))
                breach = max(breach, -self.slack[i])
                wrong = max(wrong, -self.dual[i])
                room += min(fabs(self.slack[i]), spread * primal) / self.pairs
        primal = max(1.5 * breach, primal, room)
        dual = max(1.5 * wrong, dual, slope)
        dual = dual if dual > 0 else primal
        for i in range(self.pairs):
            self.slack[i] += primal
            self.dual[i] = (self.dual[i] + dual) * min(1.0, far * primal / self.slack[i])
        self.gather()

    cdef void gather(self) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef double total = 0
        for k in range(self.size):
            self.pull[k] = 0
        for i in range(self.sides):
            self.pull[self.at[i]] += self.sign[i] * self.dual[i]
            total += self.slack[i] * self.dual[i]
        for k in range(self.n):
            self._z[k] = self.pull[k]
        for k in range(self.n, self.size):
            self._u[k] = self.pull[k]
        self.mu = total / max(self.pairs, 1)

    def linearise(self, const double[:, ::1] products, double rho, double delta, double share, double tol):
        cdef Py_ssize_t i, k
        cdef double dual = 0, primal = 0
        with nogil:
            for k in range(self.size):
                self.weight[k] = 0
            for k in range(self.n):
                self.residual[k] = products[0, k] + products[1, k] + self.q[k] + self._z[k]
                dual = max(dual, fabs(self.residual[k]))
            for i in range(self.sides):
                k = self.at[i]
                self.misfit[i] = self.sign[i] * (self.value(products, k) - self.limit[i]) + self.slack[i]
                self.inverse[i] = 1 / self.dual[i] if i < self.pairs else 0
                self.stiffness[i] = 1 / (self.slack[i] * self.inverse[i] + delta)
                self.weight[k] += self.stiffness[i]
                self.target[i] = self.slack[i] * self.dual[i]
                primal = max(primal, fabs(self.misfit[i]))
            self.set_shift(rho)
            for k in range(self.size):
                self._allowed[k] = share * max(dual if k < self.n else primal, tol * products[2, k]) + TINY
            self.pose()
        self.dual_residual = dual
        self.primal_residual = primal

    cdef void pose(self) noexcept nogil:
        cdef Py_ssize_t i, k
        for k in range(self.size):
            self.pull[k] = 0
        for i in range(self.sides):
            self.pull[self.at[i]] += self.sign[i] * self.stiffness[i] * (
                self.misfit[i] - self.target[i] * self.inverse[i]
            )
        for k in range(self.n):
            self._rhs[k] = -self.residual[k] - self.pull[k]
        for k in range(self.n, self.size):
            self._rhs[k] = self.pull[k] * self._shift[k]

    def expand(self):
        cdef Py_ssize_t i, k
        cdef double primal = 1e-9, dual = 1e-9
        with nogil:
            for k in range(self.size):
                self.move[k] = self._step[k] if k < self.n else (self.pull[k] - self._step[k]) * self._shift[k]
            for i in range(self.sides):
                self.dual_step[i] = self.stiffness[i] * (
                    self.sign[i] * self.move[self.at[i]] + self.misfit[i] - self.target[i] * self.inverse[i]
                )
            for i in range(self.pairs):
                self.slack_step[i] = -(self.target[i] + self.slack[i] * self.dual_step[i]) * self.inverse[i]
                primal = max(primal, -self.slack_step[i] / self.slack[i])
                dual = max(dual, -self.dual_step[i] * self.inverse[i])
        return 1 / primal, 1 / dual

    def mu_after(self, double primal, double dual):
        cdef Py_ssize_t i
        cdef double total = 0
        for i in range(self.pairs):
            total += (self.slack[i] + primal * self.slack_step[i]) * (self.dual[i] + dual * self.dual_step[i])
        return total / self.pairs

    def pose_corrector(self, double mu, double second_order):
        cdef Py_ssize_t i
        for i in range(self.pairs):
            self.target[i] += second_order * self.slack_step[i] * self.dual_step[i] - mu
        self.pose()

    def pose_centring(self, double primal, double dual, double low, double high):
        cdef Py_ssize_t i
        cdef double product
        for i in range(self.pairs):
            product = (self.slack[i] + primal * self.slack_step[i]) * (self.dual[i] + dual * self.dual_step[i])
            self.saved[i] = self.target[i]
            self.target[i] -= max(min(max(product, low), high) - product, -high)
        self.pose()

    def undo_centring(self):
        self.target[: self.pairs] = self.saved[: self.pairs]
        self.pose()

    def advance(self, double primal, double dual):
        cdef Py_ssize_t i, k
        cdef double x_move = 0, x_offset = 0, w_move = 0, w_offset = 0, x_size = 0, w_size = 0
        with nogil:
            for k in range(self.n):
                x_move = max(x_move, fabs(self._step[k]))
                self._u[k] += primal * self._step[k]
                x_offset += self._step[k] * self._u[k]
                x_size = max(x_size, fabs(self._u[k]))
            for i in range(self.sides):
                w_move = max(w_move, fabs(self.dual_step[i]))
                self.slack[i] += primal * self.slack_step[i]
                self.dual[i] += dual * self.dual_step[i]
                w_offset += self.dual_step[i] * self.dual[i]
                w_size = max(w_size, fabs(self.dual[i]))
            self.gather()
        return (x_move, fabs(x_offset), x_size), (w_move, fabs(w_offset), w_size)

    def active_sides(self):
        result = np.zeros(self.size, np.int8)
        cdef signed char[::1] side = result
        cdef Py_ssize_t i
        for i in range(self.sides):
            # Of an active pair, the slack falls by the larger share in a step (Tapia's indicator).
            if i >= self.pairs or self.slack_step[i] * self.dual[i] < self.dual_step[i] * self.slack[i]:
                side[self.at[i]] = <signed char>self.sign[i]
        return result


cdef class Face:
    cdef readonly object z, shift, rhs, step
    cdef double[::1] u, _z, _shift, _rhs, _step
    cdef const double[::1] q
    cdef const double[:, ::1] limits
    cdef signed char[::1] sides
    cdef Py_ssize_t n, size

    def __init__(self, q, limits, sides, u):
        cdef Py_ssize_t k
        self.q = q
        self.limits = limits
        self.sides = sides
        self.u = u
        self.n = len(q)
        self.size = len(u)
        self._z = self.z = np.empty(self.n)
        self._shift, self._rhs, self._step = self.shift, self.rhs, self.step = np.empty((3, self.size))
        for k in range(self.size):
            if self.limits[0, k] == self.limits[1, k]:
                self.sides[k] = 1
            elif not isfinite(self.limit(k)):
                self.sides[k] = 0

    cdef inline double limit(self, Py_ssize_t k) noexcept nogil:
        return self.limits[1 if self.sides[k] > 0 else 0, k]

    cdef inline bint unknown(self, Py_ssize_t k) noexcept nogil:
        return (self.sides[k] == 0) == (k < self.n)

    def pose(self, double proximal, double removed):
        cdef Py_ssize_t k
        for k in range(self.size):
            self._shift[k] = (proximal if self.unknown(k) else removed) * (1 if k < self.n else -1)
            if not self.unknown(k):
                self.u[k] = self.limit(k) if k < self.n else 0

    def misfit(self, const double[:, ::1] products):
        cdef Py_ssize_t k
        cdef double size = 0, relative = 0
        for k in range(self.size):
            self._rhs[k] = 0
            if self.unknown(k):
                self._rhs[k] = (-self.q[k] if k < self.n else self.limit(k)) - products[0, k] - products[1, k]
                size = max(size, fabs(self._rhs[k]))
                relative = max(relative, fabs(self._rhs[k]) / (products[2, k] + TINY))
        return size, relative

    def advance(self):
        cdef Py_ssize_t k
        for k in range(self.size):
            if self.unknown(k):
                self.u[k] += self._step[k]

    def mend(self, const double[:, ::1] products, double rounding):
        cdef Py_ssize_t k, changes = 0
        cdef double value, terms, w, breach, values = TINY, forces = TINY, broken = 0, wrong = 0, total = 0
        for k in range(self.size):
            total += self.u[k]
            if k < self.n:
                value = self.u[k]
                terms = fabs(value)
                w = -(products[0, k] + products[1, k] + self.q[k]) if self.sides[k] else 0
                values = max(values, terms)
                forces = max(forces, products[2, k] + fabs(self.q[k]))
            else:
                value = products[1, k]
                terms = products[2, k]
                w = self.u[k]
            breach = max(self.limits[0, k] - value, value - self.limits[1, k])
            if self.sides[k] == 0 and breach > rounding * terms:
                self.sides[k] = 1 if value > self.limits[1, k] else -1
                broken = max(broken, breach)
                changes += 1
            elif self.sides[k] * w < 0 and self.limits[0, k] != self.limits[1, k]:
                self.sides[k] = 0
                wrong = max(wrong, fabs(w))
                w = 0
                changes += 1
            if k < self.n:
                self._z[k] = w
            else:
                self.u[k] = w
        return changes, max(broken / values, wrong / forces) if isfinite(total) else float("inf")
