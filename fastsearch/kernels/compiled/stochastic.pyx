"""Stochastic descent on a linear model. The reference module explains the lazy iterate.

The loop waits on memory, so it asks for each row several visits before it needs it.
"""

cimport cython
from libc.math cimport INFINITY, copysign, exp, fabs, isfinite, isnan, log
from libc.stdint cimport uint64_t

from .row_ops cimport (
    Model, coordinate, dense_add, dense_dot, dense_norm, fetch, shrink, sparse_add, sparse_dot,
    sparse_norm,
)
from .simd cimport F64_LANES, index, prefetch, real

import numpy as np

cdef enum:
    RESIDUAL, MARGIN, LOGISTIC, USER

cdef enum:
    AHEAD = 6
    RESCALE = 1000000

ctypedef double (*Function)(double y, double p, double* slope) noexcept nogil

cdef struct Loss:
    int kind
    double curvature, cap, offset, positive, boost
    size_t function

cdef struct Rows:  # `indptr` is NULL for a dense matrix.
    const char* values
    const void* indices
    const void* indptr
    Py_ssize_t stride, n


cdef Loss read_loss(loss):
    cdef Loss f
    f.kind, f.curvature, f.cap, f.offset, f.positive, f.boost, function = loss
    f.function = function.address if f.kind == USER else 0
    return f


cdef inline double judge(const Loss* f, double y, double p, double* slope) noexcept nogil:
    cdef double factor = 1, value, small, excess, size
    cdef bint own = y == f.positive
    if not isnan(f.positive):
        y, factor = 2.0 * own - 1, f.boost * own + (1 - own)  # Labels defeat branch prediction.
    if f.kind == USER:
        value = (<Function>f.function)(y, p, slope)
    elif f.kind == LOGISTIC:
        small = exp(-fabs(p))
        slope[0] = -y * max(small, <double>(y * p <= 0)) / (1 + small)
        value = log(1 + small) if small > 1e-4 else small * (1 - small * (0.5 - small / 3))
        value += (fabs(p) - y * p) / 2
    else:
        excess = f.offset - y * p if f.kind == MARGIN else fabs(p - y) - f.offset
        size = min(f.curvature * excess, f.cap) if excess > 0 else 0
        if excess == 0 and f.kind == MARGIN and f.curvature == INFINITY:
            size = f.cap
        slope[0] = copysign(size, -y if f.kind == MARGIN else p - y)
        value = size * (excess - size / (2 * f.curvature))
    slope[0] *= factor
    return factor * value


def evaluate(loss, const double[::1] y, const double[::1] p, double[:, ::1] out):
    cdef Loss f = read_loss(loss)
    cdef Py_ssize_t i
    with nogil:
        for i in range(y.shape[0]):
            out[0, i] = judge(&f, y[i], p[i], &out[1, i])


cdef inline uint64_t mix(uint64_t x) noexcept nogil:
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


def shuffle(Py_ssize_t[::1] order, uint64_t seed):
    cdef Py_ssize_t i, j
    cdef uint64_t state = mix(seed)
    with nogil:
        for i in range(order.shape[0]):
            state += 0x9E3779B97F4A7C15ULL
            j = <Py_ssize_t>(<double><long long>(mix(state) >> 11) / 9007199254740992.0 * (i + 1))
            order[i], order[j] = order[j], order[i]


cdef Rows read_rows(const real[:, :] values, const index[::1] indices, const index[::1] indptr):
    cdef Rows X = Rows(NULL, NULL, NULL, values.strides[0], values.shape[1])
    if X.n:
        X.values = <const char*>&values[0, 0]
    if indices.shape[0]:
        X.indices = &indices[0]
    if indptr.shape[0]:
        X.indptr = &indptr[0]
    return X


# In these four, the unused pointers choose the types.
cdef inline double dot(const Model* w, const Rows* X, Py_ssize_t i, real* _, index* __) noexcept nogil:
    cdef const index* at = <const index*>X.indptr
    if at == NULL:
        return dense_dot(w, <const real*>(X.values + i * X.stride), X.n)
    return sparse_dot(w, <const real*>X.values + at[i], <const index*>X.indices + at[i], at[i + 1] - at[i])


