"""Stochastic descent on a linear model. The reference module explains the lazy iterate.

The loop waits on memory, so it asks for each row several visits before it needs it.
"""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, copysign, fabs, isfinite, isnan, pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from .across_rows cimport if_positive
from .row_ops cimport (
    CACHE_LINE, GROUP, Model, dense_add, dense_adds, dense_dot, dense_dots, dense_norm, diagonal,
    exp_minus, fetch, head, log1p_unit, quotient, shrink, shrink_all, sparse_add, sparse_dot,
    sparse_norm,
)
from .simd cimport (
    F64_LANES, abs64, f64v, index, largest64, max64, real, scalar_index, splat64, sum64, widen,
)

import numpy as np


cdef extern from "group_loss.h" nogil:
    void group_labels(double positive, double boost, double* y, double* weights)
    void group_excess(
        bint margin, double curvature, double cap, double offset, double flatness,
        const double* y, const double* p, double* values, double* slopes,
    )
    void group_logistic(const double* y, const double* p, double* values, double* slopes)


cdef enum:
    RESIDUAL, MARGIN, LOGISTIC, USER

cdef enum:
    NEAR = 8  # A row is fetched whole this many visits ahead,
    FAR = 16  # and touched this many ahead, so that its page has been looked up by then.
    PADDING = 8  # The lanes of the widest vector.
    STREAK = 64  # Vectors that go untested for zeros after a nonzero, so the branch is predictable.
    RESCALE = 1000000
    MOST_GROUPS = 4

ctypedef double (*Function)(double y, double p, double* slope) noexcept nogil

cdef struct Loss:
    int kind
    double curvature, cap, offset, positive, boost, tilt
    double flatness  # 1 / (2 curvature)
    size_t function

cdef struct Schedule:
    double eta0, eta1, power, end, stiffness, convexity, group_below
    bint per_row
    Py_ssize_t most_groups

cdef struct Rows:  # `indptr` is NULL for a dense matrix.
    const char* values
    const void* indices
    const void* indptr
    Py_ssize_t stride, n
    const double* y
    const double* weights
    const double* denominators
    bint single, narrow  # Whether the values and the indices have 32 bits.

cdef struct Visits:
    const Py_ssize_t* order
    Py_ssize_t count
    Py_ssize_t failed  # The row whose loss was not finite, or -1,
    double prediction  # and its prediction.


cdef Loss read_loss(loss):
    cdef Loss f
    f.kind, f.curvature, f.cap, f.offset, f.positive, f.boost, f.tilt, function = loss
    f.flatness = 0.5 / f.curvature
    f.function = function.address if f.kind == USER else 0
    return f


cdef Schedule read_schedule(schedule):
    cdef Schedule s
    s.eta0, s.eta1, s.power, s.end, s.stiffness, s.convexity, s.group_below = schedule[:7]
    s.per_row = schedule.per_row
    s.most_groups = min(schedule.most_groups, MOST_GROUPS)
    return s


cdef inline double loss_and_slope(const Loss* f, double y, double p, double* slope) noexcept nogil:
    cdef double factor = 1, value, small, wrong, excess, size
    cdef bint own = y == f.positive
    if not isnan(f.positive):
        y = 2.0 * own - 1  # Arithmetic, since labels defeat branch prediction.
        factor = f.boost * own + (1 - own)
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
        value = size * (excess - size * f.flatness)
        if f.tilt != 0:
            slope[0] += f.tilt
            value += f.tilt * (p - y)
    slope[0] *= factor
    return factor * value


def evaluate(loss, const double[::1] y, const double[::1] p, double[:, ::1] out):
    cdef Loss f = read_loss(loss)
    cdef Py_ssize_t i
    with nogil:
        for i in range(y.shape[0]):
            out[0, i] = loss_and_slope(&f, y[i], p[i], &out[1, i])


