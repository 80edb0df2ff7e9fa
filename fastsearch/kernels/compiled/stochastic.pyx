"""Stochastic descent on a linear model. The reference module explains the lazy iterate.

The loop waits on memory, so it asks for each row several visits before it needs it.
"""

cimport cython
from libc.math cimport INFINITY, copysign, fabs, isfinite, isnan
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from .row_ops cimport (
    Model, coordinate, dense_add, dense_dot, dense_norm, diagonal, exp_minus, fetch, log1p_unit,
    shrink, sparse_add, sparse_dot, sparse_norm,
)
from .simd cimport index, real

import numpy as np

cdef enum:
    RESIDUAL, MARGIN, LOGISTIC, USER

cdef enum:
    AHEAD = 6
    GROUP = 16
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
    cdef double factor = 1, value, small, wrong, excess, size
    cdef bint own = y == f.positive
    if not isnan(f.positive):
        y, factor = 2.0 * own - 1, f.boost * own + (1 - own)  # Labels defeat branch prediction.
    if f.kind == USER:
        value = (<Function>f.function)(y, p, slope)
    elif f.kind == LOGISTIC:
        small = exp_minus(fabs(p))
        wrong = (1 - copysign(1, y * p)) / 2
        slope[0] = -y * (small + wrong * (1 - small)) / (1 + small)
        value = log1p_unit(small) + wrong * fabs(p)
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


def gather(const real[:, :] A, const Py_ssize_t[::1] rows, real[:, ::1] out):
    # Eight columns fill a cache line of `out`, and are few enough streams to read at once.
    cdef Py_ssize_t n = A.shape[1], last = rows.shape[0] - 1, first, j, k, i, soon
    with nogil:
        for first from 0 <= first < n by 8:
            for k in range(last + 1):
                i, soon = rows[k], rows[min(k + 4 * GROUP, last)]
                for j in range(first, min(first + 8, n)):
                    fetch(&A[soon, j], 1)
                    out[k, j] = A[i, j]


cdef Rows read_rows(const real[:, :] values, const index[::1] indices, const index[::1] indptr):
    cdef Rows X = Rows(NULL, NULL, NULL, values.strides[0], values.shape[1])
    if X.n:
        X.values = <const char*>&values[0, 0]
    if indices.shape[0]:
        X.indices = &indices[0]
    if indptr.shape[0]:
        X.indptr = &indptr[0]
    return X


# Two unused pointers choose the types in the functions that follow.
cdef inline double dot(
    const Model* w, const Rows* X, Py_ssize_t i, Py_ssize_t soon, real* _, index* __
) noexcept nogil:
    cdef const index* at = <const index*>X.indptr
    cdef const index* columns = <const index*>X.indices
    cdef const real* x = <const real*>X.values
    if at == NULL:
        x = <const real*>(X.values + i * X.stride)
        return dense_dot(w, x, X.n, <const real*>(X.values + soon * X.stride))
    return sparse_dot(w, x + at[i], columns + at[i], at[i + 1] - at[i], at[soon] - at[i])


cdef inline void add(
    const Model* w, const Rows* X, Py_ssize_t i, double a, double* out, Py_ssize_t stride,
    real* _, index* __,
) noexcept nogil:
    cdef const index* at = <const index*>X.indptr
    cdef const index* columns = <const index*>X.indices
    cdef const real* x = <const real*>X.values
    if at == NULL:
        dense_add(w, <const real*>(X.values + i * X.stride), X.n, a, out)
    elif stride == 1:  # Each literal stride gets its own addressing.
        sparse_add(w, x + at[i], columns + at[i], at[i + 1] - at[i], a, out, 1)
    else:
        sparse_add(w, x + at[i], columns + at[i], at[i + 1] - at[i], a, out, 2)


