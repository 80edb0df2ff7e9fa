"""Sequential minimal optimisation of  b'Kb / 2 - y'b + epsilon |b|_1  with sum(b) fixed.

The rows of `state` are b, r = y - Kb, the bounds low <= b <= high, and the first b and r. Raising
b_i gains up_i per unit and lowering it costs down_i, so a pair can improve when up_i > down_j.
"""

cimport cython
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs
from libc.string cimport memcpy

from .simd cimport *

import numpy as np


cdef extern from *:
    """
    #define if_less(a, b, yes, no) where64((i64v)((a) < (b)), yes, no)
    #define lane(v, k) ((v)[k])
    """
    f64v if_less(f64v a, f64v b, f64v yes, f64v no) nogil
    double lane(f64v v, int k) nogil

cdef enum:
    BETA, RESIDUAL, LOW, HIGH, FIRST_BETA, FIRST_RESIDUAL

cdef double SNAP = 1e-13  # A variable that misses its bound by rounding is not free.

cdef struct Best:  # the largest value seen in each lane, and where it was seen
    f64v value, place

cdef struct Block:  # Each array is padded to whole vectors, with entries that never win.
    Py_ssize_t vectors
    double* r
    double* up  # up_i - r_i
    double* down
    double* diagonal
    double* places


cdef inline f64v up_shift(f64v b, f64v high, double epsilon) noexcept nogil:
    cdef f64v shift = if_less(b, splat64(0), splat64(epsilon), splat64(-epsilon))
    return if_less(b, high, shift, splat64(-INFINITY))


cdef inline f64v down_shift(f64v b, f64v low, double epsilon) noexcept nogil:
    return -up_shift(-b, -low, epsilon)


cdef inline f64v load(const double* x, Py_ssize_t v) noexcept nogil:
    return (<const f64v*>x)[v]


@cython.boundscheck(False)  # A check would return 0 on failure, which is no vector.
cdef inline f64v fetch(const double[:, ::1] state, int row, Py_ssize_t v) noexcept nogil:
    """Vector v of that row. Past its end come zeros, which stand for variables that cannot move."""
    cdef Py_ssize_t left = state.shape[1] - v * F64_LANES
    if left >= F64_LANES:
        return load(&state[row, 0], v)
    cdef f64v tail = splat64(0)
    memcpy(&tail, &state[row, v * F64_LANES], left * sizeof(double))
    return tail


cdef inline Py_ssize_t vectors(Py_ssize_t m) noexcept nogil:
    return (m + F64_LANES - 1) // F64_LANES


cdef inline void offer(Best* best, f64v value, f64v place) noexcept nogil:
    best.place = if_less(best.value, value, place, best.place)
    best.value = max64(value, best.value)


cdef inline Py_ssize_t winner(const Best* best) noexcept nogil:
    cdef f64v top = splat64(largest64(best.value))
    return <Py_ssize_t>-largest64(if_less(best.value, top, splat64(-INFINITY), -best.place))


cdef inline Py_ssize_t move(
    Block* B, const real* Ki, const real* Kj, double step, double* violation
) noexcept nogil:
    """Update r for a step of the pair (i, j), and find the next i: the largest `up`."""
    cdef Best best = Best(splat64(-INFINITY), splat64(0))
    cdef f64v r, lowest = splat64(INFINITY), t = splat64(step)
    cdef Py_ssize_t v, i
    for v in range(B.vectors):
        r = load(B.r, v) - t * (widen(Ki + v * F64_LANES) - widen(Kj + v * F64_LANES))
        (<f64v*>B.r)[v] = r
        offer(&best, r + load(B.up, v), load(B.places, v))
        lowest = min64(r + load(B.down, v), lowest)
    i = winner(&best)
    violation[0] = B.r[i] + B.up[i] + largest64(-lowest)
    return i


cdef inline Py_ssize_t partner(
    const Block* B, const real* Ki, Py_ssize_t i, double flat
) noexcept nogil:
    """The j whose Newton step with i gains most: slope^2 / curvature."""
    cdef Best best = Best(splat64(-1), splat64(0))
    cdef f64v top = splat64(B.r[i] + B.up[i]), Kii = splat64(B.diagonal[i]), slope, curvature
    cdef Py_ssize_t v
    for v in range(B.vectors):
        slope = max64(top - (load(B.r, v) + load(B.down, v)), splat64(0))
        curvature = Kii + load(B.diagonal, v) - splat64(2) * widen(Ki + v * F64_LANES)
        offer(&best, slope * (slope / max64(curvature, splat64(flat))), load(B.places, v))
    return winner(&best)


cdef inline void place(
    Block* B, double[:, ::1] state, Py_ssize_t k, double b, double epsilon
) noexcept nogil:
    state[BETA, k] = b
    B.up[k] = lane(up_shift(splat64(b), splat64(state[HIGH, k]), epsilon), 0)
    B.down[k] = lane(down_shift(splat64(b), splat64(state[LOW, k]), epsilon), 0)


