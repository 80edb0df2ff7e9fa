"""The factor L D L' of a sparse quasi-definite matrix: supernodal, left-looking, no pivoting."""

import numpy as np

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset
from scipy.linalg.cython_blas cimport dgemm

from .simd cimport axpy, dot, scalar_index

include "supernodes.pxi"

cdef enum:
    CALL_WORK = 200_000_000  # Multiplications between two looks at the clock.
    BLAS_WORK = 1500  # Below this, a call of BLAS costs more than it saves.
    LEAST_GAIN = 2  # Refinement ends once a round cuts the error by less.
    BLOCK = 12  # The columns of a panel that are finished together.

cdef double ROUNDING = 2.3e-16


cdef inline void multiply(
    int height, int width, int depth, double sign, double* A, int lda, double* B, double keep,
    double* C, int ldc,
) noexcept nogil:
    """C = keep C + sign A B', all in Fortran order."""
    dgemm("N", "T", &height, &width, &depth, &sign, A, &lda, B, &width, &keep, C, &ldc)


cdef class Factor:
    cdef _Pattern pattern
    cdef const double[::1] data
    cdef double[::1] L, shift, pivots, inverses, cancelled, work, residual, trial, update, scaled
    cdef int64_t[::1] places  # Where each entry of the lower triangle goes in L.
    cdef int32_t[::1] local, waiting, next_waiting, progress
    cdef int32_t positive, done
    cdef int64_t spent
    cdef readonly int repairs
    cdef readonly double flops, entries

    def __init__(self, indptr, indices, data, order, positive):
        cdef _Pattern t = _Pattern(indptr, indices, order)
        cdef double[:, ::1] reals = np.empty((7, t.n))
        cdef int32_t[:, ::1] integers = np.empty((4, t.n), np.int32)
        self.pattern = t
        self.data = data
        self.positive = positive
        self.flops = t.flops
        self.entries = t.panel_start[t.supernodes]
        self.L = np.empty(t.panel_start[t.supernodes])
        t.rows = np.empty(t.row_start[t.supernodes], np.int32)
        self.places = np.empty(len(data), np.int64)
        self.shift, self.pivots, self.inverses, self.cancelled = reals[0], reals[1], reals[2], reals[3]
        self.work, self.residual, self.trial = reals[4], reals[5], reals[6]
        self.local, self.waiting = integers[0], integers[1]
        self.next_waiting, self.progress = integers[2], integers[3]
        self.update = np.empty(<int64_t>t.tallest * min(t.tallest, WIDEST))
        self.scaled = np.empty(min(t.tallest, WIDEST) ** 2)
        with nogil:
            t.list_rows()
            self.find_places(t)

    cdef void find_places(self, _Pattern t) noexcept nogil:
        cdef int32_t s, i, j
        cdef int64_t p, height
        for s in range(t.supernodes):
            height = t.row_start[s + 1] - t.row_start[s]
            for i in range(height):
                self.local[t.rows[t.row_start[s] + i]] = i
            for j in range(t.first[s], t.first[s + 1]):
                for p in range(t.indptr[t.order[j]], t.indptr[t.order[j] + 1]):
                    i = t.position[t.indices[p]]
                    self.places[p] = NONE if i < j else (j - t.first[s]) * height + self.local[i]

    def factor(self, const double[::1] shift, expired):
        cdef _Pattern t = self.pattern
        cdef int32_t j
        self.done = self.repairs = 0
        for j in range(t.n):
            self.shift[j] = shift[j]
            self.waiting[j] = NONE
            self.cancelled[j] = 0
        while True:
            self.spent = 0
            with nogil:
                while self.done < t.supernodes and self.spent < CALL_WORK:
                    self.eliminate(t, self.done)
                    self.done += 1
            if self.done == t.supernodes:
                return True
            if expired():
                return False

    cdef inline void eliminate(self, _Pattern t, int32_t s) noexcept nogil:
        cdef int32_t first = t.first[s], width = t.first[s + 1] - first
        cdef int32_t height = t.row_start[s + 1] - t.row_start[s]
        cdef const int32_t* rows = &t.rows[t.row_start[s]]
        cdef double* panel = &self.L[t.panel_start[s]]
        cdef int32_t j, source, following
        cdef int64_t p
        memset(panel, 0, sizeof(double) * width * height)
        for j in range(width):
            source = t.order[first + j]
            for p in range(t.indptr[source], t.indptr[source + 1]):
                if self.places[p] != NONE:
                    panel[self.places[p]] = self.data[p]
            panel[<int64_t>j * height + j] += self.shift[source]
        for j in range(height):
            self.local[rows[j]] = j
        source = self.waiting[s]
        while source != NONE:
            following = self.next_waiting[source]
            self.subtract(t, source, first, width, height, panel)
            source = following
        self.finish(t, first, width, height, panel)
        self.wait(t, s, width)

    cdef inline void wait(self, _Pattern t, int32_t s, int32_t row) noexcept nogil:
        """Queue s for the supernode that its next row updates."""
        cdef int32_t target
        if t.row_start[s] + row < t.row_start[s + 1]:
            target = t.owner[t.rows[t.row_start[s] + row]]
            self.progress[s] = row
            self.next_waiting[s] = self.waiting[target]
            self.waiting[target] = s

    cdef inline void subtract(
        self, _Pattern t, int32_t s, int32_t first, int32_t width, int64_t height, double* panel
    ) noexcept nogil:
        """Take the finished supernode s's share of L D L' from a later one's panel."""
        cdef int32_t stride = t.row_start[s + 1] - t.row_start[s]
        cdef int32_t below = stride - self.progress[s], depth = t.first[s + 1] - t.first[s]
        cdef const int32_t* rows = &t.rows[t.row_start[s] + self.progress[s]]
        cdef double* source = &self.L[t.panel_start[s] + self.progress[s]]
        cdef const double* pivots = &self.pivots[t.first[s]]
        cdef const int32_t* local = &self.local[0]
        cdef double* column
        cdef double* target
        cdef double weight
        cdef int64_t i, j, k, inside = 1
        while inside < below and rows[inside] < first + width:
            inside += 1
        cdef bint by_blas = depth > 2 and inside * below * depth > BLAS_WORK
        cdef bint gapless = local[rows[below - 1]] - local[rows[0]] == below - 1
        self.spent += inside * below * depth
        if by_blas:
            for k in range(depth):
                for j in range(inside):
                    self.scaled[k * inside + j] = source[k * stride + j] * pivots[k]
            multiply(below, inside, depth, 1, source, stride, &self.scaled[0], 0, &self.update[0], below)
        for j in range(inside):
            target = panel + (rows[j] - first) * height
            weight = 1
            column = &self.update[j * below if by_blas else 0]
            if depth == 1:
                weight = source[j] * pivots[0]
                column = source
            elif not by_blas:
                for i in range(j, below):
                    column[i] = source[j] * pivots[0] * source[i]
                for k in range(1, depth):
                    axpy(source[k * stride + j] * pivots[k], source + k * stride + j, column + j, below - j)
            self.cancelled[rows[j]] += fabs(weight * column[j])
            if gapless and below > SHORT:
                axpy(-weight, column + j, target + local[rows[j]], below - j)
            else:
                for i in range(j, below):
                    target[local[rows[i]]] -= weight * column[i]
        self.wait(t, s, self.progress[s] + inside)

    cdef inline void finish(
        self, _Pattern t, int32_t first, int32_t width, int64_t height, double* panel
    ) noexcept nogil:
        """Factor a panel that has had all its updates."""
        cdef double* pivots = &self.pivots[first]
        cdef double* column
        cdef double weight, pivot, sign, doubt
        cdef int64_t i, j, k, count, start = 0
        self.spent += width * width * height
        for j in range(width):
            column = panel + j * height
            if j == start + BLOCK:
                start = j
                count = min(BLOCK, width - j)
                for k in range(j):
                    for i in range(count):
                        self.scaled[k * count + i] = panel[k * height + j + i] * pivots[k]
                multiply(height - j, count, j, -1, panel + j, height, &self.scaled[0], 1, column + j, height)
            doubt = self.cancelled[first + j]
            for k in range(j):
                weight = panel[k * height + j] * pivots[k]
                doubt += fabs(weight * panel[k * height + j])
                if k >= start:
                    axpy(-weight, panel + k * height + j, column + j, height - j)
            sign = 1 if t.order[first + j] < self.positive else -1
            pivot = sign * column[j]
            if not pivot > ROUNDING * doubt:  # It is lost in the rounding of what was subtracted.
                self.repairs += 1
                pivot = max(fabs(pivot), 2 * ROUNDING * doubt, 1e-100)
            pivots[j] = sign * pivot
            weight = self.inverses[first + j] = sign / pivot
            for i in range(j + 1, height):
                column[i] *= weight

    cdef void substitute(self, _Pattern t, const double* b, double* out) noexcept nogil:
        cdef double* x = &self.work[0]
        cdef double* gathered = &self.update[0]
        cdef const double* panel
        cdef const int32_t* rows
        cdef double total
        cdef int64_t s, i, j, first, width, height
        for j in range(t.n):
            x[j] = b[t.order[j]]
        for s in range(t.supernodes):
            first = t.first[s]
            width = t.first[s + 1] - first
            height = t.row_start[s + 1] - t.row_start[s]
            rows = &t.rows[t.row_start[s]]
            panel = &self.L[t.panel_start[s]]
            if width == 1 or height <= SHORT:
                for j in range(width):
                    total = x[first + j]
                    for i in range(j + 1, height):
                        x[scalar_index(rows[i])] -= total * panel[j * height + i]
                continue
            for i in range(height):
                gathered[i] = x[scalar_index(rows[i])]
            for j in range(width):
                axpy(-gathered[j], panel + j * height + j + 1, gathered + j + 1, height - j - 1)
            for i in range(height):
                x[rows[i]] = gathered[i]
        for s in range(t.supernodes - 1, -1, -1):
            first = t.first[s]
            width = t.first[s + 1] - first
            height = t.row_start[s + 1] - t.row_start[s]
            rows = &t.rows[t.row_start[s]]
            panel = &self.L[t.panel_start[s]]
            if width == 1 or height <= SHORT:
                for j in range(width - 1, -1, -1):
                    total = x[first + j] * self.inverses[first + j]
                    for i in range(j + 1, height):
                        total -= panel[j * height + i] * x[scalar_index(rows[i])]
                    x[first + j] = total
                continue
            for i in range(width, height):
                gathered[i] = x[scalar_index(rows[i])]
            for j in range(width - 1, -1, -1):
                total = dot(panel + j * height + j + 1, <const double*>gathered + j + 1, height - j - 1)
                x[first + j] = gathered[j] = x[first + j] * self.inverses[first + j] - total
        for j in range(t.n):
            out[t.order[j]] = x[j]

    cdef (double, double) misfit(
        self, _Pattern t, const double* b, const double* x, const double* allowed
    ) noexcept nogil:
        """Store the residual, and give each block's largest entry, in units of what is allowed."""
        cdef double total, upper = 0, lower = 0
        cdef int64_t i, p
        for i in range(t.n):
            total = b[i] - self.shift[i] * x[i]
            for p in range(t.indptr[i], t.indptr[i + 1]):
                total -= self.data[p] * x[scalar_index(t.indices[p])]
            self.residual[i] = total
            total = fabs(total) / (allowed[i] + 100 * ROUNDING * fabs(b[i]))
            total = total if total == total else INFINITY
            if i < self.positive:
                upper = max(upper, total)
            else:
                lower = max(lower, total)
        return upper, lower

    def solve(self, const double[::1] b, const double[::1] allowed, int rounds, double[::1] out):
        cdef _Pattern t = self.pattern
        cdef (double, double) errors = (0, 0), refined
        cdef double gain = INFINITY
        cdef int32_t i
        with nogil:
            self.substitute(t, &b[0], &out[0])
            if rounds:
                errors = self.misfit(t, &b[0], &out[0], &allowed[0])
            while rounds and max(errors[0], errors[1]) > 1 and gain > LEAST_GAIN:
                rounds -= 1
                self.substitute(t, &self.residual[0], &self.trial[0])
                axpy(1.0, &out[0], &self.trial[0], t.n)
                refined = self.misfit(t, &b[0], &self.trial[0], &allowed[0])
                gain = max(errors[0], errors[1]) / max(refined[0], refined[1])
                if gain > 1:
                    errors = refined
                    for i in range(t.n):
                        out[i] = self.trial[i]
        return errors