cdef inline double rate_at(const Schedule* s, double t) noexcept nogil:
    cdef double age = s.eta1 + t, rate = s.eta0, left
    if s.power == 1:
        rate /= age
    elif s.power == 0.5:
        rate /= sqrt(age)
    elif s.power == 0.25:
        rate /= sqrt(sqrt(age))
    elif s.power != 0:
        rate /= pow(age, s.power)
    if s.end < INFINITY:
        left = 1 - t / s.end
        rate *= left * sqrt(left)
    cdef double least = s.stiffness + s.convexity * t  # Of the rate's reciprocal.
    return rate / (1 + least * rate) if least != 0 else rate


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


def join_runs(
    const Py_ssize_t[::1] visits, const Py_ssize_t[::1] starts, Py_ssize_t length,
    Py_ssize_t[::1] out,
):
    cdef Py_ssize_t k, place, done = 0
    with nogil:
        for k in range(starts.shape[0]):
            for place in range(starts[k], min(starts[k] + length, visits.shape[0])):
                out[done] = visits[place]
                done += 1


def gather(const real[:, :] A, const Py_ssize_t[::1] rows, real[:, ::1] out):
    # Eight columns fill a cache line of `out`, and are few enough streams to read at once.
    cdef Py_ssize_t n = A.shape[1], last = rows.shape[0] - 1, first, j, k, i, soon
    with nogil:
        for first from 0 <= first < n by 8:
            for k in range(last + 1):
                i = rows[k]
                soon = rows[min(k + 4 * FAR, last)]
                for j in range(first, min(first + 8, n)):
                    fetch(&A[soon, j], 1)
                    out[k, j] = A[i, j]


def pay_idle(
    const double[::1] coef, const Py_ssize_t[::1] used, const double[::1] squares,
    double curvature, double l2, double top, double survival, double toll, double[::1] out,
):
    cdef Py_ssize_t j = 0, busy = 0, k, stop, count
    cdef f64v sizes = splat64(0), sum_squares = sizes, largest = sizes, h = splat64(top), w
    cdef double last[PADDING]
    with nogil:
        for k in range(used.shape[0] + 1):
            stop = used[k] if k < used.shape[0] else coef.shape[0]
            while j < stop:
                count = min(stop - j, F64_LANES)
                w = widen(&coef[j]) if count == F64_LANES else head(&coef[j], count)
                if busy == 0 and largest64(abs64(w)) != 0:
                    busy = STREAK
                if busy:
                    busy -= 1
                    if squares.shape[0]:
                        h = widen(&squares[j]) if count == F64_LANES else head(&squares[j], count)
                        h = max64(curvature * h + l2, splat64(DBL_MIN))
                    w = survival * shrink_all(h * w, toll) / (survival * h + (1 - survival) * top)
                    sizes = sizes + abs64(w)
                    sum_squares = sum_squares + w * w
                    largest = max64(largest, abs64(w))
                if count == F64_LANES:
                    (<f64v*>&out[j])[0] = w
                else:
                    (<f64v*>last)[0] = w
                    memcpy(&out[j], last, count * sizeof(double))
                j += count
            j += 1
    return sum64(sizes), sum64(sum_squares), largest64(largest)


def penalty_terms(
    const double[::1] coef, const double[:, ::1] sums, double scale, double first, double second,
    double l1, double l2,
):
    cdef f64v zero = splat64(0), w, a, b, c, slope, size
    cdef f64v penalty = zero, violation = zero, product = zero, pull = zero, conjugate = zero
    cdef Py_ssize_t n = coef.shape[0], j, count
    with nogil:
        for j from 0 <= j < n by F64_LANES:
            count = n - j
            if count >= F64_LANES:
                w, a, b = widen(&coef[j]), widen(&sums[0, j]), widen(&sums[1, j])
            else:
                w, a, b = head(&coef[j], count), head(&sums[0, j], count), head(&sums[1, j], count)
            a, b, size = scale * a, scale * b, abs64(w)
            penalty = penalty + size * (l1 + l2 / 2 * size)
            slope = a + b + l2 * w
            c = abs64(slope + if_positive(w, splat64(l1), splat64(-l1)))
            violation = max64(violation, if_positive(size, c, abs64(slope) - l1))
            c = first * a + second * b
            product = product + c * w
            pull = max64(pull, abs64(c))
            size = max64(abs64(c) - l1, zero)
            conjugate = conjugate + size * (size / splat64(l2))
    return (
        sum64(penalty), largest64(violation), sum64(product), largest64(pull), sum64(conjugate) / 2
    )


