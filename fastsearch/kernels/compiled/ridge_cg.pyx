"""Conjugate gradient for least squares, many steps to a call."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uintptr_t
from libc.string cimport memset

from .panel_factor cimport substitute
from .simd cimport (
    F64_LANES, axpy, dot64, f64v, gathered_dot, index, real, scalar_index, scatter, splat64, sum64,
    widen,
)

import numpy as np

include "crew.pxi"

cdef enum:
    PADDING = 32  # Entries beyond a vector's end, which are 0.

cdef enum:  # The rows of an iteration's vectors.
    L2, DIAGONAL, IMPORTANCE, POINT, GRADIENT, DIRECTION, PRODUCT
    DAMPED_G, DAMPED_PRODUCT, SPREAD, ROWS


cdef class Hessian(Loop):
    """Z' diag(weights) Z, known by a function that multiplies by it."""

    cdef object function
    cdef Py_ssize_t k

    def __init__(self, function, Py_ssize_t k):
        self.function = function
        self.k = k

    cdef int multiply(self, const double* p, double* out) except -1 nogil:
        cdef const double[::1] found
        cdef Py_ssize_t j
        with gil:
            found = self.function(np.array(<double[:self.k]><double*>p))
            for j in range(self.k):
                out[j] = found[j]
        return 0


cdef double add_rows(
    const real* data, const index* indices, const index* indptr, const double* weights,
    Py_ssize_t m, const double* w, double shift, double* sums,
) noexcept nogil:
    cdef Py_ssize_t i, start, count
    cdef double score, total = 0
    for i in range(m):
        start, count = indptr[i], indptr[i + 1] - indptr[i]
        score = weights[i] * (gathered_dot(data + start, indices + start, count, w) - shift)
        total += score
        scatter(score, data + start, indices + start, count, sums, 1)
    return total


cdef class RowHessian(Hessian):
    cdef const unsigned char[::1] data, indices, indptr  # As bytes, since a class cannot be fused.
    cdef bint single, narrow
    cdef const double[::1] weights, scale, shifts
    cdef const Py_ssize_t[::1] columns
    cdef double[::1] w, sums
    cdef double shift

    def __init__(self, data, indices, indptr, weights, n, columns, scale, center, parts):
        self.hire(parts, n)
        self.single, self.narrow = data.itemsize == 4, indices.itemsize == 4
        self.data, self.indices, self.indptr = data.view("B"), indices.view("B"), indptr.view("B")
        self.weights, self.columns, self.scale, self.shifts = weights, columns, scale, center * scale
        self.w, self.sums = np.zeros(n), np.zeros(n)
        self.k = len(columns)

    cdef int multiply(self, const double* p, double* out) except -1 nogil:
        cdef Py_ssize_t j, column
        cdef const double* scale = &self.scale[0]
        cdef const double* shifts = &self.shifts[0]
        cdef const Py_ssize_t* columns = &self.columns[0]
        cdef double* w = &self.w[0]
        cdef double* sums = &self.sums[0]
        for j in range(self.k):
            column = scalar_index(columns[j])
            w[column], sums[column] = p[j] * scale[j], 0
        self.shift = dot64(shifts, p, self.k)
        self.crew.share(self, 0)
        self.crew.collect(sums, self.sums.shape[0])
        cdef double total = self.crew.total(0)
        for j in range(self.k):
            out[j] = sums[scalar_index(columns[j])] * scale[j] - total * shifts[j]
        return 0

    cdef void work(self, int task, Part* part) noexcept nogil:
        cdef Py_ssize_t first = self.weights.shape[0] * part.number // self.crew.size
        cdef Py_ssize_t m = self.weights.shape[0] * (part.number + 1) // self.crew.size - first
        cdef const void* x = &self.data[0]
        cdef const void* at = &self.indices[0]
        cdef const void* starts = &self.indptr[first * (4 if self.narrow else 8)]
        cdef const double* s = &self.weights[0] + first
        cdef const double* w = &self.w[0]
        cdef double* sums = self.crew.sums(part, &self.sums[0], self.sums.shape[0])
        cdef double shift = self.shift, total
        if self.single and self.narrow:
            total = add_rows(<float*>x, <int32_t*>at, <int32_t*>starts, s, m, w, shift, sums)
        elif self.single:
            total = add_rows(<float*>x, <int64_t*>at, <int64_t*>starts, s, m, w, shift, sums)
        elif self.narrow:
            total = add_rows(<double*>x, <int32_t*>at, <int32_t*>starts, s, m, w, shift, sums)
        else:
            total = add_rows(<double*>x, <int64_t*>at, <int64_t*>starts, s, m, w, shift, sums)
        part.totals[0] = total


