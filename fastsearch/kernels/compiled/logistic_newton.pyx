"""Newton's method for L2 logistic regression, many steps to a call.

Conjugate gradient and the line search run on a float32 copy of the rows. One pass in float64 for
each step gives the objective and the gradient.
"""

cimport cython

import numpy as np

from libc.math cimport INFINITY, fabs, sqrt, sqrtf
from libc.stdint cimport int32_t, int64_t, uintptr_t
from libc.string cimport memcpy, memset

from .class_losses cimport binary_rows, softmax_product, softmax_rows
from .row_ops cimport head
from .simd cimport *

cdef extern from *:
    """
    INLINE f32v with_lane(f32v v, int64_t lane, f32v value) {
        i32v numbers;
        for (int k = 0; k < F32_LANES; k++) numbers[k] = k;
        return where32((i32v)(numbers == (int32_t)lane), value, v);
    }
    #define without_lane(v, lane) with_lane(v, lane, splat32(0))
    """
    f32v with_lane(f32v v, int64_t lane, f32v value) nogil
    f32v without_lane(f32v v, int64_t lane) nogil

cdef enum:
    PATIENCE = 3  # Steps in a row that lower neither the objective nor its gradient.

cdef enum:
    EVALUATE, LINK, CORRECT, FIND_MARGINS, DIFFERENTIATE

cdef double ROUNDING = 1e-13  # Of the objective, relative to itself.
# These were chosen on the sweep of defaults, whose times depend little on them.
cdef double LEAST_FORCING = 1e-3  # The relative residual at which conjugate gradient stops,
cdef double MOST_FORCING = 0.3  # near the optimum and far from it.
cdef double GAP_SHARE = 0.3  # It also stops once the residual would leave this share of tol,
cdef double FREE_NANOSECONDS = 5e3  # unless it has taken less time than this.
cdef double INTERCEPT_REACH = 0.05  # The squared share of its residual that moves to each column.
cdef double QUADRATIC = 1e-4  # A step that promises a smaller share of the objective goes whole.
cdef double FLAT = 0.25  # The line search ends once the slope and its last move are this small.
cdef double SHORTEST_MOVE = 0.1  # Of the path's last, below which repeating it is not worth a pass.

include "crew.pxi"
include "design.pxi"
include "class_blocks.pxi"