cdef const double* first_of(const double[::1] values):
    return &values[0] if values.shape[0] else NULL


cdef const void* address(array) except? NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef const void* first = view.buf
    PyBuffer_Release(&view)
    return first


@cython.final
cdef class Examples:
    cdef Rows X
    cdef readonly object y
    cdef object _arrays  # These own the memory that X points to.

    def __init__(self, values, indices, indptr, y, weights, denominators):
        self.y = y
        self._arrays = values, indices, indptr, weights, denominators
        self.X.y = first_of(y)
        self.X.weights = first_of(weights)
        self.X.denominators = first_of(denominators)
        self.X.single = values.itemsize == 4
        self.X.narrow = indptr.itemsize == 4
        self.X.stride = values.strides[0]
        self.X.n = values.shape[1]
        self.X.values = <const char*>address(values)
        if len(indptr):
            self.X.indices = address(indices)
            self.X.indptr = address(indptr)


# Two unused pointers choose the types in the functions that follow.
cdef inline void scout(
    const Rows* X, const Visits* v, Py_ssize_t k, real* _, index* __
) noexcept nogil:
    cdef const index* at = <const index*>X.indptr
    if k + 2 * FAR >= v.count:
        return
    cdef Py_ssize_t i = v.order[k + FAR]
    fetch(X.y + i, 1)
    fetch(X.weights + i, 1)
    if at == NULL:
        fetch(X.values + i * X.stride, 1)
    else:
        fetch(at + v.order[k + 2 * FAR], 1)
        fetch(<const real*>X.values + at[i], 4 * CACHE_LINE)
        fetch(<const index*>X.indices + at[i], 2 * CACHE_LINE)


cdef inline const real* dense_row(
    const Rows* X, const Visits* v, Py_ssize_t k, real* _
) noexcept nogil:
    return <const real*>(X.values + v.order[min(k, v.count - 1)] * X.stride)


cdef inline void dots(
    const Model* w, const Rows* X, const Visits* v, Py_ssize_t start, Py_ssize_t size,
    double* out, real* R, index* I,
) noexcept nogil:
    """The products with the rows of the visits from `start` on."""
    cdef const index* at = <const index*>X.indptr
    cdef const real* rows[GROUP]
    cdef const real* later[GROUP]
    cdef Py_ssize_t k = start, stop = start + size, lane, i, soon
    while at == NULL and k + GROUP <= stop:
        soon = min(k + NEAR, v.count - GROUP)
        for lane in range(GROUP):
            scout(X, v, k + lane, R, I)
            rows[lane] = <const real*>(X.values + v.order[k + lane] * X.stride)
            later[lane] = <const real*>(X.values + v.order[soon + lane] * X.stride)
        dense_dots(w, rows, X.n, later, out + k - start)
        k += GROUP
    for k in range(k, stop):
        scout(X, v, k, R, I)
        if at == NULL:
            out[k - start] = dense_dot(w, dense_row(X, v, k, R), X.n, dense_row(X, v, k + NEAR, R))
        else:
            i = v.order[k]
            soon = v.order[min(k + NEAR, v.count - 1)]
            out[k - start] = sparse_dot(
                w, <const real*>X.values + at[i], <const index*>X.indices + at[i],
                at[i + 1] - at[i], at[soon] - at[i],
            )