def descend(
    const real[:, ::1] K, double[:, ::1] state, double epsilon, double relaxation, double tol,
    long budget,
):
    cdef Py_ssize_t m = state.shape[1], width = vectors(m) * F64_LANES, i, j, k
    if K.shape[0] != m or K.shape[1] < width:
        raise ValueError("K needs a row for each variable, padded to whole vectors.")
    cdef double[::1] space = np.zeros(5 * width + F64_LANES)
    cdef double* r = <double*>((<size_t>&space[0] + VECTOR_BYTES - 1) & -<size_t>VECTOR_BYTES)
    cdef Block B = Block(vectors(m), r, r + width, r + 2 * width, r + 3 * width, r + 4 * width)
    cdef double violation, curvature, step, enough, bi, bj, ceiling, floor, flat = 1e-280
    cdef long steps = 0
    with nogil:
        for k in range(width):
            B.places[k], B.up[k], B.down[k] = k, -INFINITY, INFINITY
        for k in range(m):
            r[k], B.diagonal[k] = state[RESIDUAL, k], K[k, k]
            place(&B, state, k, state[BETA, k], epsilon)
            flat = max(flat, DBL_EPSILON * fabs(K[k, k]))
        i = move(&B, &K[0, 0], &K[0, 0], 0, &violation)
        while violation > tol and steps < budget:
            j = partner(&B, &K[i, 0], i, flat)
            curvature = max(B.diagonal[i] + B.diagonal[j] - 2.0 * K[i, j], flat)
            step = relaxation * ((r[i] + B.up[i]) - (r[j] + B.down[j])) / curvature
            if not step > 0:  # The gains have overflowed or vanished.
                break
            bi, bj = state[BETA, i], state[BETA, j]
            ceiling = 0 if bi < 0 else state[HIGH, i]  # The slope changes at zero, so stop there.
            floor = 0 if bj > 0 else state[LOW, j]
            step = min(step, ceiling - bi, bj - floor)
            enough = step + SNAP * (step + fabs(bi) + fabs(bj))
            place(&B, state, i, ceiling if ceiling - bi <= enough else bi + step, epsilon)
            place(&B, state, j, floor if bj - floor <= enough else bj - step, epsilon)
            i = move(&B, &K[i, 0], &K[j, 0], step / relaxation, &violation)
            steps += 1
        for k in range(m):
            state[RESIDUAL, k] = r[k] + (relaxation - 1) * (r[k] - state[RESIDUAL, k])
    return steps


def slopes(const double[:, ::1] state, double epsilon):
    cdef Py_ssize_t m = state.shape[1], v
    result = np.empty((2, vectors(m) * F64_LANES))
    cdef double[:, ::1] out = result
    cdef f64v b, r
    with nogil:
        for v in range(vectors(m)):
            b, r = fetch(state, BETA, v), fetch(state, RESIDUAL, v)
            (<f64v*>&out[0, 0])[v] = r + up_shift(b, fetch(state, HIGH, v), epsilon)
            (<f64v*>&out[1, 0])[v] = r + down_shift(b, fetch(state, LOW, v), epsilon)
    return result[:, :m]


def survey(const double[:, ::1] state, double epsilon):
    cdef f64v zero = splat64(0), top = splat64(-INFINITY), bottom = splat64(INFINITY)
    cdef f64v free = zero, total = zero, largest = zero, rise = zero, b, r, b0, up, down
    cdef Py_ssize_t v
    with nogil:
        for v in range(vectors(state.shape[1])):
            b, r = fetch(state, BETA, v), fetch(state, RESIDUAL, v)
            up = r + up_shift(b, fetch(state, HIGH, v), epsilon)
            down = r + down_shift(b, fetch(state, LOW, v), epsilon)
            top, bottom, largest = max64(up, top), min64(down, bottom), max64(abs64(b), largest)
            free += if_less(up, down, zero, splat64(1))
            total += if_less(up, down, zero, up)
            b0 = fetch(state, FIRST_BETA, v)
            rise += (b - b0) * (r + fetch(state, FIRST_RESIDUAL, v)) * splat64(0.5)
            rise -= splat64(epsilon) * (abs64(b) - abs64(b0))
    level = sum64(total) / sum64(free) if sum64(free) else NAN
    return largest64(top), -largest64(-bottom), level, largest64(largest), sum64(rise)


def gap(const double[:, ::1] state, double epsilon, double intercept, double reach):
    cdef f64v zero = splat64(0), total = zero, eps = splat64(epsilon), b, e, high, low
    cdef Py_ssize_t v
    with nogil:
        for v in range(vectors(state.shape[1])):
            b, e = fetch(state, BETA, v), fetch(state, RESIDUAL, v) - splat64(intercept)
            high = min64(fetch(state, HIGH, v), splat64(reach))
            low = max64(fetch(state, LOW, v), splat64(-reach))
            total += high * max64(e - eps, zero) + low * min64(e + eps, zero)
            total -= e * b - eps * abs64(b)
    return sum64(total)
