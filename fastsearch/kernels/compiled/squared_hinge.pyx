"""Newton's method for a small linear SVM with the squared hinge, whole in one call.

The rows are copied as z = y (x - center, 1), padded to whole vectors, so the slacks are t - Z w.
Only the rows that change sides of the margin change the Hessian.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memset

from .simd cimport *

import numpy as np

cdef enum:
    GROUP = 4  # Rows added to the Hessian together, to share its loads and stores.


cdef inline double inner(const double* x, const double* y, Py_ssize_t width) noexcept nogil:
    cdef f64v total = splat64(0)
    cdef Py_ssize_t v
    for v in range(width // F64_LANES):
        total += (<const f64v*>x)[v] * (<const f64v*>y)[v]
    return sum64(total)


cdef inline void add(double a, const double* x, double* y, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(width // F64_LANES):
        (<f64v*>y)[v] += splat64(a) * (<const f64v*>x)[v]


cdef class Newton:
    cdef Py_ssize_t m, n, width
    cdef double[:, ::1] Z, H, L  # H and its Cholesky factor L are lower triangles.
    cdef const double[::1] costs
    cdef double[::1] w, g, d, u, q
    cdef double[::1] held  # Each row's curvature as H has it.
    cdef double radius, primal, gap

    def __init__(self, const double[:, :] X, const double[::1] center, const double[::1] signs,
                 const double[::1] costs, bint fit_intercept):
        cdef Py_ssize_t i, j
        self.m, self.n, self.costs = X.shape[0], X.shape[1], costs
        self.width = (self.n // F64_LANES + 1) * F64_LANES
        cdef double[:, ::1] wide = np.zeros((self.m + 2 * self.n + 5, self.width))
        cdef double[:, ::1] tall = np.zeros((3, self.m))
        self.w, self.g, self.d, self.Z = wide[0], wide[1], wide[2], wide[2 * self.n + 5 :]
        self.H, self.L = wide[3 : self.n + 4], wide[self.n + 4 : 2 * self.n + 5]
        self.u, self.q, self.held = tall[0], tall[1], tall[2]
        with nogil:
            for i in range(self.m):
                for j in range(self.n):
                    self.Z[i, j] = signs[i] * (X[i, j] - center[j])
                self.radius = max(self.radius, inner(&self.Z[i, 0], &self.Z[i, 0], self.width))
                self.Z[i, self.n] = signs[i] * fit_intercept
            self.radius = sqrt(self.radius)

    cdef void margins(self, const double* w, double* out) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.m):
            out[i] = inner(&self.Z[i, 0], w, self.width)

    cdef void measure(self) noexcept nogil:
        """The gradient, the objective, and a bound on the gap."""
        cdef double loss = 0, total = 0, a, error
        cdef Py_ssize_t i, n = self.n
        for i in range(n + 1):
            self.g[i] = self.w[i] if i < n else 0
        for i in range(self.m):
            a = 2 * self.costs[i] * self.u[i]
            if a > 0:
                loss += a * self.u[i] / 2
                total += a
                add(-a, &self.Z[i, 0], &self.g[0], self.width)
        error = sqrt(dot64(&self.g[0], &self.g[0], n)) + fabs(self.g[n]) * self.radius
        self.primal = dot64(&self.w[0], &self.w[0], n) / 2 + loss
        self.gap = error * error / 2 + (loss * (self.g[n] / total) ** 2 if total else 0)

    cdef void update_hessian(self) noexcept nogil:
        cdef const double* rows[GROUP]
        cdef double changes[GROUP]
        cdef double wanted
        cdef Py_ssize_t i, count = 0, saving = 0
        for i in range(self.m):
            saving += (self.held[i] > 0) * (1 if self.u[i] > 0 else -1)
        if saving < 0:  # Most rows have left, so it is cheaper and more accurate to start again.
            memset(&self.H[0, 0], 0, (self.n + 1) * self.width * sizeof(double))
            memset(&self.held[0], 0, self.m * sizeof(double))
        for i in range(self.m):
            wanted = 2 * self.costs[i] * (self.u[i] > 0)
            if wanted != self.held[i]:
                rows[count], changes[count] = &self.Z[i, 0], wanted - self.held[i]
                self.held[i], count = wanted, (count + 1) % GROUP
                if count == 0:
                    self.add_rows(rows, changes)
        if count:
            for i in range(count, GROUP):
                rows[i], changes[i] = rows[0], 0
            self.add_rows(rows, changes)

    cdef void add_rows(self, const double** rows, const double* changes) noexcept nogil:
        cdef f64v factors[GROUP]
        cdef f64v total
        cdef f64v* line
        cdef Py_ssize_t j, k, v
        for j in range(self.n + 1):
            line = <f64v*>&self.H[j, 0]
            for k in range(GROUP):
                factors[k] = splat64(changes[k] * rows[k][j])
            for v in range(j // F64_LANES + 1):
                total = line[v]
                for k in range(GROUP):
                    total += factors[k] * (<const f64v*>rows[k])[v]
                line[v] = total

    cdef bint find_direction(self) noexcept nogil:
        """Solve for d by Cholesky's method. L keeps the reciprocals of its diagonal."""
        cdef Py_ssize_t i, j, n = self.n
        cdef double pivot
        cdef double* d = &self.d[0]
        for j in range(n + 1):
            pivot = self.H[j, j] * (1 + 1e-13) + (1 if j < n else 1e-300)
            pivot -= dot64(&self.L[j, 0], &self.L[j, 0], j)
            if not pivot > 0:
                return False
            self.L[j, j] = pivot = 1 / sqrt(pivot)
            for i in range(j + 1, n + 1):
                self.L[i, j] = (self.H[i, j] - dot64(&self.L[i, 0], &self.L[j, 0], j)) * pivot
            d[j] = (-self.g[j] - dot64(&self.L[j, 0], d, j)) * pivot
        for j in range(n, -1, -1):
            d[j] *= self.L[j, j]
            axpy(-d[j], &self.L[j, 0], d, j)
        return True

    cdef double line_search(self, double descent) noexcept nogil:
        """The root of the objective's slope, which is piecewise linear and rises from -descent."""
        cdef double dd = dot64(&self.d[0], &self.d[0], self.n), low = 0, high = INFINITY, t = 1
        cdef double slope, curvature, speed, left
        cdef Py_ssize_t i, _
        for _ in range(50):
            slope, curvature = t * dd - descent, dd
            for i in range(self.m):
                speed, left = 2 * self.costs[i] * self.q[i], self.u[i] - t * self.q[i]
                slope += speed * (max(self.u[i], 0.0) - max(left, 0.0))
                curvature += speed * self.q[i] * (left > 0)
            if fabs(slope) <= 1e-2 * descent:
                return t
            low, high = (t if slope < 0 else low), (high if slope < 0 else t)
            t -= slope / curvature
            if not low < t < high:
                t = min(2 * low, (low + high) / 2) if low else high / 8
        return low

    cdef bint step(self) noexcept nogil:
        cdef Py_ssize_t i
        self.update_hessian()
        if not self.find_direction():
            return False
        cdef double descent = -inner(&self.g[0], &self.d[0], self.width)
        if not 1e-15 * self.primal < descent < INFINITY:
            return False
        self.margins(&self.d[0], &self.q[0])
        cdef double t = self.line_search(descent)
        add(t, &self.d[0], &self.w[0], self.width)
        for i in range(self.m):
            self.u[i] -= t * self.q[i]
        self.measure()
        return t > 0


def newton(
    X, center, signs, const double[::1] goals, costs, fit_intercept, double tol, double[::1] w,
    double[:, ::1] log,
):
    cdef Newton fit = Newton(X, center, signs, costs, fit_intercept)
    cdef Py_ssize_t steps = 0, i
    fit.w[: fit.n + 1] = w
    with nogil:
        fit.margins(&fit.w[0], &fit.u[0])
        for i in range(fit.m):
            fit.u[i] = goals[i] - fit.u[i]
        fit.measure()
        while steps < log.shape[0] and fit.gap > tol * fit.primal and fit.step():
            log[steps, 0], log[steps, 1] = fit.primal, fit.gap
            steps += 1
    w[:] = fit.w[: fit.n + 1]
    return steps
