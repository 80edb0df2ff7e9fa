"""The vector work in each iteration of a search for the minimum of the user's function."""

import numpy as np

from libc.math cimport INFINITY, fabs, sqrt

from .simd cimport axpy, dot64

cdef double FLAT = 1e-14
cdef double ARMIJO = 1e-4
cdef double STEEP = 0.9
cdef double INVISIBLE = 1e-14
cdef int TRIALS = 4
cdef object empty = np.empty


cpdef double length(const double[:] x, const double[:] step, const double[:] floor) noexcept:
    cdef double ratio, largest = 0
    cdef Py_ssize_t i
    for i in range(x.shape[0]):
        ratio = fabs(step[i]) / max(fabs(x[i]), floor[i])
        if ratio != ratio:
            return ratio
        largest = max(largest, ratio)
    return largest


def wall(const double[:] x, const double[:] d, const double[:] lower, const double[:] upper):
    cdef double least = INFINITY
    cdef Py_ssize_t i
    for i in range(x.shape[0]):
        if d[i] != 0:
            least = min(least, ((upper[i] if d[i] > 0 else lower[i]) - x[i]) / d[i])
    return least


cpdef advance(const double[:] x, double t, const double[:] d, const double[:] lower, const double[:] upper):
    result = empty(x.shape[0])
    cdef double[::1] out = result
    cdef double value
    cdef Py_ssize_t i
    for i in range(x.shape[0]):
        value = x[i] + t * d[i]
        out[i] = lower[i] if value < lower[i] else upper[i] if value > upper[i] else value
    return result


cdef inline bint is_curved(double ss, double sy, double yy) noexcept nogil:
    return sy > FLAT * sqrt(ss) * sqrt(yy) and yy > 0