cdef inline void adds(
    const Model* w, const Rows* X, const Visits* v, Py_ssize_t start, Py_ssize_t size,
    const double* factors, double* out, Py_ssize_t stride, real* R, index* _,
) noexcept nogil:
    """Add to `out` the rows of the visits from `start` on, each times its factor."""
    cdef const index* at = <const index*>X.indptr
    cdef const index* columns = <const index*>X.indices
    cdef const real* x = <const real*>X.values
    cdef const real* rows[GROUP]
    cdef Py_ssize_t k = 0, lane, i, moving
    while at == NULL and k + GROUP <= size:
        moving = 0
        for lane in range(GROUP):
            rows[lane] = <const real*>(X.values + v.order[start + k + lane] * X.stride)
            moving += factors[k + lane] != 0
        if moving:
            dense_adds(w, rows, X.n, factors + k, out)
        k += GROUP
    for k in range(k, size):
        i = v.order[start + k]
        if factors[k] == 0:
            continue
        if at == NULL:
            dense_add(w, dense_row(X, v, start + k, R), X.n, factors[k], out)
        elif stride == 1:  # Each literal stride gets its own addressing.
            sparse_add(w, x + at[i], columns + at[i], at[i + 1] - at[i], factors[k], out, 1)
        else:
            sparse_add(w, x + at[i], columns + at[i], at[i + 1] - at[i], factors[k], out, 2)


cdef void many_dots(
    const Model* w, const Rows* X, const Visits* v, Py_ssize_t start, Py_ssize_t size,
    double* out, real* R, index* I,
) noexcept nogil:
    """`dots` as a call, for sizes that are not known in advance."""
    dots(w, X, v, start, size, out, R, I)


cdef void many_adds(
    const Model* w, const Rows* X, const Visits* v, Py_ssize_t start, Py_ssize_t size,
    const double* factors, double* out, Py_ssize_t stride, real* R, index* I,
) noexcept nogil:
    adds(w, X, v, start, size, factors, out, stride, R, I)


cdef inline bint row_loss(
    const Loss* f, const Rows* X, Visits* v, Py_ssize_t i, double p, double* value, double* slope
) noexcept nogil:
    """Row i's unweighted loss and slope, which are 0 at weight 0. Are they finite?"""
    value[0] = slope[0] = 0
    if X.weights[i] != 0:
        value[0] = loss_and_slope(f, X.y[i], p, slope)
    if isfinite(p + value[0] + slope[0]):
        return True
    v.failed = i
    v.prediction = p
    return False


cdef inline void group_values(
    const Loss* f, const double* y, const double* p, double* values, double* slopes
) noexcept nogil:
    cdef Py_ssize_t k
    if f.kind == LOGISTIC:
        group_logistic(y, p, values, slopes)
        return
    group_excess(f.kind == MARGIN, f.curvature, f.cap, f.offset, f.flatness, y, p, values, slopes)
    if f.tilt != 0:
        for k in range(GROUP):
            slopes[k] += f.tilt
            values[k] += f.tilt * (p[k] - y[k])


cdef inline bint group_loss(
    const Loss* f, const Rows* X, const Py_ssize_t* rows, const double* products, double intercept,
    double* values, double* slopes,
) noexcept nogil:
    """GROUP rows' weighted losses and slopes. False leaves them to `row_loss`."""
    cdef double y[GROUP]
    cdef double weights[GROUP]
    cdef double p[GROUP]
    cdef double total = 0
    cdef Py_ssize_t k
    if f.kind == USER or X.denominators:
        return False
    for k in range(GROUP):
        y[k] = X.y[rows[k]]
        weights[k] = X.weights[rows[k]]
        p[k] = products[k] + intercept
    if not isnan(f.positive):
        group_labels(f.positive, f.boost, y, weights)
    group_values(f, y, p, values, slopes)
    for k in range(GROUP):
        values[k] *= weights[k]
        slopes[k] *= weights[k]
        total += values[k] + p[k]
    return isfinite(total)


