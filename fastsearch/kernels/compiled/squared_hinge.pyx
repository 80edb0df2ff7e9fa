"""Newton's method for linear SVMs with the squared hinge, many steps to a call.

A row is z = (x - center, 1), so the slacks are t - y z'w. Only the rows that change sides of the
margin change the Hessian, and only those inside it take part in conjugate gradient.
"""

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, uintptr_t
from libc.string cimport memcpy, memset

from .panel_factor cimport (
    add_squares, column_start, eliminate, padded, panel_start, panel_width, substitute, tile_stride,
)
from .simd cimport *

import numpy as np

include "crew.pxi"

cdef enum:
    GROUP = 4  # Dense rows that share the loads of a vector.
    DEPTH = 64  # Dense rows that are added to the Hessian together.
    PADDING = 64  # Entries beyond a vector's end, which are 0.

cdef enum:  # The rows of the vectors that have an entry for each row of X,
    SLACK, MOVE, RATE, HELD, FIRST_HELD, FACTOR, TALL

cdef enum:  # and for each column.
    POINT, GRADIENT, DIRECTION, SPARE, RESIDUAL, SEARCH, PRODUCT, WIDE

cdef enum:  # The passes that a crew shares.
    FIND_MARGINS, ADD_ROWS, ADD_CURVATURE, MULTIPLY

cdef double FORCING = 0.1  # The relative residual at which conjugate gradient has found a step.