cdef class Memory:
    cdef const double[::1] lower, upper
    cdef double[:, ::1] S, Y  # A ring, with one row to spare for the pair on trial.
    cdef double[::1] last_x, last_g, free, part
    cdef double[:, ::1] figures  # For each row: s'y and y'y on the free variables, and a weight.
    cdef Py_ssize_t n, rows, count, newest
    cdef bint started

    def __init__(self, lower, upper, Py_ssize_t capacity):
        self.lower = lower
        self.upper = upper
        self.n = len(lower)
        self.rows = capacity + 1
        self.S, self.Y = empty((2, self.rows, self.n))
        self.last_x, self.last_g, self.free, self.part = np.ones((4, self.n))
        self.figures = empty((self.rows, 3))

    cdef inline Py_ssize_t row(self, Py_ssize_t age) noexcept nogil:
        return (self.newest - age + self.rows) % self.rows

    def pairs(self):
        rows = [self.row(age) for age in range(self.count - 1, -1, -1)]
        return np.asarray(self.S)[rows], np.asarray(self.Y)[rows]

    cdef void remember(self, const double[:] x, const double[:] g) noexcept nogil:
        cdef Py_ssize_t i, n = self.n, k = self.row(-1)
        cdef double* s = &self.S[k, 0]
        cdef double* y = &self.Y[k, 0]
        for i in range(n):
            s[i] = x[i] - self.last_x[i]
            y[i] = g[i] - self.last_g[i]
            self.last_x[i] = x[i]
            self.last_g[i] = g[i]
        if self.started and is_curved(dot64(s, s, n), dot64(s, y, n), dot64(y, y, n)):
            self.newest = k
            self.count = min(self.count + 1, self.rows - 1)
            self.weigh(k)
        self.started = True

    cdef void weigh(self, Py_ssize_t k) noexcept nogil:
        """A pair with no curvature in the free variables gets s'y = 0."""
        cdef Py_ssize_t i, n = self.n
        cdef double* part = &self.part[0]
        cdef double ss, sy, yy
        for i in range(n):
            part[i] = self.free[i] * self.S[k, i]
        ss = dot64(part, part, n)
        for i in range(n):
            part[i] = self.free[i] * self.Y[k, i]
        sy = dot64(part, &self.S[k, 0], n)
        yy = dot64(part, part, n)
        self.figures[k, 0] = sy if is_curved(ss, sy, yy) else 0
        self.figures[k, 1] = yy

    cdef inline bint blocks(self, Py_ssize_t i, double move) noexcept nogil:
        return ((self.last_x[i] <= self.lower[i]) & (move < 0)) | ((self.last_x[i] >= self.upper[i]) & (move > 0))

    cdef inline void add(self, double a, const double* v, double* d, bint whole) noexcept nogil:
        cdef const double* free = &self.free[0]
        cdef Py_ssize_t i
        if whole:
            axpy(a, v, d, self.n)
        else:
            for i in range(self.n):
                d[i] += a * v[i] * free[i]

    def direction(self, const double[:] x, const double[:] g):
        d = empty(self.n)
        return d, self.aim(x, g, d)

    cdef bint aim(self, const double[:] x, const double[:] g, double[::1] d) noexcept:
        cdef Py_ssize_t i, k, age, n = self.n
        cdef bint held, changed = False, whole = True
        cdef double scale = 0, weight
        with nogil:
            self.remember(x, g)
            for i in range(n):
                held = self.blocks(i, -self.last_g[i])
                changed |= self.free[i] == held
                whole &= not held
                self.free[i] = not held
                d[i] = 0 if held else -self.last_g[i]
            for age in range(self.count):
                k = self.row(age)
                if changed:
                    self.weigh(k)
                if self.figures[k, 0] > 0:
                    scale = scale if scale > 0 else self.figures[k, 0] / self.figures[k, 1]
                    self.figures[k, 2] = dot64(&self.S[k, 0], &d[0], n) / self.figures[k, 0]
                    self.add(-self.figures[k, 2], &self.Y[k, 0], &d[0], whole)
            if scale > 0:
                for i in range(n):
                    d[i] *= scale
            for age in range(self.count - 1, -1, -1):
                k = self.row(age)
                if self.figures[k, 0] > 0:
                    weight = self.figures[k, 2] - dot64(&self.Y[k, 0], &d[0], n) / self.figures[k, 0]
                    self.add(weight, &self.S[k, 0], &d[0], whole)
            for i in range(n):
                d[i] = 0 if self.blocks(i, d[i]) else d[i]
        return scale > 0

    cdef double slope_to(self, const double[:] end, const double[:] g) noexcept:
        cdef double total = 0
        cdef Py_ssize_t i
        for i in range(self.n):
            total += g[i] * (end[i] - self.last_x[i])
        return total

    def descend(self, value, gradient, list state, const double[:] floor, double negligible, int count):
        cdef double[::1] d = empty(self.n)
        cdef const double[:] x = state[0], g = state[2]
        cdef double f = state[1], f_end = 0, slope, promise = 0, excess, t
        for _ in range(count):
            if not self.aim(x, g, d):
                return "search"
            slope = dot64(&self.last_g[0], &d[0], self.n)
            if not -INFINITY < slope < 0:
                return "search"
            if length(x, d, floor) <= negligible or -slope <= INVISIBLE * fabs(f):
                return "check"
            t = 1
            for _ in range(TRIALS):
                end = advance(self.last_x, t, d, self.lower, self.upper)
                x = end
                f_end = value(end)
                promise = self.slope_to(x, g)
                if -INFINITY < f_end < f + ARMIJO * min(promise, 0.0):
                    break
                excess = f_end - f - t * slope
                t *= min(max(-t * slope / (2 * excess), 0.1), 0.5) if 0 < excess < INFINITY else 0.25
            else:
                return "search"
            f = f_end
            state[:] = end, f, gradient(end, f), state[3] + 1
            g = state[2]
            if not self.slope_to(x, g) > STEEP * promise:
                return "search"
        return "plain"