cdef void descend_in_groups(
    Iterate iterate, const Rows* rows, const Visits* v, const Loss* loss, double rate,
    Py_ssize_t size, Py_ssize_t* start, Py_ssize_t stop, double* running, real* R, index* I,
) noexcept nogil:
    """The common case of `descend`, in groups whose size the compiler knows. It moves `start` past
    the whole steps of `size` rows before `stop`, but halts at one that needs `row_loss`."""
    cdef Rows X = rows[0]
    cdef Loss f = loss[0]
    cdef double p[MOST_GROUPS * GROUP]
    cdef double values[GROUP]
    cdef double slopes[MOST_GROUPS * GROUP]
    cdef double factors[GROUP]
    cdef double gain, slope, paid, share = 1.0 / size
    cdef Py_ssize_t k, g, at
    while start[0] + size <= stop:
        at = start[0]
        slope = paid = 0
        for g from 0 <= g < size by GROUP:
            dots(&iterate.w, &X, v, at + g, GROUP, &p[g], R, I)
        for g from 0 <= g < size by GROUP:
            if not group_loss(&f, &X, v.order + at + g, &p[g], iterate.intercept, values, &slopes[g]):
                return
            slope += (slopes[g] + slopes[g + 1]) + (slopes[g + 2] + slopes[g + 3])
            paid += (values[0] + values[1]) + (values[2] + values[3])
        gain = iterate.pay_penalties(size * rate) * share
        for g from 0 <= g < size by GROUP:
            for k in range(GROUP):
                factors[k] = -gain * slopes[g + k]
            adds(&iterate.w, &X, v, at + g, GROUP, factors, iterate.w.z, iterate.w.stride, R, I)
        iterate.intercept -= rate * iterate.intercept_rate * slope
        running[0] += paid
        start[0] += size