cdef inline void add(
    const Model* w, const Rows* X, Py_ssize_t i, double a, double* out, Py_ssize_t stride, real* _, index* __
) noexcept nogil:
    cdef const index* at = <const index*>X.indptr
    if at == NULL:
        dense_add(w, <const real*>(X.values + i * X.stride), X.n, a, out)
    else:
        sparse_add(
            w, <const real*>X.values + at[i], <const index*>X.indices + at[i], at[i + 1] - at[i],
            a, out, stride,
        )


cdef inline double norm(const Model* w, const Rows* X, Py_ssize_t i, real* _, index* __) noexcept nogil:
    cdef const index* at = <const index*>X.indptr
    if at == NULL:
        return dense_norm(w, <const real*>(X.values + i * X.stride), X.n)
    return sparse_norm(w, <const real*>X.values + at[i], <const index*>X.indices + at[i], at[i + 1] - at[i])


cdef inline void fetch_row(const Rows* X, Py_ssize_t i, Py_ssize_t later, real* _, index* __) noexcept nogil:
    cdef const index* at = <const index*>X.indptr
    if at == NULL:
        fetch(X.values + i * X.stride, X.n * sizeof(real))
    else:
        prefetch(at + later)
        fetch(<const real*>X.values + at[i], (at[i + 1] - at[i]) * sizeof(real))
        fetch(<const index*>X.indices + at[i], (at[i + 1] - at[i]) * sizeof(index))