cdef inline void scout(
    const Rows* X, const Py_ssize_t* rows, const double* y, const double* weights,
    real* _, index* __,
) noexcept nogil:
    """Touch a row long before it is fetched whole, so that its page has been looked up."""
    cdef const index* at = <const index*>X.indptr
    cdef Py_ssize_t i = rows[0]
    fetch(y + i, 1)
    fetch(weights + i, 1)
    if at == NULL:
        fetch(X.values + i * X.stride, 1)
    else:
        fetch(at + rows[GROUP], 1)
        fetch(<const real*>X.values + at[i], 256)
        fetch(<const index*>X.indices + at[i], 128)


cdef inline double norm(
    const Model* w, const Rows* X, Py_ssize_t i, Py_ssize_t soon, real* _, index* __
) noexcept nogil:
    cdef const index* at = <const index*>X.indptr
    cdef const index* columns = <const index*>X.indices
    cdef const real* x = <const real*>X.values
    if at == NULL:
        x = <const real*>(X.values + i * X.stride)
        return dense_norm(w, x, X.n, <const real*>(X.values + soon * X.stride))
    return sparse_norm(w, x + at[i], columns + at[i], at[i + 1] - at[i])


@cython.final
cdef class Iterate:
    cdef readonly object coef, total
    cdef readonly double intercept
    cdef readonly Py_ssize_t count
    cdef Model w
    cdef Py_ssize_t n
    cdef double[::1] _memory, _coef, _total, _lag
    cdef const double[::1] _center
    cdef const Py_ssize_t[::1] _centred
    cdef double l1, l2, intercept_rate, wait, steps, weight, thresholds, decays

    def __init__(
        self, const double[::1] coef, double intercept, const double[::1] h, center, bint sparse,
        double l1=0, double l2=0, double intercept_rate=0, double wait=INFINITY,
    ):
        cdef Py_ssize_t j, n = coef.shape[0], padded = (n + 7) // 8 * 8
        cdef bint flat = h.shape[0] == 1, averaging = wait < INFINITY
        self.coef, self.intercept = np.array(coef), intercept
        self.total = np.zeros(averaging * n + 1)
        self._coef, self._total, self._lag = self.coef, self.total, np.zeros(averaging * padded + 1)
        self.n, self.l1, self.l2, self.intercept_rate, self.wait = n, l1, l2, intercept_rate, wait
        self._memory = np.zeros((2 - flat + (not sparse)) * padded + 8)
        self.w.z = &self._memory[(-<size_t>&self._memory[0] % 64) // 8]
        self.w.stride, self.w.top = 1 + (sparse and not flat), h[0]
        if not flat:
            self.w.h = self.w.z + (1 if sparse else padded)
            for j in range(padded):
                self.w.h[j * self.w.stride] = h[min(j, n - 1)]
                self.w.top = max(self.w.top, h[min(j, n - 1)])
        for j in range(n):
            self.w.z[j * self.w.stride] = h[0 if flat else j] * coef[j]
        self._center = center
        if sparse:
            self._centred = np.append(np.flatnonzero(center != 0), 0)
            self.w.center, self.w.centred = &self._center[0], &self._centred[0]
            self.w.n_centred = self._centred.shape[0] - 1
        else:
            self.w.center = self.w.z + (2 - flat) * padded
            memcpy(<void*>self.w.center, &self._center[0], n * sizeof(double))

    def descend(
        self, const real[:, :] values, const index[::1] indices, const index[::1] indptr,
        const Py_ssize_t[::1] order, const double[::1] y, const double[::1] weights, loss,
        const double[::1] rates, Py_ssize_t hold, Py_ssize_t batch,
        const double[::1] inertia, double limit,
    ):
        cdef Rows X = read_rows(values, indices, indptr)
        cdef Loss f = read_loss(loss)
        cdef double[::1] pulls = np.empty(batch)
        cdef Py_ssize_t last = order.shape[0] - 1, start = 0, t = 0, held = 0, failed = -1
        cdef Py_ssize_t k, i, size, soon
        cdef double running = 0, p = 0, value, slope, share, gain, a
        cdef real* R = NULL
        cdef index* I = NULL
        with nogil:
            while start <= last:
                size = min(batch, last + 1 - start)
                for k in range(start, start + size):
                    i, soon = order[k], order[min(k + AHEAD, last)]
                    if k + 2 * GROUP <= last:
                        scout(&X, &order[k + GROUP], &y[0], &weights[0], R, I)
                    p, value, slope = dot(&self.w, &X, i, soon, R, I) + self.intercept, 0, 0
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
                share = 1.0 / size if size > 1 else 1
                gain = self.pay_penalties(rates[t]) * share
                for k in range(size):
                    if pulls[k] != 0:
                        i, a = order[start + k], -gain * pulls[k]
                        add(&self.w, &X, i, a, self.w.z, self.w.stride, R, I)
                        if self.weight != 0:
                            add(&self.w, &X, i, a * self.weight, &self._lag[0], 1, R, I)
                        self.intercept -= rates[t] * self.intercept_rate * share * pulls[k]
                self.tally()
                start, held = start + batch, held + 1
                if held == hold:
                    t, held = t + 1, 0
        return running, failed, p

    def step(self, const double[::1] gradient, double slope, double rate):
        cdef double gain = self.pay_penalties(rate)
        cdef Py_ssize_t j
        for j in range(self.n):
            self.w.z[j * self.w.stride] -= gain * gradient[j]
            if self.weight != 0:
                self._lag[j] -= self.weight * gain * gradient[j]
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
                if weights[i] == 0:
                    continue
                p = dot(&self.w, &X, i, order[min(k + AHEAD, last)], R, I) + self.intercept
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
        cdef Py_ssize_t k, soon, last = order.shape[0] - 1
        with nogil:
            for k in range(last + 1):
                soon = order[min(k + AHEAD, last)]
                out[k] = norm(&self.w, &X, order[k], soon, <real*>NULL, <index*>NULL)

    def blend(self, Iterate other):
        cdef Py_ssize_t j
        cdef double* z = self.w.z
        cdef double* twin = other.w.z
        for j in range(self.n * self.w.stride):  # Both have the same h, so it may go along.
            z[j] = twin[j] = z[j] / 2 + twin[j] / 2
        self.intercept = other.intercept = (self.intercept + other.intercept) / 2
        self.w.threshold = other.w.threshold = (self.w.threshold + other.w.threshold) / 2
        self.w.decay = other.w.decay = (self.w.decay + other.w.decay) / 2

    def settle(self):
        with nogil:
            self.catch_up(1)

    cdef void catch_up(self, double keep) noexcept nogil:
        """Settle, and go on from keep * w."""
        cdef Py_ssize_t j, stride = self.w.stride
        cdef Model w = self.w
        cdef double* coef = &self._coef[0]
        cdef double z
        if self.steps:
            for j in range(self.n):
                z = shrink(self.weight * self.w.z[j * stride] - self._lag[j], self.thresholds)
                self._total[j] += self.steps * z / (self.weight * diagonal(&w, j) + self.decays)
                self._lag[j] = 0
        if w.h:
            for j in range(self.n):
                coef[j] = coordinate(&w, j)
                w.z[j * stride] = keep * w.h[j * stride] * coef[j]
        else:  # The same, in a form that vectorises.
            for j in range(self.n):
                z = coef[j] = shrink(w.z[j], w.threshold) / (w.top + w.decay)
                w.z[j] = keep * w.top * z
        self.w.threshold = self.w.decay = 0
        self.steps = self.weight = self.thresholds = self.decays = 0

    cdef inline double pay_penalties(self, double rate) noexcept nogil:
        cdef double room = self.w.top - rate * self.l2, gain = rate
        if self.w.top + self.w.decay > RESCALE * room:
            self.catch_up(room / self.w.top)
        else:
            gain *= (self.w.top + self.w.decay) / room
            self.w.decay += gain * self.l2
        self.w.threshold += gain * self.l1
        return gain

    cdef inline void tally(self) noexcept nogil:
        cdef double share
        self.wait -= 1
        if self.wait < 0:
            share = self.w.top / (self.w.top + self.w.decay)
            self.weight += share
            self.thresholds += share * self.w.threshold
            self.decays += share * self.w.decay
            self.steps += 1
            self.count += 1
            self._total[self.n] += self.intercept