cdef double descend(
    Iterate iterate, const Rows* rows, Visits* v, const Loss* loss, const Schedule* schedule,
    double first, double tick, Py_ssize_t hold, real* R, index* I,
) noexcept nogil:
    cdef Rows X = rows[0]  # Local copies, which no store to z can change.
    cdef Loss f = loss[0]
    cdef Py_ssize_t start = 0, held = 0, batch = iterate.batch, whole = batch, k, i, size, stop
    cdef double running = 0, rate = 0, step, value, slope, slopes, share, gain
    cdef double* row = &iterate._batch[0]  # Predictions, then slopes, then factors.
    while start < v.count:
        if held == 0:
            rate = rate_at(schedule, first + tick * (<double>start / batch))
            held = hold
            whole = batch
            if rate < schedule.group_below:
                k = <Py_ssize_t>min(schedule.group_below / rate, <double>schedule.most_groups)
                whole = GROUP * k
                held = max(hold // k, 1)
                k = start
                stop = min(start + whole * held, v.count)
                descend_in_groups(iterate, rows, v, loss, rate, whole, &start, stop, &running, R, I)
                held -= (start - k) // whole
                if held == 0 or start == v.count:
                    continue
        held -= 1
        size = min(whole, v.count - start)
        step = rate * size / batch if schedule.per_row and size != batch else rate
        if size == 1:
            dots(&iterate.w, &X, v, start, 1, row, R, I)
        else:
            many_dots(&iterate.w, &X, v, start, size, row, R, I)
        slopes = 0
        for k in range(size):
            i = v.order[start + k]
            if not row_loss(&f, &X, v, i, row[k] + iterate.intercept, &value, &slope):
                return running
            if X.denominators:
                slope *= min(value / X.denominators[i], iterate.limit)
            running += X.weights[i] * value
            row[k] = X.weights[i] * slope
            slopes += row[k]
        running += size * iterate.intercept_cost * iterate.intercept
        share = 1.0 / size if size > 1 else 1
        gain = iterate.pay_penalties(step) * share
        if size > 1 or slopes != 0:  # A branch, so that the next row need not wait for this one.
            for k in range(size):
                row[k] *= -gain
            if size == 1:
                adds(&iterate.w, &X, v, start, 1, row, iterate.w.z, iterate.w.stride, R, I)
            else:
                many_adds(&iterate.w, &X, v, start, size, row, iterate.w.z, iterate.w.stride, R, I)
            if iterate.weight != 0:
                for k in range(size):
                    row[k] *= iterate.weight
                many_adds(&iterate.w, &X, v, start, size, row, &iterate._lag[0], 1, R, I)
            iterate.intercept -= step * iterate.intercept_rate * share * slopes
        iterate.intercept -= step * iterate.intercept_rate * iterate.intercept_cost
        iterate.tally()
        start += size
    return running


cdef void sum_gradients(
    Iterate iterate, const Rows* X, Visits* v, const Loss* f, double* out, Py_ssize_t width,
    real* R, index* I,
) noexcept nogil:
    cdef Py_ssize_t start, k, i, size, side
    cdef double value, slope
    cdef double p[GROUP]
    cdef double factors[2][GROUP]
    cdef double* sums
    for start from 0 <= start < v.count by GROUP:
        size = min(GROUP, v.count - start)
        many_dots(&iterate.w, X, v, start, size, p, R, I)
        for k in range(size):
            i = v.order[start + k]
            if not row_loss(f, X, v, i, p[k] + iterate.intercept, &value, &slope):
                return
            side = slope > 0
            factors[side][k] = X.weights[i] * slope
            factors[1 - side][k] = 0
            sums = out + (side + 1) * width - 3
            sums[0] += X.weights[i] * slope
            sums[1] += X.weights[i] * value
            sums[2] += X.weights[i] * slope * slope
        for side in range(2):
            many_adds(&iterate.w, X, v, start, size, factors[side], out + side * width, 1, R, I)


cdef void norms(
    const Model* w, const Rows* X, const Visits* v, double* scratch, double* out,
    real* R, index* _,
) noexcept nogil:
    cdef const index* at = <const index*>X.indptr
    cdef Py_ssize_t k, i
    for k in range(v.count):
        i = v.order[k]
        if at == NULL:
            out[k] = dense_norm(
                dense_row(X, v, k, R), X.n, w.center, scratch, dense_row(X, v, k + NEAR, R)
            )
        else:
            out[k] = sparse_norm(
                w, <const real*>X.values + at[i], <const index*>X.indices + at[i],
                at[i + 1] - at[i], scratch,
            )


cdef float* F32 = NULL
cdef double* F64 = NULL
cdef int32_t* I32 = NULL
cdef int64_t* I64 = NULL


@cython.final
cdef class Iterate:
    cdef readonly object coef, total
    cdef readonly double intercept, top, survival, toll, survivals, tolls
    cdef readonly Py_ssize_t count
    cdef Model w
    cdef Py_ssize_t n, padded, batch
    cdef double[::1] _memory, _coef, _total, _lag, _batch
    cdef const double[::1] _center
    cdef const Py_ssize_t[::1] _centred
    cdef double l1, l2, intercept_rate, intercept_cost, wait, limit
    cdef double steps, weight, thresholds, decays

    def __init__(
        self, const double[::1] coef, double intercept, const double[::1] h, center, bint sparse,
        double l1=0, double l2=0, double intercept_rate=0, double intercept_cost=0,
        double wait=INFINITY, Py_ssize_t batch=1, double limit=INFINITY,
    ):
        cdef Py_ssize_t j, n = coef.shape[0], padded = (n + PADDING - 1) // PADDING * PADDING
        cdef bint flat = h.shape[0] == 1
        self.n = n
        self.padded = padded
        self._coef = self.coef = np.empty(n)
        self.intercept = intercept
        self.l1 = l1
        self.l2 = l2
        self.intercept_rate = intercept_rate
        self.intercept_cost = intercept_cost
        self.wait = wait
        self.batch = batch
        self.limit = limit
        self.survival = 1
        self._batch = np.empty(max(batch, MOST_GROUPS * GROUP))
        if wait < INFINITY:
            self._total = self.total = np.zeros(n + 1)
            self._lag = np.zeros(padded)

        self._memory = np.zeros((2 - flat + (not sparse)) * padded + PADDING)
        self.w.z = &self._memory[(-<size_t>&self._memory[0] % CACHE_LINE) // sizeof(double)]
        self.w.stride = 1 + (sparse and not flat)
        self.w.top = h[0]
        self.w.scale = 1 / h[0] if flat else 1
        self.w.raw = flat and center is None
        if not flat:
            self.w.h = self.w.z + (1 if sparse else padded)
            for j in range(padded):
                self.w.h[j * self.w.stride] = h[min(j, n - 1)]
                self.w.top = max(self.w.top, h[min(j, n - 1)])
        self.top = self.w.top
        for j in range(n):
            self._coef[j] = coef[j]
            self.w.z[j * self.w.stride] = h[0 if flat else j] * coef[j]

        if not sparse:
            self.w.center = self.w.z + (2 - flat) * padded
        if center is None:
            return
        self._center = center
        if sparse:
            self._centred = np.append(np.flatnonzero(center != 0), 0)
            self.w.center = &self._center[0]
            self.w.centred = &self._centred[0]
            self.w.n_centred = self._centred.shape[0] - 1
        else:
            memcpy(<void*>self.w.center, &self._center[0], n * sizeof(double))

    def descend(
        self, Examples examples, const Py_ssize_t[::1] order, loss, schedule,
        double first, double tick, Py_ssize_t hold,
    ):
        cdef const Rows* X = &examples.X
        cdef Visits v = Visits(&order[0], order.shape[0], -1, 0)
        cdef Loss f = read_loss(loss)
        cdef Schedule s = read_schedule(schedule)
        cdef double running
        with nogil:
            if X.single and X.narrow:
                running = descend(self, X, &v, &f, &s, first, tick, hold, F32, I32)
            elif X.single:
                running = descend(self, X, &v, &f, &s, first, tick, hold, F32, I64)
            elif X.narrow:
                running = descend(self, X, &v, &f, &s, first, tick, hold, F64, I32)
            else:
                running = descend(self, X, &v, &f, &s, first, tick, hold, F64, I64)
        return running, v.failed, v.prediction

    def step(self, const double[::1] gradient, double slope, double rate):
        cdef double gain = self.pay_penalties(rate)
        cdef Py_ssize_t j
        for j in range(self.n):
            self.w.z[j * self.w.stride] -= gain * gradient[j]
            if self.weight != 0:
                self._lag[j] -= self.weight * gain * gradient[j]
        self.intercept -= rate * self.intercept_rate * (slope + self.intercept_cost)
        self.tally()

    def sum_gradients(
        self, Examples examples, const Py_ssize_t[::1] order, loss, double[:, ::1] out
    ):
        cdef const Rows* X = &examples.X
        cdef Visits v = Visits(&order[0], order.shape[0], -1, 0)
        cdef Loss f = read_loss(loss)
        with nogil:
            if X.single and X.narrow:
                sum_gradients(self, X, &v, &f, &out[0, 0], out.shape[1], F32, I32)
            elif X.single:
                sum_gradients(self, X, &v, &f, &out[0, 0], out.shape[1], F32, I64)
            elif X.narrow:
                sum_gradients(self, X, &v, &f, &out[0, 0], out.shape[1], F64, I32)
            else:
                sum_gradients(self, X, &v, &f, &out[0, 0], out.shape[1], F64, I64)
        return v.failed, v.prediction

    def norms(self, Examples examples, const Py_ssize_t[::1] order, double[::1] out):
        cdef const Rows* X = &examples.X
        cdef Visits v = Visits(&order[0], order.shape[0], -1, 0)
        cdef bint needed = X.indptr == NULL or self.w.n_centred > 0
        cdef double[::1] scratch = np.zeros(self.padded if needed else 1)
        cdef Py_ssize_t j
        with nogil:
            if X.indptr == NULL:
                for j in range(self.n):
                    scratch[j] = 1 / diagonal(&self.w, j)
            if X.single and X.narrow:
                norms(&self.w, X, &v, &scratch[0], &out[0], F32, I32)
            elif X.single:
                norms(&self.w, X, &v, &scratch[0], &out[0], F32, I64)
            elif X.narrow:
                norms(&self.w, X, &v, &scratch[0], &out[0], F64, I32)
            else:
                norms(&self.w, X, &v, &scratch[0], &out[0], F64, I64)

    def average_with(self, Iterate other):
        cdef Py_ssize_t j
        cdef double* z = self.w.z
        cdef double* others = other.w.z
        for j in range(self.n * self.w.stride):  # Both have the same h, so it may go along.
            z[j] = others[j] = z[j] / 2 + others[j] / 2
        self.intercept = other.intercept = (self.intercept + other.intercept) / 2
        self.w.threshold = other.w.threshold = (self.w.threshold + other.w.threshold) / 2
        self.set_decay((self.w.decay + other.w.decay) / 2)
        other.set_decay(self.w.decay)

    def settle(self, double carry=0):
        cdef Py_ssize_t j = 0
        cdef f64v sizes = splat64(0), squares = sizes, w
        cdef double size = 0, square = 0
        with nogil:
            self.catch_up(1, carry)
            while j + F64_LANES <= self.n:
                w = widen(&self._coef[j])
                sizes = sizes + abs64(w)
                squares = squares + w * w
                j += F64_LANES
            for j in range(j, self.n):
                size += fabs(self._coef[j])
                square += self._coef[j] * self._coef[j]
        size += sum64(sizes)
        square += sum64(squares)
        return (self.l1 * size if self.l1 else 0) + (self.l2 * square / 2 if self.l2 else 0)

    cdef void catch_up(self, double keep, double carry) noexcept nogil:
        """Settle, and go on from keep * w."""
        cdef Py_ssize_t j, stride = self.w.stride
        cdef Model w = self.w
        cdef double* coef = &self._coef[0]
        cdef double z, shrunk, share = w.top / (w.top + w.decay)
        if self.steps:
            for j in range(self.n):
                z = shrink(self.weight * w.z[j * stride] - self._lag[j], self.thresholds)
                self._total[j] += self.steps * z / (self.weight * diagonal(&w, j) + self.decays)
                self._lag[j] = 0
        carry *= share
        if w.h:
            for j in range(self.n):
                z = w.z[j * stride]
                shrunk = shrink(z, w.threshold)
                coef[j] = shrunk / (w.h[j * stride] + w.decay)
                w.z[j * stride] = keep * w.h[j * stride] * coef[j] + carry * (z - shrunk)
        else:  # The same, in a form that vectorises.
            for j in range(self.n):
                z = w.z[j]
                shrunk = shrink(z, w.threshold)
                coef[j] = shrunk * w.scale
                w.z[j] = keep * share * shrunk + carry * (z - shrunk)
        if self.survival != 0:
            self.survivals += self.survival * self.weight
            self.tolls += self.survival * self.toll * self.weight + self.thresholds
            self.toll += w.threshold / self.survival
            self.survival *= keep * share
        self.w.threshold *= carry
        self.set_decay(0)
        self.steps = self.weight = self.thresholds = self.decays = 0

    cdef inline void set_decay(self, double decay) noexcept nogil:
        self.w.decay = decay
        if not self.w.h:
            self.w.scale = 1 / (self.w.top + decay)

    cdef inline double pay_penalties(self, double rate) noexcept nogil:
        cdef double kept = self.w.top - rate * self.l2, gain = rate
        if self.w.top + self.w.decay > RESCALE * kept:
            self.catch_up(max(kept / self.w.top, 0.0), 0)
        elif self.l2 != 0:
            gain *= (self.w.top + self.w.decay) / kept
            self.set_decay(self.w.decay + gain * self.l2)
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


include "class_lanes.pxi"