cdef aligned_zeros(Py_ssize_t size, dtype):
    raw = np.zeros(size + PADDING, dtype)
    cdef unsigned char[::1] memory = raw.view(np.uint8)
    return raw[(-<uintptr_t>&memory[0]) % 64 // raw.itemsize :][:size]


cdef void* address(array):
    cdef const unsigned char[::1] memory = array.view(np.uint8)
    return <void*>&memory[0] if memory.shape[0] else NULL


def pad(const real[:, :] X, const double[::1] center, bint fit_intercept, target[:, ::1] Z):
    cdef Py_ssize_t n = X.shape[1], i, j
    cdef const real* x
    cdef target* z
    with nogil:
        for i in range(X.shape[0]):
            x, z = &X[i, 0], &Z[i, 0]
            for j in range(n):
                z[j] = <target>(x[j] - center[j])
            for j in range(n, Z.shape[1]):
                z[j] = fit_intercept and j == n


ROW_BYTES = VECTOR_BYTES


cdef struct Rows:
    const void* data
    const int32_t* indices  # NULL if the rows are dense, and then `width` apart.
    const int32_t* indptr
    Py_ssize_t m, n, width
    double one  # The last entry of a sparse row.


cdef inline void dense_dots(
    const vector* Z, Py_ssize_t m, Py_ssize_t length, const vector* v, double* out
) noexcept nogil:
    cdef const vector* rows[GROUP]
    cdef vector totals[GROUP]
    cdef Py_ssize_t i, j, k
    for i from 0 <= i < m by GROUP:
        for k in range(GROUP):
            rows[k] = Z + min(i + k, m - 1) * length
            totals[k] = rows[k][0] * v[0]
        for j in range(1, length):
            for k in range(GROUP):
                totals[k] += rows[k][j] * v[j]
        for k in range(GROUP):
            if vector is f32v:
                out[i + k] = sum32(totals[k])
            else:
                out[i + k] = sum64(totals[k])


cdef void dots(Rows r, const real* data, const double* v, real* spare, double* out) noexcept nogil:
    """Z v, and perhaps some padding."""
    cdef Py_ssize_t i, start
    if r.indices:
        for i in range(r.m):
            start = r.indptr[i]
            out[i] = r.one * v[r.n] + gathered_dot(
                data + start, r.indices + start, r.indptr[i + 1] - start, v
            )
    elif real is float:
        for i in range(r.width):
            spare[i] = <float>v[i]
        dense_dots(<const f32v*>data, r.m, r.width // F32_LANES, <const f32v*>spare, out)
    else:
        dense_dots(<const f64v*>data, r.m, r.width // F64_LANES, <const f64v*>v, out)


cdef void add_rows(
    Rows r, const real* data, const int32_t* chosen, const double* factors, Py_ssize_t count,
    double* out,
) noexcept nogil:
    cdef const real* rows[GROUP]
    cdef f64v held[GROUP]
    cdef f64v total
    cdef Py_ssize_t t, j, k, start
    cdef double constant = 0
    if r.indices:
        for t in range(count):
            start = r.indptr[chosen[t]]
            scatter(
                factors[t], data + start, r.indices + start, r.indptr[chosen[t] + 1] - start, out, 1
            )
            constant += factors[t]
        out[r.n] += r.one * constant
        return
    for t from 0 <= t < count by GROUP:
        for k in range(GROUP):
            rows[k] = data + chosen[min(t + k, count - 1)] * r.width
            held[k] = splat64(factors[t + k] if t + k < count else 0)
        for j from 0 <= j < r.width by F64_LANES:
            total = held[0] * widen(rows[0] + j)
            for k in range(1, GROUP):
                total += held[k] * widen(rows[k] + j)
            (<f64v*>(out + j))[0] += total


cdef void add_dense_squares(
    Rows r, const real* data, const int32_t* chosen, const double* factors, Py_ssize_t count,
    double sign, real* tile, real* H,
) noexcept nogil:
    """Add sign factors z z' to the panels H."""
    cdef Py_ssize_t stride = tile_stride(H, r.n + 1), start, depth, t, j
    cdef const real* z
    cdef real root
    for start from 0 <= start < count by DEPTH:
        depth = min(<Py_ssize_t>DEPTH, count - start)
        for t in range(depth):
            z, root = data + chosen[start + t] * r.width, <real>sqrt(factors[start + t])
            for j in range(r.width):
                tile[t * stride + j] = root * z[j]
        add_squares(sign, tile, stride, depth, r.n + 1, H)


cdef void add_sparse_squares(
    Rows r, const real* data, const int32_t* chosen, const double* factors, Py_ssize_t count,
    double sign, double* H,
) noexcept nogil:
    cdef Py_ssize_t width = panel_width(H), t, p, q, start, stop
    cdef double* last = H + column_start(H, r.n)
    cdef double* column
    cdef double factor
    for t in range(count):
        start, stop = r.indptr[chosen[t]], r.indptr[chosen[t] + 1]
        for p in range(start, stop):
            column, factor = H + column_start(H, <size_t>r.indices[p]), sign * factors[t] * data[p]
            last[r.indices[p] * width] += factor * r.one
            for q in range(start, p + 1):
                column[scalar_index(r.indices[q]) * width] += factor * data[q]
        last[r.n * width] += sign * factors[t] * r.one


cdef bint solve_by_factor(
    const real* H, Py_ssize_t n, real* U, double* inverse, double* d
) noexcept nogil:
    """With the penalty's identity, and a jitter that outweighs the updates' rounding error."""
    cdef Py_ssize_t width = panel_width(H), first, j
    cdef double jitter = 2e-6 if real is float else 1e-13
    cdef real* entry
    for first from 0 <= first <= n by width:
        j = panel_start(H, first)
        memcpy(U + j, H + j, (first + width) * width * sizeof(real))
        for j in range(first, min(first + width, n + 1)):
            entry = U + column_start(U, j) + j * width
            entry[0] = <real>(entry[0] * (1 + jitter) + (1 if j < n else 1e-30))
        if eliminate(U, inverse, n + 1, first, 0):
            return False
    substitute(U, inverse, n + 1, d)
    return True


cdef void sparse_product(
    Rows r, const real* data, const int32_t* chosen, const double* rates, Py_ssize_t count,
    const double* p, double* out,
) noexcept nogil:
    cdef Py_ssize_t t, i, start, length
    cdef double score, total = 0, constant = r.one * p[r.n]
    for t in range(count):
        i = chosen[t]
        start, length = r.indptr[i], r.indptr[i + 1] - r.indptr[i]
        score = rates[i] * (gathered_dot(data + start, r.indices + start, length, p) + constant)
        scatter(score, data + start, r.indices + start, length, out, 1)
        total += score
    out[r.n] += r.one * total


cdef void add_diagonal(
    Rows r, const real* data, const int32_t* chosen, const double* factors, Py_ssize_t count,
    double sign, double* out,
) noexcept nogil:
    cdef Py_ssize_t t, p
    for t in range(count):
        for p in range(r.indptr[chosen[t]], r.indptr[chosen[t] + 1]):
            out[r.indices[p]] += sign * factors[t] * data[p] * data[p]
        out[r.n] += sign * factors[t] * r.one


cdef class Newton(Loop):
    cdef Rows rows
    cdef object kept  # It keeps alive what the pointers below point into.
    cdef bint single, factored, narrow, remembered
    cdef Py_ssize_t inside, hessian_bytes, most_products
    cdef double radius, primal, gap
    cdef const double[::1] goals, signs
    cdef int32_t[:, ::1] lists  # The rows inside the margin, and those whose curvature changes.
    cdef double[:, ::1] tall, wide
    # The Hessian, or its diagonal; the first that was formed; its factor; and dense rows' scratch.
    cdef void* H
    cdef void* first_H
    cdef void* U
    cdef void* tile
    # The terms of the pass at hand.
    cdef Py_ssize_t count
    cdef double sign
    cdef const double* given
    cdef double* out

    def __init__(
        self, rows, Py_ssize_t n, bint fit_intercept, double radius, goals, most_products, parts
    ):
        data, indices, indptr = rows
        cdef Py_ssize_t m = len(goals), size = n + 1, tile = 0
        cdef bint dense = indptr is None
        self.single, self.factored = data.itemsize == 4, most_products == 0
        self.narrow = self.single and dense
        self.radius, self.goals, self.most_products = radius, goals, most_products
        self.rows = Rows(address(data.ravel()), NULL, NULL, m, n, data.size // m, fit_intercept)
        if not dense:
            self.rows.indptr = <int32_t*>address(indptr)
            self.rows.indices = <int32_t*>address(indices if len(indices) else indptr)
        if self.narrow:
            size = panel_start(<float*>NULL, padded(<float*>NULL, n + 1))
            tile = DEPTH * tile_stride(<float*>NULL, n + 1)
        elif self.factored:
            size = panel_start(<double*>NULL, padded(<double*>NULL, n + 1))
            tile = DEPTH * tile_stride(<double*>NULL, n + 1) * dense
        space = aligned_zeros(3 * size + tile, np.float32 if self.narrow else np.float64)
        self.kept, self.hessian_bytes = (rows, space), size * space.itemsize
        self.H = address(space)
        self.first_H = <char*>self.H + self.hessian_bytes
        self.U = <char*>self.H + 2 * self.hessian_bytes
        self.tile = <char*>self.H + 3 * self.hessian_bytes
        self.hire(1 if dense else parts, max(size, n + 1))
        self.lists = np.empty((2, m + 1), np.int32)
        self.tall = np.zeros((TALL, m + PADDING))
        self.wide = np.zeros((WIDE, n + PADDING))

    @property
    def w(self):
        return np.array(self.wide[POINT, : self.rows.n + 1])

    def begin(self, const double[::1] signs, const double[::1] costs, const double[::1] w):
        cdef Py_ssize_t m = self.rows.m, i
        cdef double* u = &self.tall[SLACK, 0]
        cdef bint moved = False
        self.signs = signs
        with nogil:
            for i in range(self.rows.n + 1):
                self.wide[POINT, i] = w[i]
                moved |= w[i] != 0
            memset(u, 0, m * sizeof(double))
            if moved:
                self.margins(&self.wide[POINT, 0], u)
            for i in range(m):
                u[i], self.tall[RATE, i] = self.goals[i] - u[i], 2 * costs[i]
            if self.remembered:
                memcpy(self.H, self.first_H, self.hessian_bytes)
                memcpy(&self.tall[HELD, 0], &self.tall[FIRST_HELD, 0], m * sizeof(double))
            self.measure()

    def run(self, double tol, double[:, ::1] log):
        cdef Py_ssize_t steps = 0
        with nogil:
            while steps < log.shape[0] and self.gap > tol * self.primal and self.step():
                log[steps, 0], log[steps, 1] = self.primal, self.gap
                steps += 1
        return steps

    cdef void work(self, int task, Part* part) noexcept nogil:
        if self.single:
            work_on(self, <const float*>self.rows.data, task, part)
        else:
            work_on(self, <const double*>self.rows.data, task, part)

    cdef void add_up(self, int task, Py_ssize_t count, double* out, Py_ssize_t size) noexcept nogil:
        """Add to `out` the task's sum over the first rows of its list."""
        self.count, self.out = count, out
        self.crew.share(self, task)
        self.crew.collect(out, size)

    cdef void margins(self, const double* v, double* out) noexcept nogil:
        self.count, self.given, self.out = self.rows.m, v, out
        self.crew.share(self, FIND_MARGINS)

    cdef void measure(self) noexcept nogil:
        """Minus the gradient, the objective, and an estimate of the gap."""
        cdef Py_ssize_t n = self.rows.n, count = 0, i, t
        cdef const double* w = &self.wide[POINT, 0]
        cdef const double* u = &self.tall[SLACK, 0]
        cdef const double* rates = &self.tall[RATE, 0]
        cdef double* g = &self.wide[GRADIENT, 0]
        cdef double* factors = &self.tall[FACTOR, 0]
        cdef int32_t* chosen = &self.lists[0, 0]
        cdef double loss = 0, total = 0, a, error
        for i in range(self.rows.m):
            chosen[count] = i
            count += rates[i] * u[i] > 0
        for t in range(count):
            i = chosen[t]
            a = rates[i] * u[i]
            loss, total, factors[t] = loss + a * u[i] / 2, total + a, a * self.signs[i]
        for i in range(n + 1):
            g[i] = -w[i] if i < n else 0
        self.add_up(ADD_ROWS, count, g, n + 1)
        error = sqrt(dot64(g, g, n)) + fabs(g[n]) * self.radius
        self.inside, self.primal = count, dot64(w, w, n) / 2 + loss
        self.gap = error * error / 2 + (loss * (g[n] / total) ** 2 if total else 0)

    cdef void update_hessian(self) noexcept nogil:
        cdef Py_ssize_t m = self.rows.m, entering = 0, leaving = 0, i
        cdef const double* u = &self.tall[SLACK, 0]
        cdef const double* rates = &self.tall[RATE, 0]
        cdef double* held = &self.tall[HELD, 0]  # Each row's curvature as H has it.
        cdef double* factors = &self.tall[FACTOR, 0]
        cdef int32_t* chosen = &self.lists[1, 0]
        cdef double wanted
        for i in range(m):
            chosen[leaving] = i
            leaving += held[i] > (rates[i] if u[i] > 0 else 0)
        if leaving > self.inside:  # It is then cheaper and more accurate to start again.
            memset(self.H, 0, self.hessian_bytes)
            memset(held, 0, m * sizeof(double))
            leaving = 0
        for i in range(leaving):
            factors[i], held[chosen[i]] = held[chosen[i]], 0
        self.add_curvature(leaving, -1)
        for i in range(self.inside):
            chosen[entering] = self.lists[0, i]
            entering += held[chosen[entering]] < rates[chosen[entering]]
        for i in range(entering):
            wanted = rates[chosen[i]]
            factors[i], held[chosen[i]] = wanted - held[chosen[i]], wanted
        self.add_curvature(entering, 1)
        if not self.remembered:  # The next machine's first Hessian is often the same.
            memcpy(self.first_H, self.H, self.hessian_bytes)
            memcpy(&self.tall[FIRST_HELD, 0], held, m * sizeof(double))
            self.remembered = True

    cdef void add_curvature(self, Py_ssize_t count, double sign) noexcept nogil:
        self.sign = sign
        self.add_up(ADD_CURVATURE, count, <double*>self.H, self.hessian_bytes // sizeof(double))

    cdef bint find_direction(self) noexcept nogil:
        cdef double* d = &self.wide[DIRECTION, 0]
        cdef double* inverse = &self.wide[SPARE, 0]
        if not self.factored:
            self.conjugate_gradient()
            return True
        memcpy(d, &self.wide[GRADIENT, 0], (self.rows.n + 1) * sizeof(double))
        if self.narrow:
            return solve_by_factor(<float*>self.H, self.rows.n, <float*>self.U, inverse, d)
        return solve_by_factor(<double*>self.H, self.rows.n, <double*>self.U, inverse, d)

    cdef void conjugate_gradient(self) noexcept nogil:
        cdef Py_ssize_t n = self.rows.n, j, _
        cdef const double* diagonal = <double*>self.H
        cdef double* d = &self.wide[DIRECTION, 0]
        cdef double* inverse = &self.wide[SPARE, 0]
        cdef double* r = &self.wide[RESIDUAL, 0]
        cdef double* p = &self.wide[SEARCH, 0]
        cdef double* Hp = &self.wide[PRODUCT, 0]
        cdef double size, goal, curvature, ratio
        for j in range(n + 1):
            d[j], r[j] = 0, self.wide[GRADIENT, j]
            inverse[j] = 1 / (1 + max(diagonal[j], 0.0))
            p[j] = r[j] * inverse[j]
        size = dot64(r, p, n + 1)
        goal = FORCING * FORCING * size
        for _ in range(self.most_products):
            memcpy(Hp, p, n * sizeof(double))
            Hp[n], self.given = 0, p
            self.add_up(MULTIPLY, self.inside, Hp, n + 1)
            curvature = dot64(p, Hp, n + 1)
            if not curvature > 0:
                return
            axpy(size / curvature, p, d, n + 1)
            axpy(-size / curvature, Hp, r, n + 1)
            for j in range(n + 1):
                Hp[j] = r[j] * inverse[j]
            ratio = dot64(r, Hp, n + 1) / size
            size *= ratio
            if not size > goal:
                return
            for j in range(n + 1):
                p[j] = Hp[j] + ratio * p[j]

    cdef double line_search(self, double descent) noexcept nogil:
        """The root of the objective's slope, which is piecewise linear and rises from -descent."""
        cdef const double* d = &self.wide[DIRECTION, 0]
        cdef const double* u = &self.tall[SLACK, 0]
        cdef const double* q = &self.tall[MOVE, 0]
        cdef const double* rates = &self.tall[RATE, 0]
        cdef double dd = dot64(d, d, self.rows.n), low = 0, high = INFINITY, t = 1, slope
        cdef f64v zero = splat64(0), rise, bend, speed, over
        cdef Py_ssize_t i, _
        for _ in range(50):
            rise = bend = zero
            for i from 0 <= i < self.rows.m by F64_LANES:
                speed = widen(rates + i) * widen(q + i)
                over = max64(widen(u + i) - t * widen(q + i), zero)
                rise += speed * (max64(widen(u + i), zero) - over)
                bend += speed * widen(q + i) * min64(over * 1e200, splat64(1))
            slope = t * dd - descent + sum64(rise)
            if fabs(slope) <= 1e-2 * descent:
                return t
            low, high = (t if slope < 0 else low), (high if slope < 0 else t)
            t -= slope / (dd + sum64(bend))
            if not low < t < high:
                t = min(2 * low, (low + high) / 2) if low else high / 8
        return low

    cdef bint step(self) noexcept nogil:
        cdef const double* d = &self.wide[DIRECTION, 0]
        self.update_hessian()
        if not self.find_direction():
            return False
        cdef double descent = dot64(&self.wide[GRADIENT, 0], d, self.rows.n + 1)
        if not 1e-15 * self.primal < descent < INFINITY:
            return False
        self.margins(d, &self.tall[MOVE, 0])
        cdef double t = self.line_search(descent)
        axpy(t, d, &self.wide[POINT, 0], self.rows.n + 1)
        axpy(-t, &self.tall[MOVE, 0], &self.tall[SLACK, 0], self.rows.m)
        self.measure()
        return t > 0


cdef void work_on(Newton self, const real* data, int task, Part* part) noexcept nogil:
    """One part of a pass. Dense rows have only one."""
    cdef Rows r = self.rows
    cdef Py_ssize_t first = self.count * part.number // self.crew.size, i
    cdef Py_ssize_t count = self.count * (part.number + 1) // self.crew.size - first
    cdef Py_ssize_t size = self.hessian_bytes // sizeof(double) if task == ADD_CURVATURE else r.n + 1
    cdef const int32_t* chosen = &self.lists[<int>(task == ADD_CURVATURE), first]
    cdef const double* factors = &self.tall[FACTOR, first]
    cdef const double* signs = &self.signs[0] + first
    cdef double* out = self.out + first
    if task == FIND_MARGINS:
        r.m, r.indptr = count, r.indptr + first if r.indices else NULL
        dots(r, data, self.given, <real*>&self.wide[SPARE, 0], out)
        for i in range(count):
            out[i] *= signs[i]
        return
    out = self.crew.sums(part, self.out, size)
    if task == ADD_ROWS:
        add_rows(r, data, chosen, factors, count, out)
    elif task == MULTIPLY:
        sparse_product(r, data, chosen, &self.tall[RATE, 0], count, self.given, out)
    elif not self.factored:
        add_diagonal(r, data, chosen, factors, count, self.sign, out)
    elif r.indices:
        add_sparse_squares(r, data, chosen, factors, count, self.sign, out)
    else:
        add_dense_squares(r, data, chosen, factors, count, self.sign, <real*>self.tile, <real*>out)