@cython.final
cdef class Iterate:
    cdef readonly object coef, total
    cdef readonly double intercept
    cdef readonly Py_ssize_t count
    cdef Model w
    cdef Py_ssize_t n
    cdef double[::1] _memory, _coef, _total
    cdef Py_ssize_t[::1] _centred
    cdef double* lag
    cdef double top, l1, l2, intercept_rate, wait, steps, weight, thresholds, decays

    def __init__(
        self, coef, double intercept, const double[::1] h, const double[::1] center, bint sparse,
        double l1=0, double l2=0, double intercept_rate=0, double wait=INFINITY,
    ):
        cdef Py_ssize_t j, n = h.shape[0], padded = (n + 7) // 8 * 8
        self.coef, self.total, self.intercept = np.array(coef), np.zeros(n + 1), intercept
        self._coef, self._total, self._memory = self.coef, self.total, np.zeros(4 * padded + 8)
        self.n = n
        self.l1, self.l2, self.intercept_rate, self.wait = l1, l2, intercept_rate, wait
        self.w.z = &self._memory[(-<size_t>&self._memory[0] % 64) // 8]
        self.w.h, self.w.stride = self.w.z + (1 if sparse else padded), 1 + sparse
        self.w.center, self.lag = self.w.z + 2 * padded, self.w.z + 3 * padded
        self._centred = np.empty(n, np.intp)
        self.w.centred = &self._centred[0]
        for j in range(n, padded):
            self.w.h[j * self.w.stride] = 1
        for j in range(n):
            self.w.z[j * self.w.stride], self.w.h[j * self.w.stride] = h[j] * self._coef[j], h[j]
            self.top = max(self.top, h[j])
            if center[j] != 0:
                self.w.center[j], self.w.centred[self.w.n_centred] = center[j], j
                self.w.n_centred += 1

    def descend(
        self, const real[:, :] values, const index[::1] indices, const index[::1] indptr,
        const Py_ssize_t[::1] order, const double[::1] y, const double[::1] weights, loss,
        const double[::1] rates, Py_ssize_t batch, const double[::1] inertia, double limit,
    ):
        cdef Rows X = read_rows(values, indices, indptr)
        cdef Loss f = read_loss(loss)
        cdef double[::1] pulls = np.empty(batch)
        cdef Py_ssize_t last = order.shape[0] - 1, t, k, i, start, size, soon, failed = -1
        cdef double running = 0, p = 0, value, slope, share, gain, a
        cdef real* R = NULL
        cdef index* I = NULL
        with nogil:
            for t in range(rates.shape[0]):
                start = t * batch
                size = min(batch, last + 1 - start)
                for k in range(start, start + size):
                    i, soon = order[k], order[min(k + AHEAD, last)]
                    fetch_row(&X, soon, order[min(k + 2 * AHEAD, last)], R, I)
                    prefetch(&y[soon])
                    prefetch(&weights[soon])
                    p, value, slope = dot(&self.w, &X, i, R, I) + self.intercept, 0, 0
                    if weights[i] != 0:
                        value = judge(&f, y[i], p, &slope)
                    if not isfinite(p + value + slope):
                        failed = i
                        break
                    if inertia.shape[0]:
                        slope *= min(value / inertia[i], limit)
                    running += weights[i] * value
                    pulls[k - start] = weights[i] * slope
                if failed >= 0:
                    break
                share = 1.0 / size
                gain = self.pay_penalties(rates[t]) * share
                for k in range(size):
                    if pulls[k] != 0:
                        i, a = order[start + k], -gain * pulls[k]
                        add(&self.w, &X, i, a, self.w.z, 2, R, I)
                        if self.weight != 0:
                            add(&self.w, &X, i, a * self.weight, self.lag, 1, R, I)
                        self.intercept -= rates[t] * self.intercept_rate * share * pulls[k]
                self.tally()
        return running, failed, p

    def step(self, const double[::1] gradient, double slope, double rate):
        cdef double gain = self.pay_penalties(rate)
        cdef Py_ssize_t j
        for j in range(self.n):
            self.w.z[j * self.w.stride] -= gain * gradient[j]
            self.lag[j] -= self.weight * gain * gradient[j]
        self.intercept -= rate * self.intercept_rate * slope
        self.tally()

    def survey(
        self, const real[:, :] values, const index[::1] indices, const index[::1] indptr,
        const Py_ssize_t[::1] order, const double[::1] y, const double[::1] weights, loss,
        double[:, ::1] out,
    ):
        cdef Rows X = read_rows(values, indices, indptr)
        cdef Loss f = read_loss(loss)
        cdef Py_ssize_t last = order.shape[0] - 1, k, i, failed = -1
        cdef double p = 0, value, slope
        cdef double* side
        cdef real* R = NULL
        cdef index* I = NULL
        with nogil:
            for k in range(last + 1):
                i = order[k]
                fetch_row(&X, order[min(k + AHEAD, last)], order[min(k + 2 * AHEAD, last)], R, I)
                if weights[i] == 0:
                    continue
                p = dot(&self.w, &X, i, R, I) + self.intercept
                value = judge(&f, y[i], p, &slope)
                if not isfinite(p + value + slope):
                    failed = i
                    break
                side = &out[<int>(slope > 0), 0]
                if slope != 0:
                    add(&self.w, &X, i, weights[i] * slope, side, 1, R, I)
                side += out.shape[1] - 3
                side[0] += weights[i] * slope
                side[1] += weights[i] * value
                side[2] += weights[i] * slope * slope
        return failed, p

    def norms(
        self, const real[:, :] values, const index[::1] indices, const index[::1] indptr,
        const Py_ssize_t[::1] order, double[::1] out,
    ):
        cdef Rows X = read_rows(values, indices, indptr)
        cdef Py_ssize_t k
        with nogil:
            for k in range(order.shape[0]):
                out[k] = norm(&self.w, &X, order[k], <real*>NULL, <index*>NULL)

    def settle(self):
        self.catch_up(1)

    cdef void catch_up(self, double keep) noexcept nogil:
        """Settle, and go on from keep * w."""
        cdef Py_ssize_t j, stride = self.w.stride
        cdef double z
        if self.steps:
            for j in range(self.n):
                z = shrink(self.weight * self.w.z[j * stride] - self.lag[j], self.thresholds)
                self._total[j] += self.steps * z / (self.weight * self.w.h[j * stride] + self.decays)
                self.lag[j] = 0
        cdef Model w = self.w
        cdef double* coef = &self._coef[0]
        for j in range(self.n):
            z = coef[j] = coordinate(&w, j)
            w.z[j * stride] = keep * w.h[j * stride] * z
        self.w.threshold = self.w.decay = 0
        self.steps = self.weight = self.thresholds = self.decays = 0

    cdef inline double pay_penalties(self, double rate) noexcept nogil:
        cdef double room = self.top - rate * self.l2, gain = rate
        if self.top + self.w.decay > RESCALE * room:
            self.catch_up(room / self.top)
        else:
            gain *= (self.top + self.w.decay) / room
            self.w.decay += gain * self.l2
        self.w.threshold += gain * self.l1
        return gain

    cdef inline void tally(self) noexcept nogil:
        cdef double share
        self.wait -= 1
        if self.wait < 0:
            share = self.top / (self.top + self.w.decay)
            self.weight += share
            self.thresholds += share * self.w.threshold
            self.decays += share * self.w.decay
            self.steps += 1
            self.count += 1
            self._total[self.n] += self.intercept