cdef class Iteration:
    cdef Hessian hessian
    cdef Py_ssize_t k, length
    cdef double[:, ::1] vectors
    cdef const Py_ssize_t[::1] heavy
    cdef const double[::1] U, reciprocals, scale
    cdef double[::1] spare
    cdef double value, size

    def __init__(self, Hessian hessian, terms, G, double value, heavy, factor):
        cdef Py_ssize_t j
        self.hessian, self.value, self.heavy, self.k = hessian, value, heavy, len(G)
        self.length = (self.k + F64_LANES - 1) // F64_LANES * F64_LANES
        self.vectors = vectors = np.zeros((ROWS if len(heavy) else DAMPED_G, self.length))
        vectors[: IMPORTANCE + 1, : self.k], vectors[GRADIENT, : self.k] = terms, G
        if len(heavy):
            self.U, self.reciprocals, self.scale = factor
            self.spare = np.zeros(len(heavy) + PADDING)
            self.damp(self.row(GRADIENT), self.row(DAMPED_G))
        cdef const double* R = self.row(DAMPED_G if len(heavy) else GRADIENT)
        for j in range(self.k):
            self.vectors[DIRECTION, j] = R[j] * self.vectors[DIAGONAL, j]
        self.size = dot64(R, self.row(DIRECTION), self.k)

    @property
    def z(self):
        return np.asarray(self.vectors[POINT, : self.k])

    cdef inline double* row(self, Py_ssize_t which) noexcept nogil:
        return &self.vectors[which, 0]

    cdef int damp(self, const double* G, double* out) except -1 nogil:
        cdef Py_ssize_t count = self.heavy.shape[0], j
        cdef double* z = self.row(SPREAD)
        for j in range(count):
            self.spare[j] = G[self.heavy[j]] * self.scale[j]
        substitute(&self.U[0], &self.reciprocals[0], count, &self.spare[0])
        for j in range(count):
            z[self.heavy[j]] = self.spare[j] * self.scale[j]
        self.hessian.multiply(z, out)
        for j in range(self.k):
            out[j] = G[j] - out[j]
        return 0

    def run(self, double tol, double floor, double[:, ::1] log):
        cdef bint damped = self.heavy.shape[0] > 0
        cdef Py_ssize_t k = self.k, taken = 0, j
        cdef const double* l2 = self.row(L2)
        cdef const double* diagonal = self.row(DIAGONAL)
        cdef const double* importance = self.row(IMPORTANCE)
        cdef double* z = self.row(POINT)
        cdef double* G = self.row(GRADIENT)
        cdef double* p = self.row(DIRECTION)
        cdef double* Hp = self.row(PRODUCT)
        cdef double* R = self.row(DAMPED_G) if damped else G
        cdef double* Ap = self.row(DAMPED_PRODUCT) if damped else Hp
        cdef double curvature, step, gap, ratio
        cdef f64v first, second, r, g
        with nogil:
            while taken < log.shape[0]:
                self.hessian.multiply(p, Hp)
                for j in range(k):
                    Hp[j] += l2[j] * p[j]
                if damped:
                    self.damp(Hp, Ap)
                curvature = dot64(p, Ap, k)
                if not curvature > 0:
                    break
                step = self.size / curvature
                if damped:
                    self.value -= step * (dot64(p, G, k) - step * dot64(p, Hp, k) / 2)
                else:
                    self.value -= step * self.size / 2
                self.value = max(self.value, 0.0)
                first = second = splat64(0)
                for j from 0 <= j < self.length by F64_LANES:
                    r, g = widen(R + j) - step * widen(Ap + j), widen(G + j) - step * widen(Hp + j)
                    (<f64v*>(R + j))[0], (<f64v*>(G + j))[0] = r, g
                    first += r * widen(diagonal + j) * r
                    second += g * widen(importance + j) * g
                ratio, self.size, gap = sum64(first) / self.size, sum64(first), sum64(second) / 2
                for j in range(k):
                    z[j] += step * p[j]
                    p[j] = R[j] * diagonal[j] + ratio * p[j]
                log[taken, 0], log[taken, 1] = self.value, gap
                taken += 1
                if not gap > tol * self.value + floor:
                    break
        return taken
