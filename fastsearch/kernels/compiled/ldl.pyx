"""The factor L D L' of a sparse quasi-definite matrix: supernodal, left-looking, no pivoting.

A very sparse factor is mostly thin columns, for which finding an update's place would take longer
than the update. Those columns look right instead, through a list of places that is made once.
"""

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
    # Where in L these go: the lower triangle's entries, the shift, and the thin columns' updates.
    cdef int64_t[::1] sources, places, diagonal, targets
    cdef int32_t[::1] local, waiting, next_waiting, progress
    cdef int32_t positive, done
    cdef int64_t spent, entry_count, next_target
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
        self.sources, self.places = np.empty((2, len(data) // 2 + t.n), np.int64)
        self.diagonal = np.empty(t.n, np.int64)
        self.targets = np.empty(t.thin_pairs + 1, np.int64)
        self.shift, self.pivots, self.inverses, self.cancelled = reals[0], reals[1], reals[2], reals[3]
        self.work, self.residual, self.trial = reals[4], reals[5], reals[6]
        self.local, self.waiting = integers[0], integers[1]
        self.next_waiting, self.progress = integers[2], integers[3]
        self.update = np.empty(<int64_t>t.tallest * min(t.tallest, WIDEST))
        self.scaled = np.empty(min(t.tallest, WIDEST) ** 2)
        with nogil:
            t.list_rows()
            self.find_places(t)
            self.find_targets(t)

    cdef void find_places(self, _Pattern t) noexcept nogil:
        cdef int32_t s, i, j
        cdef int64_t p, height, column
        for s in range(t.supernodes):
            height = t.row_start[s + 1] - t.row_start[s]
            for i in range(height):
                self.local[t.rows[t.row_start[s] + i]] = i
            for j in range(t.first[s], t.first[s + 1]):
                column = t.panel_start[s] + (j - t.first[s]) * height
                self.diagonal[t.order[j]] = column + j - t.first[s]
                for p in range(t.indptr[t.order[j]], t.indptr[t.order[j] + 1]):
                    i = t.position[t.indices[p]]
                    if i >= j:
                        self.sources[self.entry_count] = p
                        self.places[self.entry_count] = column + self.local[i]
                        self.entry_count += 1

    cdef void find_targets(self, _Pattern t) noexcept nogil:
        cdef const int32_t* rows
        cdef const int32_t* others
        cdef int64_t s, a, b, owner, height, count, column, at, span, k = 0
        for s in range(t.supernodes):
            count = t.row_start[s + 1] - t.row_start[s]
            rows = &t.rows[t.row_start[s]]
            for a in range(1, count if count <= THIN else 0):
                owner = t.owner[rows[a]]
                others = &t.rows[t.row_start[owner]]
                height = t.row_start[owner + 1] - t.row_start[owner]
                at = rows[a] - t.first[owner]
                column = t.panel_start[owner] + at * height
                for b in range(a, count):
                    span = min(height - at, rows[b] - others[at] + 1)
                    while span > 1:  # Bisect for the row.
                        at += span // 2 if others[at + span // 2] <= rows[b] else 0
                        span -= span // 2
                    self.targets[k] = column + at
                    k += 1

    def factor(self, const double[::1] shift, expired):
        cdef _Pattern t = self.pattern
        with nogil:
            self.load(t, &shift[0])
        while True:
            with nogil:
                self.advance(t)
            if self.done == t.supernodes:
                return True
            if expired():
                return False

    cdef void load(self, _Pattern t, const double* shift) noexcept nogil:
        cdef double* L = &self.L[0]
        cdef int64_t k
        self.done = self.repairs = self.next_target = 0
        memset(L, 0, sizeof(double) * self.L.shape[0])
        for k in range(self.entry_count):
            L[self.places[k]] = self.data[self.sources[k]]
        for k in range(t.n):
            L[self.diagonal[k]] += shift[k]
            self.shift[k] = shift[k]
            self.waiting[k] = NONE
            self.cancelled[k] = 0

    cdef void advance(self, _Pattern t) noexcept nogil:
        cdef int32_t s = self.done, first, width, height, j, source, following
        cdef const int32_t* rows
        cdef double* panel
        self.spent = 0
        while s < t.supernodes and self.spent < CALL_WORK:
            first = t.first[s]
            width = t.first[s + 1] - first
            height = t.row_start[s + 1] - t.row_start[s]
            rows = &t.rows[t.row_start[s]]
            panel = &self.L[t.panel_start[s]]
            source = self.waiting[s]
            for j in range(height if source != NONE else 0):
                self.local[rows[j]] = j
            while source != NONE:
                following = self.next_waiting[source]
                self.subtract(t, source, first, width, height, panel)
                source = following
            if height <= THIN:
                self.push(t, first, height, rows, panel)
            else:
                self.finish(t, first, width, height, panel)
                self.wait(t, s, width)
            s += 1
        self.done = s

    cdef inline double invert(self, _Pattern t, int32_t j, double pivot, double doubt) noexcept nogil:
        """Store column j's pivot, from which terms of the size `doubt` were subtracted."""
        cdef double sign = 1 if t.order[j] < self.positive else -1
        if not sign * pivot > ROUNDING * doubt:  # It is lost in their rounding.
            self.repairs += 1
            pivot = sign * max(fabs(pivot), 2 * ROUNDING * doubt, 1e-100)
        self.pivots[j] = pivot
        self.inverses[j] = 1 / pivot
        return self.inverses[j]

    cdef inline void push(
        self, _Pattern t, int32_t j, int64_t height, const int32_t* rows, double* column
    ) noexcept nogil:
        """Finish a thin column, and take its share of L D L' from all the later ones."""
        cdef double weight, inverse = self.invert(t, j, column[0], self.cancelled[j])
        cdef double* L = &self.L[0]
        cdef const int64_t* target = &self.targets[self.next_target]
        cdef int64_t a, b
        for a in range(1, height):
            weight = column[a] * inverse
            self.cancelled[rows[a]] += fabs(weight * column[a])
            for b in range(a, height):
                L[scalar_index(target[b - a])] -= weight * column[b]
            target += height - a
            column[a] = weight
        self.next_target += height * (height - 1) // 2
        self.spent += THIN * height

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
            if gapless and below > THIN:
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
        cdef double weight, doubt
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
            weight = self.invert(t, first + j, column[j], doubt)
            for i in range(j + 1, height):
                column[i] *= weight

    cdef void substitute(self, _Pattern t, const double* b, double* out) noexcept nogil:
        cdef double* x = &self.work[0]
        cdef double* gathered = &self.update[0]
        cdef const double* inverses = &self.inverses[0]
        cdef const double* panel = &self.L[0]
        cdef const int32_t* rows = &t.rows[0]
        cdef const int32_t* order = &t.order[0]
        cdef const int32_t* firsts = &t.first[0]
        cdef const int64_t* row_start = &t.row_start[0]
        cdef double total
        cdef int64_t s, i, j, first, width, height, n = t.n
        for j in range(n):
            x[j] = b[scalar_index(order[j])]
        for s in range(t.supernodes):
            first = firsts[s]
            width = firsts[s + 1] - first
            height = row_start[s + 1] - row_start[s]
            if width == 1:
                total = x[first]
                for i in range(1, height):
                    x[scalar_index(rows[i])] -= total * panel[i]
            else:
                for i in range(height):
                    gathered[i] = x[scalar_index(rows[i])]
                for j in range(width):
                    axpy(-gathered[j], panel + j * height + j + 1, gathered + j + 1, height - j - 1)
                for i in range(height):
                    x[rows[i]] = gathered[i]
            rows += height
            panel += width * height
        for s in range(t.supernodes - 1, -1, -1):
            first = firsts[s]
            width = firsts[s + 1] - first
            height = row_start[s + 1] - row_start[s]
            rows -= height
            panel -= width * height
            if width == 1:
                total = x[first] * inverses[first]
                for i in range(height - 1, 0, -1):  # The newest value comes last.
                    total -= panel[i] * x[scalar_index(rows[i])]
                x[first] = total
                continue
            for i in range(width, height):
                gathered[i] = x[scalar_index(rows[i])]
            for j in range(width - 1, -1, -1):
                total = dot(panel + j * height + j + 1, <const double*>gathered + j + 1, height - j - 1)
                x[first + j] = gathered[j] = x[first + j] * inverses[first + j] - total
        for j in range(n):
            out[order[j]] = x[j]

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
