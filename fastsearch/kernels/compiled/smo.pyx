"""Sequential minimal optimisation of  b'Kb / 2 - y'b + epsilon |b|_1  with sum(b) fixed.

`state` has the rows b, r = y - Kb, and the bounds low <= b <= high. Raising b_i gains up_i per
unit and lowering it costs down_i, so a pair can improve whenever some up_i exceeds some down_j.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, NAN, fabs

from .simd cimport *

import numpy as np


cdef extern from *:
    """
    /* The largest value seen in each lane, and where it was seen. */
    typedef struct { f64v value, place; } Best;
    INLINE void offer(Best *best, f64v value, f64v place) {
        i64v better = (i64v)(value > best->value);
        best->place = where64(better, place, best->place);
        best->value = where64(better, value, best->value);
    }
    INLINE Py_ssize_t winner(const Best *best) {
        double top = best->value[0], place = best->place[0];
        for (int k = 1; k < F64_LANES; k++) {
            place = best->value[k] > top ? best->place[k] : place;
            top = best->value[k] > top ? best->value[k] : top;
        }
        return (Py_ssize_t)place;
    }
    """
    ctypedef struct Best:
        f64v value, place
    void offer(Best* best, f64v value, f64v place) nogil
    Py_ssize_t winner(const Best* best) nogil

cdef enum:
    BETA, RESIDUAL, LOW, HIGH, FIRST_BETA, FIRST_RESIDUAL

cdef struct Block:  # each array is padded to whole vectors, with entries that never win
    Py_ssize_t vectors
    double* r
    double* up  # up_i - r_i
    double* down
    double* diagonal
    double* places


cdef inline double up_shift(double b, double high, double epsilon) noexcept nogil:
    cdef double shift = -epsilon if b >= 0 else epsilon
    return shift if b < high else -INFINITY


cdef inline double down_shift(double b, double low, double epsilon) noexcept nogil:
    cdef double shift = epsilon if b <= 0 else -epsilon
    return shift if b > low else INFINITY


cdef inline f64v load(const double* x, Py_ssize_t v) noexcept nogil:
    return (<const f64v*>x)[v]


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


def descend(const real[:, ::1] K, double[:, ::1] state, double epsilon, double tol, long budget):
    cdef Py_ssize_t m = state.shape[1], width, i, j, k
    width = (m + F64_LANES - 1) // F64_LANES * F64_LANES
    if K.shape[0] != m or K.shape[1] < width:
        raise ValueError("K needs a row for each variable, padded to whole vectors.")
    cdef double[::1] space = np.zeros(5 * width + F64_LANES)
    cdef double* first = <double*>((<size_t>&space[0] + VECTOR_BYTES - 1) & -<size_t>VECTOR_BYTES)
    cdef Block B = Block(
        width // F64_LANES, first, first + width, first + 2 * width, first + 3 * width,
        first + 4 * width,
    )
    cdef double* b = &state[BETA, 0]
    cdef double* low = &state[LOW, 0]
    cdef double* high = &state[HIGH, 0]
    cdef double violation, curvature, step, ceiling, floor, flat = 1e-280
    cdef long steps = 0
    with nogil:
        for k in range(width):
            B.places[k], B.up[k], B.down[k] = k, -INFINITY, INFINITY
        for k in range(m):
            B.r[k], B.diagonal[k] = state[RESIDUAL, k], K[k, k]
            B.up[k] = up_shift(b[k], high[k], epsilon)
            B.down[k] = down_shift(b[k], low[k], epsilon)
            flat = max(flat, DBL_EPSILON * fabs(K[k, k]))
        i = move(&B, &K[0, 0], &K[0, 0], 0, &violation)
        while violation > tol and steps < budget:
            j = partner(&B, &K[i, 0], i, flat)
            curvature = max(B.diagonal[i] + B.diagonal[j] - 2.0 * K[i, j], flat)
            ceiling = 0 if b[i] < 0 else high[i]  # The slope changes at zero, so stop there.
            floor = 0 if b[j] > 0 else low[j]
            step = ((B.r[i] + B.up[i]) - (B.r[j] + B.down[j])) / curvature
            if not step > 0:
                break
            step = min(step, ceiling - b[i], b[j] - floor)
            b[i] = ceiling if step == ceiling - b[i] else min(b[i] + step, ceiling)
            b[j] = floor if step == b[j] - floor else max(b[j] - step, floor)
            B.up[i], B.down[i] = up_shift(b[i], high[i], epsilon), down_shift(b[i], low[i], epsilon)
            B.up[j], B.down[j] = up_shift(b[j], high[j], epsilon), down_shift(b[j], low[j], epsilon)
            i = move(&B, &K[i, 0], &K[j, 0], step, &violation)
            steps += 1
        for k in range(m):
            state[RESIDUAL, k] = B.r[k]
    return steps


def slopes(const double[:, ::1] state, double epsilon):
    cdef Py_ssize_t m = state.shape[1], k
    result = np.empty((2, m))
    cdef double[:, ::1] out = result
    with nogil:
        for k in range(m):
            out[0, k] = state[RESIDUAL, k] + up_shift(state[BETA, k], state[HIGH, k], epsilon)
            out[1, k] = state[RESIDUAL, k] + down_shift(state[BETA, k], state[LOW, k], epsilon)
    return result


def survey(const double[:, ::1] state, double epsilon):
    cdef double top = -INFINITY, bottom = INFINITY, total = 0, largest = 0, rise = 0
    cdef double b, r, up, down
    cdef Py_ssize_t free = 0, k
    with nogil:
        for k in range(state.shape[1]):
            b, r = state[BETA, k], state[RESIDUAL, k]
            up = r + up_shift(b, state[HIGH, k], epsilon)
            down = r + down_shift(b, state[LOW, k], epsilon)
            top, bottom, largest = max(top, up), min(bottom, down), max(largest, fabs(b))
            free += up == down
            total += up if up == down else 0
            rise += (b - state[FIRST_BETA, k]) * (r + state[FIRST_RESIDUAL, k]) / 2
            rise -= epsilon * (fabs(b) - fabs(state[FIRST_BETA, k]))
    return top, bottom, total / free if free else NAN, largest, rise


def gap(const double[:, ::1] state, double epsilon, double intercept):
    cdef double total = 0, b, e, high, low
    cdef Py_ssize_t k
    with nogil:
        for k in range(state.shape[1]):
            b, e = state[BETA, k], state[RESIDUAL, k] - intercept
            high = state[HIGH, k] * (e - epsilon) if e > epsilon else 0
            low = state[LOW, k] * (e + epsilon) if e < -epsilon else 0
            total += (high + low) - (e * b - epsilon * fabs(b))
    return total
