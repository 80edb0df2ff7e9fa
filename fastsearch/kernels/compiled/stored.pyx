"""Kernel values that are kept in memory, a line for each column of K."""

from libc.stdint cimport int64_t

from .simd cimport *

cdef enum:
    STREAMS = 8  # Lines that are read side by side, to keep the memory busy.


def block(const real[:, ::1] M, const int64_t[::1] rows, const int64_t[::1] cols, real[:, :] out):
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(rows.shape[0]):
            for j in range(cols.shape[0]):
                out[i, j] = M[rows[i], cols[j]]


def swap(real[:, ::1] M, const int64_t[::1] first, const int64_t[::1] second):
    cdef Py_ssize_t i, k
    cdef real* line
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
