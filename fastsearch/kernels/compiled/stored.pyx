"""Kernel values that are kept in memory, a line for each column of K."""

from libc.stdint cimport int64_t, uint16_t

from .simd cimport *

import numpy as np


cdef extern from *:
    """
    typedef uint32_t pairs __attribute__((vector_size(VECTOR_BYTES), aligned(2), may_alias));
    /* Of a vector of 16-bit numbers, those at even places and those at odd ones. */
    #define evens(p) __builtin_convertvector((i32v)(*(const pairs *)(p) & 0xffff), f32v)
    #define odds(p) __builtin_convertvector((i32v)(*(const pairs *)(p) >> 16), f32v)

    #define transpose_4x4(from, step, to, pitch)                                              \\
        do {                                                                                  \\
            typedef __typeof__(*(to)) four VECTOR(4 * sizeof(*(to)));                         \\
            four a[4];                                                                        \\
            EACH(4) a[k] = *(const four *)((from) + k * (step));                              \\
            EACH(4) *(four *)((to) + k * (pitch)) = (four){a[0][k], a[1][k], a[2][k], a[3][k]}; \\
        } while (0)
    """
    void transpose_4x4(const void* values, Py_ssize_t step, void* out, Py_ssize_t pitch) nogil
    f32v evens(const uint16_t* p) nogil
    f32v odds(const uint16_t* p) nogil

ctypedef fused entry:
    uint16_t
    float
    double

cdef enum:
    LEVELS = 65535  # A 16-bit entry counts these parts of 1.
    BAND = 32  # Rows that are transposed together, into whole cache lines.
    STREAMS = 8  # Lines that are read side by side, to keep the memory busy.


def block(const real[:, ::1] M, const int64_t[::1] rows, const int64_t[::1] cols, real[:, :] out):
    cdef Py_ssize_t i, j
    cdef const real* line
    cdef real* target
    with nogil:
        for i in range(rows.shape[0] if cols.shape[0] else 0):
            line = &M[rows[i], 0]
            target = &out[i, 0]
            for j in range(cols.shape[0]):
                target[j] = line[scalar_index(cols[j])]


def transpose(const real[:, :] values, real[:, :] out):
    cdef Py_ssize_t m = values.shape[0], n = values.shape[1], top, i, j, k
    cdef Py_ssize_t step = values.strides[0] // <Py_ssize_t>sizeof(real)
    cdef Py_ssize_t pitch = out.strides[0] // <Py_ssize_t>sizeof(real), whole = n // 4 * 4
    with nogil:
        for top from 0 <= top < m by BAND:
            for j from 0 <= j < whole by 4:
                i = top
                while i + 4 <= min(top + BAND, m):
                    transpose_4x4(&values[i, j], step, &out[j, i], pitch)
                    i += 4
        for i in range(m):
            for k in range(whole if i < m // 4 * 4 else 0, n):
                out[k, i] = values[i, k]


def swap(entry[:, ::1] M, const int64_t[::1] first, const int64_t[::1] second):
    cdef Py_ssize_t i, k
    cdef entry* line
    with nogil:
        for i in range(M.shape[0]):
            line = &M[i, 0]
            for k in range(first.shape[0]):
                line[first[k]], line[second[k]] = line[second[k]], line[first[k]]


def weighted_sum(
    const real[:, ::1] M, const int64_t[::1] rows, const double[::1] coef,
    Py_ssize_t first, double[::1] out,
):
    cdef const real* lines[STREAMS]
    cdef real weights[STREAMS]
    cdef Py_ssize_t m = rows.shape[0], top = 0, i
    with nogil:
        while top < m:
            for i in range(STREAMS):
                lines[i] = &M[rows[min(top + i, m - 1)], first]
                weights[i] = <real>coef[top + i] if top + i < m else 0
            add_lines(<const real**>lines, <real*>weights, out.shape[0], &out[0])
            top += STREAMS


cdef inline void add_lines(
    const real** lines, const real* weights, Py_ssize_t count, double* sums
) noexcept nogil:
    """The few terms are summed in their own precision, and only then widened."""
    cdef Py_ssize_t whole = count // F32_LANES * F32_LANES, i, j, half
    cdef f32v part
    cdef f64v total
    for j from 0 <= j < whole by F32_LANES:
        if real is float:
            part = splat32(0)
            for i in range(STREAMS):
                part += splat32(weights[i]) * (<const f32v*>(lines[i] + j))[0]
            for half in range(2):
                (<f64v*>(sums + j))[half] += widen(<float*>&part + half * F64_LANES)
        else:
            for half in range(2):
                total = (<f64v*>(sums + j))[half]
                for i in range(STREAMS):
                    total += splat64(weights[i]) * (<const f64v*>(lines[i] + j))[half]
                (<f64v*>(sums + j))[half] = total
    for j in range(whole, count):
        for i in range(STREAMS):
            sums[j] += weights[i] * lines[i][j]


def quantise(const float[:, ::1] values, uint16_t[:, :] out):
    cdef Py_ssize_t i, j
    cdef const float* source
    cdef uint16_t* target
    with nogil:
        for i in range(values.shape[0]):
            source = &values[i, 0]
            target = &out[i, 0]
            for j in range(values.shape[1]):
                target[j] = <uint16_t>min(<int>(source[j] * <float>LEVELS + <float>0.5), LEVELS)


def quantised_sum(
    const uint16_t[:, ::1] M, const int64_t[::1] rows, const double[::1] coef,
    Py_ssize_t first, double[::1] out,
):
    cdef Py_ssize_t m = rows.shape[0], groups = out.shape[0] // (2 * F32_LANES), top = 0, i, j, g
    cdef float[::1] space = np.zeros(out.shape[0] + 1, np.float32)
    cdef f32v* sums = <f32v*>&space[0]  # For each group, its even places and then its odd ones.
    cdef const uint16_t* lines[STREAMS]
    cdef float weights[STREAMS]
    cdef f32v even, odd
    with nogil:
        while top < m:
            for i in range(STREAMS):
                lines[i] = &M[rows[min(top + i, m - 1)], first]
                weights[i] = <float>(coef[top + i] / LEVELS) if top + i < m else 0
            for g in range(groups):
                even = splat32(0)
                odd = splat32(0)
                for i in range(STREAMS):
                    even += splat32(weights[i]) * evens(lines[i] + 2 * g * F32_LANES)
                    odd += splat32(weights[i]) * odds(lines[i] + 2 * g * F32_LANES)
                sums[2 * g] += even
                sums[2 * g + 1] += odd
            for j in range(2 * groups * F32_LANES, out.shape[0]):
                for i in range(STREAMS):
                    out[j] += weights[i] * lines[i][j]
            top += STREAMS
        for g in range(groups):
            for j in range(F32_LANES):
                out[2 * (g * F32_LANES + j)] += space[2 * g * F32_LANES + j]
                out[2 * (g * F32_LANES + j) + 1] += space[(2 * g + 1) * F32_LANES + j]
