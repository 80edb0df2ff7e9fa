"""The symmetric matrix K = [[P, A'], [A, 0]] of a quadratic program, in compressed rows."""

import numpy as np

from libc.math cimport fabs, sqrt
from libc.stdint cimport int32_t, int64_t

from .simd cimport scalar_index


cdef class Matrix:
    cdef readonly object indptr, indices, data, diagonal
    cdef readonly double asymmetry
    cdef int64_t[::1] starts
    cdef int64_t[::1] splits  # Where each row's entries of P end.
    cdef int32_t[::1] columns
    cdef double[::1] values
    cdef Py_ssize_t n, size

    def __init__(self, Py_ssize_t n, Py_ssize_t m, P, A):
        cdef const int32_t[::1] Pi = P[0], Pj = P[1], Ai = A[0], Aj = A[1]
        cdef const double[::1] Px = P[2], Ax = A[2]
        cdef Py_ssize_t i, k, count = 2 * (len(Px) + len(Ax))
        self.n = n
        self.size = n + m
        self.starts = self.indptr = np.zeros(n + m + 1, np.int64)
        self.splits = np.zeros(n + m, np.int64)
        self.columns = indices = np.empty(count, np.int32)
        self.values = data = np.empty(count)
        self.diagonal = np.zeros(n)
        for k in range(len(Px)):
            self.starts[Pi[k] + 1] += 1
            self.starts[Pj[k] + 1] += 1
        for k in range(len(Ax)):
            self.starts[n + Ai[k] + 1] += 1
            self.starts[Aj[k] + 1] += 1
        for i in range(n + m):
            self.starts[i + 1] += self.starts[i]
            self.splits[i] = self.starts[i]
        for k in range(len(Px)):
            self.append(Pi[k], Pj[k], Px[k] / 2)
            self.append(Pj[k], ~Pi[k], Px[k] / 2)  # The complement marks an entry of P'.
        for k in range(len(Ax)):
            self.append(n + Ai[k], Aj[k], Ax[k])
            self.append(Aj[k], n + Ai[k], Ax[k])
        count = self.merge(self.diagonal)
        self.indices = indices[:count]
        self.data = data[:count]

    cdef inline void append(self, Py_ssize_t i, int32_t j, double value) noexcept:
        self.columns[self.splits[i]] = j
        self.values[self.splits[i]] = value
        self.splits[i] += 1

    cdef int64_t merge(self, double[::1] diagonal) except -1:
        """Sum repeated entries, and compare P with P' on the way."""
        cdef int64_t[::1] place = np.full(self.size, -1, np.int64)
        cdef double[::1] skew = np.zeros(self.size)
        cdef int64_t i, j, p, start, kept = 0
        cdef double value, largest = 0, difference = 0
        for i in range(self.size):
            start = self.starts[i]
            self.starts[i] = self.splits[i] = kept
            for p in range(start, self.starts[i + 1]):
                j = self.columns[p]
                value = self.values[p]
                if j < 0:
                    j = ~j
                    skew[j] -= 2 * value
                elif i < self.n:
                    skew[j] += 2 * value
                if place[j] < self.starts[i]:
                    place[j] = kept
                    self.columns[kept] = j
                    self.values[kept] = value
                    kept += 1
                    if i < self.n and j < self.n:
                        self.splits[i] = kept
                else:
                    self.values[place[j]] += value
            for p in range(self.starts[i], self.splits[i]):
                j = self.columns[p]
                difference = max(difference, fabs(skew[j]))
                largest = max(largest, fabs(self.values[p]))
                skew[j] = 0
                if j == i:
                    diagonal[i] = self.values[p]
        self.starts[self.size] = kept
        self.asymmetry = difference / largest if largest else difference != 0
        return kept

    def coupling(self):
        cdef double[::1] diagonal = self.diagonal
        cdef double[::1] scale = np.empty(self.n)
        cdef double total, worst = 0
        cdef int64_t i, p
        for i in range(self.n):
            scale[i] = 1 / sqrt(diagonal[i]) if diagonal[i] > 0 else 1e150
        for i in range(self.n):
            total = 0
            for p in range(self.starts[i], self.splits[i]):
                if self.columns[p] != i:
                    total += fabs(self.values[p]) * scale[i] * scale[self.columns[p]]
            worst = max(worst, total)
        return worst

    def largest_entries(self, const double[::1] scale):
        cdef double[::1] out = np.empty(self.size)
        cdef double largest
        cdef int64_t i, p
        with nogil:
            for i in range(self.size):
                largest = 0
                for p in range(self.splits[i], self.starts[i + 1]):
                    largest = max(largest, fabs(self.values[p]) * scale[scalar_index(self.columns[p])])
                out[i] = largest * scale[i]
        return out.base

    def rescale(self, const double[::1] scale, double cost):
        cdef int64_t i, p
        with nogil:
            for i in range(self.size):
                for p in range(self.starts[i], self.splits[i]):
                    self.values[p] *= cost * (scale[i] * scale[self.columns[p]])
                for p in range(self.splits[i], self.starts[i + 1]):
                    self.values[p] *= scale[i] * scale[self.columns[p]]

    def products(self, const double[::1] u, double[:, ::1] out):
        cdef double total, terms, term
        cdef int64_t i, p
        with nogil:
            for i in range(self.size):
                total = terms = 0
                for p in range(self.starts[i], self.splits[i]):
                    term = self.values[p] * u[scalar_index(self.columns[p])]
                    total += term
                    terms += fabs(term)
                out[0, i] = total
                total = 0
                for p in range(self.splits[i], self.starts[i + 1]):
                    term = self.values[p] * u[scalar_index(self.columns[p])]
                    total += term
                    terms += fabs(term)
                out[1, i] = total
                out[2, i] = terms