@cython.final
cdef class Newton(Owner):
    cdef Design Z
    cdef Hessian H
    cdef const int64_t[::1] y
    cdef const double[::1] s, center, norms
    cdef double* ridge  # For each row of W.
    cdef double* W
    cdef double* gradient  # Of the loss.
    cdef double* step
    cdef double* earlier  # W under the ridge before the last.
    cdef double* z
    cdef double* curvature
    cdef double* shifts  # The step in the intercepts that corrects the dual point.
    cdef float trial  # A length of the step.
    cdef float* x  # These five are conjugate gradient's vectors.
    cdef float* r
    cdef float* p
    cdef float* u
    cdef float* importance  # What a residual's square adds to the gap.
    cdef f32v* margins  # For a vector of rows: other classes' scores less their own, and changes.
    cdef double value, softness
    cdef double estimate  # Of the gap, were the intercepts at their best.
    cdef Py_ssize_t size, idle, ridges
    cdef bint evaluated
    cdef readonly double loss

    def __init__(
        self, Design Z, const int64_t[::1] y, const double[::1] s, const double[::1] center,
        const double[::1] norms, Py_ssize_t most_factors,
    ):
        cdef Py_ssize_t size = Z.line * Z.width, rows = whole(Z.m, F32_LANES), j, k
        self.Z, self.y, self.s, self.center, self.norms, self.size = Z, y, s, center, norms, size
        self.H = Hessian(Z, norms[Z.n] > 0, most_factors)
        self.W = <double*>self.reserve(8 * (4 * size + Z.line))
        self.gradient = self.W + size
        self.step = self.gradient + size
        self.earlier = self.step + size
        self.ridge = self.earlier + size
        self.z = <double*>self.reserve(8 * rows * Z.width, False)
        self.curvature = <double*>self.reserve(8 * rows * Z.width)
        self.shifts = <double*>self.reserve(16 * Z.width)
        self.x = <float*>self.reserve(20 * size)
        self.r = self.x + size
        self.p = self.r + size
        self.u = self.p + size
        self.importance = self.u + size
        self.margins = <f32v*>self.reserve(4 * rows * (2 * Z.K + 1))
        for j in range(Z.n + 1):
            for k in range(Z.K):
                self.H.moves[j * Z.width + k] = norms[j] > 0

    def summon(self):
        write_atomically(&self.Z.crew.dismissed, 0)

    def help(self, Py_ssize_t number):
        with nogil:
            self.Z.crew.help(number)

    def dismiss(self):
        write_atomically(&self.Z.crew.dismissed, 1)

    def start_at(self, const double[:, ::1] W):
        cdef Py_ssize_t j
        for j in range(W.shape[0]):
            memcpy(self.W + j * self.Z.width, &W[j, 0], W.shape[1] * sizeof(double))
        self.evaluated, self.ridges = False, 0

    def coefficients(self):
        cdef Py_ssize_t j, k
        result = np.empty((self.Z.n + 1, self.Z.K))
        cdef double[:, ::1] out = result
        for j in range(out.shape[0]):
            for k in range(out.shape[1]):
                out[j, k] = self.W[j * self.Z.width + k]
        return result

    def penalise(self, const double[::1] ridge):
        cdef Py_ssize_t n = self.Z.n, width = self.Z.width, j, k
        cdef float half, own
        with nogil:
            self.softness, self.idle = 0, 0
            for j in range(n):
                self.ridge[j] = ridge[j]
                half, own = 0.5 / ridge[j] if ridge[j] else 0, ridge[j]
                self.softness += half
                for k in range(j * width, (j + 1) * width):
                    self.H.ridge[k], self.importance[k] = own, half
            for k in range(n * width, (n + 1) * width):
                self.importance[k] = INTERCEPT_REACH * self.softness
            self.Z.complete()
            if not self.evaluated:
                self.evaluate()
            self.add_penalty()
            for j in range(self.size):
                self.step[j], self.earlier[j] = self.W[j] - self.earlier[j], self.W[j]
            if self.ridges > 1:
                self.follow_path()
            self.ridges += 1

    def run(self, double tol, Py_ssize_t most):
        cdef Py_ssize_t steps = 0
        cdef double gap, violation
        with nogil:
            while True:
                gap = self.gap(tol) if self.estimate <= tol * self.value else INFINITY
                if gap <= tol * self.value or steps == most or self.idle >= PATIENCE:
                    break
                self.advance(tol)
                steps += 1
            if gap == INFINITY:
                gap = self.gap(tol)
            violation = self.violation()
        return self.value, gap, violation, steps

    cdef void work(self, int task, Part* part) noexcept nogil:
        if task == EVALUATE:
            self.evaluate_rows(part)
        elif task == LINK:
            self.link_classes(part)
        elif task == CORRECT:
            self.correct_rows(part)
        elif task == FIND_MARGINS:
            self.find_margins(part)
        else:
            self.differentiate(part)

    cdef void evaluate(self) noexcept nogil:
        memset(self.gradient, 0, self.size * sizeof(double))
        self.Z.crew.share(self, EVALUATE)
        self.Z.crew.collect(self.gradient, self.size)
        if not self.H.intercept:
            memset(self.gradient + self.Z.n * self.Z.width, 0, self.Z.width * sizeof(double))
        self.loss, self.evaluated = self.Z.crew.total(0), True

    cdef void evaluate_rows(self, Part* part) noexcept nogil:
        cdef Py_ssize_t width = self.Z.width, first, count
        cdef double* out = self.Z.crew.sums(part, self.gradient, self.size)
        cdef double* slopes = <double*>memset(part.scores, 0, 8 * BLOCK * width)
        cdef double* z
        cdef double* curvature
        cdef f64v total = splat64(0)
        for first from part.number * self.Z.block <= first < self.Z.m by self.Z.hop:
            count = min(self.Z.block, self.Z.m - first)
            z, curvature = self.z + first * width, self.curvature + first * width
            self.Z.load(part, first, count)
            self.Z.forward(part, first, count, self.W, z)
            if width == 1:
                total += binary_rows(z, &self.y[first], &self.s[first], slopes, curvature, count)
            else:
                total += softmax_rows(
                    z, &self.y[first], &self.s[first], slopes, curvature, count, self.Z.K, width,
                    <f64v*>part.space,
                )
            self.Z.backward(part, first, count, slopes, out, False)
        part.totals[0] = sum64(total)

    cdef void add_penalty(self) noexcept nogil:
        self.value = self.loss + self.ridge_product(self.W, self.W) / 2
        self.estimate = self.ridge_gap(self.gradient)

    cdef double ridge_product(self, const double* a, const double* b) noexcept nogil:
        cdef Py_ssize_t width = self.Z.width, j, k
        cdef f64v total = splat64(0), ridge
        for j from 0 <= j < self.Z.line by (F64_LANES if width == 1 else 1):
            ridge = widen(self.ridge + j) if width == 1 else splat64(self.ridge[j])
            for k from j * width <= k < (j + 1) * width by F64_LANES:
                total += ridge * widen(a + k) * widen(b + k)
        return sum64(total)

    cdef double ridge_gap(self, const double* gradient) noexcept nogil:
        """The penalty's share of the gap, for a dual point with those correlations."""
        cdef Py_ssize_t n = self.Z.n, width = self.Z.width, j, k
        cdef const double* last = gradient + n * width
        cdef double total = 0, residual
        cdef f64v squares, residuals
        for j in range(n):
            if not self.ridge[j]:
                continue
            if width == 1:
                residual = gradient[j] - self.center[j] * last[0] + self.ridge[j] * self.W[j]
                total += residual * residual / self.ridge[j]
                continue
            squares = splat64(0)
            for k from 0 <= k < self.Z.K by F64_LANES:
                residuals = widen(gradient + j * width + k) - self.center[j] * widen(last + k)
                residuals += self.ridge[j] * widen(self.W + j * width + k)
                squares += residuals * residuals
            total += sum64(squares) / self.ridge[j]
        return total / 2

    cdef double violation(self) noexcept nogil:
        cdef Py_ssize_t n = self.Z.n, width = self.Z.width, j, k
        cdef double worst = 0, own, residual
        for j in range(n + 1):
            own = 0
            for k in range(self.Z.K):
                residual = self.gradient[j * width + k] + self.ridge[j] * self.W[j * width + k]
                own = max(own, fabs(residual - self.center[j] * self.gradient[n * width + k]))
            worst = max(worst, own * self.norms[j])
        return worst

    cdef double gap(self, double tol) noexcept nogil:
        """The dual point is the slope, moved by a Newton step d in the intercepts, to sum
        to 0. The loss's share, a Kullback-Leibler divergence, is at most the chi-squared one, d'Hd.
        That also bounds the correction's correlations; a pass finds them if the bound is too weak.
        """
        cdef double divergence, bound
        if not (self.H.intercept and self.estimate < self.value):
            return min(self.estimate, self.value)
        divergence = self.intercept_step()
        if not divergence < self.value:
            return self.value
        bound = (sqrt(self.estimate) + sqrt(divergence * self.softness)) ** 2 + divergence
        if bound > tol * self.value >= self.estimate + divergence:
            memcpy(self.step, self.gradient, self.size * sizeof(double))
            self.Z.crew.share(self, CORRECT)
            self.Z.crew.collect(self.step, self.size)
            bound = self.ridge_gap(self.step) + divergence
        return bound if bound < self.value else self.value

    cdef double intercept_step(self) noexcept nogil:
        """Write d to `shifts`, and return d'Hd; or infinity if a probability might fall below 0."""
        cdef Py_ssize_t K = self.Z.K, width = self.Z.width, i, a, b
        cdef const double* g = self.gradient + self.Z.n * width
        cdef double* d = self.shifts
        cdef double* pivots = d + width
        cdef double* links = self.Z.crew.parts.space  # Minus H, which is the Laplacian of these.
        cdef double total = 0, low = 0, high = 0, share
        if K == 1:
            for i in range(self.Z.m):
                total += self.curvature[i]
            d[0] = -g[0] / total
            return -d[0] * g[0] if fabs(d[0]) < 1 else INFINITY
        self.Z.crew.share(self, LINK)
        for i in range(1, self.Z.crew.size):
            axpy(<double>1, self.Z.crew.parts[i].space, links, width * width)
        for a in range(width):
            d[a] = -g[a]
        for a in range(K - 1):  # With each pivot as the sum of its links, nothing cancels.
            pivots[a] = 0
            for b in range(a + 1, K):
                pivots[a] += links[a * width + b]
            for b in range(a + 1, K):
                share = links[a * width + b] / pivots[a]
                d[b] += share * d[a]
                axpy(share, links + a * width + b, links + b * width + b, K - b)
            total += d[a] * d[a] / pivots[a]
        d[K - 1] = 0
        for a in range(K - 2, -1, -1):
            d[a] = (d[a] + dot64(links + a * width + a + 1, d + a + 1, K - a - 1)) / pivots[a]
            low, high = min(low, d[a]), max(high, d[a])
        return total if high - low < 1 else INFINITY

    cdef void link_classes(self, Part* part) noexcept nogil:
        """The sum of s p p', in the part's `space`."""
        cdef Py_ssize_t K = self.Z.K, width = self.Z.width, first, count, i, k
        cdef double* p = <double*>part.scores
        cdef const double* c
        cdef double inverse
        memset(part.space, 0, width * width * sizeof(double))
        for first from part.number * self.Z.block <= first < self.Z.m by self.Z.hop:
            count, c = min(self.Z.block, self.Z.m - first), self.curvature + first * width
            for i in range(count):
                inverse = 1 / self.s[first + i]
                for k in range(i * width, (i + 1) * width):
                    p[k] = c[k] * inverse
            add_product(
                c, 1, width, p, part.space, width, whole(K, 4), count,
                whole(K, F64_LANES) // F64_LANES,
            )

    cdef void correct_rows(self, Part* part) noexcept nogil:
        """Add to `step` the correlations of the change in slope that the `shifts` make."""
        cdef Py_ssize_t width = self.Z.width, first, count, i, k
        cdef double* out = self.Z.crew.sums(part, self.step, self.size)
        cdef double* change = <double*>part.scores
        cdef const double* d = self.shifts
        cdef const double* c
        cdef double mean
        for first from part.number * self.Z.block <= first < self.Z.m by self.Z.hop:
            count = min(self.Z.block, self.Z.m - first)
            for i in range(count):
                c = self.curvature + (first + i) * width
                mean = dot64(c, d, width) / self.s[first + i] if width > 1 else 0
                for k in range(width):
                    change[i * width + k] = c[k] * (d[k] - mean)
            self.Z.load(part, first, count)
            self.Z.backward(part, first, count, change, out, False)

    cdef void advance(self, double tol) noexcept nogil:
        cdef double value = self.value, estimate = self.estimate
        self.H.move_to(self.curvature, &self.s[0])
        self.solve(tol)
        self.take(self.line_search())
        if self.value < (1 - ROUNDING) * value or self.estimate < 0.9 * estimate:
            self.idle = 0
        else:
            self.idle += 1

    cdef void follow_path(self) noexcept nogil:
        """Go on as the last change of the ridge led, for as far as that pays."""
        cdef double t = self.line_search()
        if t > SHORTEST_MOVE:
            self.take(t)

    cdef void take(self, double t) noexcept nogil:
        """Move by t times the step, or by less if the objective would rise."""
        cdef double value = self.value
        cdef int _
        if not 0 < t < INFINITY:
            return
        axpy(t, self.step, self.W, self.size)
        for _ in range(20):
            self.evaluate()
            self.add_penalty()
            if self.value <= (1 + ROUNDING) * value:
                break
            axpy(-0.75 * t, self.step, self.W, self.size)
            t /= 4

    cdef void solve(self, double tol) noexcept nogil:
        """Newton's step, more exactly as the optimum nears, but no more than the gap needs."""
        cdef Py_ssize_t size = self.size, width = self.Z.width, products = 0, j, k
        cdef Py_ssize_t limit = self.H.prepare(&self.center[0])
        cdef float* x = self.x
        cdef float* r = self.r
        cdef float* p = self.p
        cdef float* u = self.u
        cdef const float* importance = self.importance
        cdef double* step = self.step
        cdef double unit, inverse, forcing, enough, goal, ru, before, curvature
        cdef double free = FREE_NANOSECONDS / self.H.product_cost()
        cdef float length, turn
        if width == 1:
            for j in range(size):
                step[j] = self.gradient[j] + self.ridge[j] * self.W[j]
        else:
            for j in range(self.Z.line):
                for k in range(j * width, (j + 1) * width):
                    step[k] = self.gradient[k] + self.ridge[j] * self.W[k]
        unit = sqrt(dot64(step, step, size)) + 1e-150
        inverse = -1 / unit
        for j in range(size):
            x[j], r[j] = 0, <float>(step[j] * inverse)
        self.H.precondition(r, p)
        ru = dot32(r, p, size)
        forcing = sqrt(sqrt(ru * unit * unit / self.value)) / 4
        goal = ru * min(max(forcing, LEAST_FORCING), MOST_FORCING) ** 2
        enough = GAP_SHARE * tol * self.value / (unit * unit)
        while products < limit:
            self.H.multiply(p, u)
            products += 1
            curvature = dot32(p, u, size)
            if not curvature > 0:
                break
            length = ru / curvature
            for j in range(size):
                x[j] += length * p[j]
                r[j] -= length * u[j]
                u[j] = r[j] * importance[j]
            if products > free and dot32(r, u, size) <= enough:
                break
            self.H.precondition(r, u)
            before, ru = ru, dot32(r, u, size)
            if not ru > goal:
                break
            turn = ru / before
            for j in range(size):
                p[j] = u[j] + turn * p[j]
        self.H.last = products
        for j in range(size):
            step[j] = unit * x[j]
        self.remove_drift()

    cdef void remove_drift(self) noexcept nogil:
        """What float32 left of a change that is common to the classes."""
        cdef Py_ssize_t K = self.Z.K, j, k
        cdef double* row
        cdef f64v total
        for j in range(self.Z.n + 1 if K > 1 else 0):
            row, total = self.step + j * self.Z.width, splat64(0)
            for k from 0 <= k < K by F64_LANES:
                total += widen(row + k)
            row[0] -= sum64(total)

    cdef double line_search(self) noexcept nogil:
        """Where the slope along the step is near 0, by guarded Newton steps from 1."""
        cdef double pull = self.ridge_product(self.W, self.step)
        cdef double stiffness = self.ridge_product(self.step, self.step)
        cdef double descent = -pull - dot64(self.gradient, self.step, self.size)
        cdef double low = 0, high = INFINITY, t = 1, slope, curvature
        cdef Py_ssize_t j, _
        if not 0 < descent < INFINITY:
            return 0
        if descent < QUADRATIC * self.value:
            return 1
        for j in range(self.size):
            self.x[j] = <float>self.step[j]
        self.Z.crew.share(self, FIND_MARGINS)
        for _ in range(20):
            self.trial = t
            self.Z.crew.share(self, DIFFERENTIATE)
            slope = self.Z.crew.total(0) + pull + t * stiffness
            curvature = self.Z.crew.total(1) + stiffness
            low, high = (t, high) if slope < 0 else (low, t)
            t -= slope / curvature
            if not low <= t <= min(high, 4 * low if low else high):
                t = 4 * low if high == INFINITY else (low + high) / 2 if low else high / 4
            elif fabs(slope) <= FLAT * min(descent, t * curvature):
                break
        return t

    cdef void find_margins(self, Part* part) noexcept nogil:
        cdef Py_ssize_t K = self.Z.K, width = self.Z.width, others = max(K - 1, 1)
        cdef Py_ssize_t first, count, i, k, row, label, other
        cdef float* changes = <float*>part.scores
        cdef const double* z
        cdef float* dz
        cdef float* out
        cdef float sign
        for first from part.number * self.Z.block <= first < self.Z.m by self.Z.hop:
            count = min(self.Z.block, self.Z.m - first)
            self.Z.forward(part, first, count, self.x, changes)
            for i in range(first, first + count):
                row = self.Z.order[i]
                z, dz, label = self.z + row * width, changes + (i - first) * width, self.y[row]
                out = <float*>(self.margins + i // F32_LANES * (2 * others + 1)) + i % F32_LANES
                out[2 * others * F32_LANES] = <float>self.s[row]
                if K == 1:
                    sign = 1 - 2 * label
                    out[0], out[F32_LANES] = sign * <float>z[0], sign * dz[0]
                for k in range(K - 1):
                    other = k + (k >= label)
                    out[2 * k * F32_LANES] = <float>(z[other] - z[label])
                    out[(2 * k + 1) * F32_LANES] = dz[other] - dz[label]

    cdef void differentiate(self, Part* part) noexcept nogil:
        """The loss's slope and curvature at the `trial` length."""
        cdef Py_ssize_t others = max(self.Z.K - 1, 1), parts = self.Z.crew.size, i, k
        cdef Py_ssize_t count = whole(self.Z.m, F32_LANES) // F32_LANES
        cdef const f32v* row
        cdef f32v zero = splat32(0), slopes = zero, curvatures = zero, floor = splat32(-50)
        cdef f32v at = splat32(self.trial), top, e, total, first, second
        for i in range(count * part.number // parts, count * (part.number + 1) // parts):
            row = self.margins + i * (2 * others + 1)
            top = first = second = zero
            for k in range(others):
                top = max32(top, row[2 * k] + at * row[2 * k + 1])
            total = exp32(max32(-top, floor))
            for k in range(others):
                e = exp32(max32(row[2 * k] + at * row[2 * k + 1] - top, floor))
                total += e
                first += e * row[2 * k + 1]
                second += e * row[2 * k + 1] * row[2 * k + 1]
            total = splat32(1) / total
            first *= total
            slopes += row[2 * others] * first
            curvatures += row[2 * others] * max32(second * total - first * first, zero)
        part.totals[0], part.totals[1] = sum32(slopes), sum32(curvatures)
