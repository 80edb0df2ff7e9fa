"""Products with sparse rows that are visited in a known random order."""

from libc.stdint cimport int64_t

from .simd cimport index, prefetch, real, target

cdef enum:
    LEAD = 256


cdef struct Scout:
    # It runs LEAD entries ahead of the sweep, across the ends of rows, and fetches what it passes.
    const int64_t* row
    const int64_t* last
    Py_ssize_t place, stop, behind


cdef inline void set_out(
    Scout* scout, const int64_t* rows, Py_ssize_t count, const index* indptr
) noexcept nogil:
    scout.row, scout.last, scout.behind = rows, rows + count - 1, LEAD
    scout.place, scout.stop = indptr[rows[0]], indptr[rows[0] + 1]


cdef inline void advance(
    Scout* scout, const real* values, const index* columns, const index* indptr
) noexcept nogil:
    prefetch(values + scout.place)
    prefetch(columns + scout.place)
    scout.place += 8
    scout.behind -= 8
    if scout.place >= scout.stop + 7:
        scout.behind += scout.place - scout.stop if scout.row < scout.last else 0
        scout.row += scout.row < scout.last
        scout.place, scout.stop = indptr[scout.row[0]], indptr[scout.row[0] + 1]
        prefetch(indptr + scout.row[min(4, scout.last - scout.row)])


cdef inline double sparse_dot(
    const real* values, const index* columns, const index* indptr, Py_ssize_t i, const target* w,
    Scout* scout,
) noexcept nogil:
    cdef target total[4]
    cdef Py_ssize_t p = indptr[i], stop = indptr[i + 1], k
    total[0] = total[1] = total[2] = total[3] = 0
    scout.behind += stop - p
    while p + 8 <= stop:
        advance(scout, values, columns, indptr)
        for k in range(8):
            total[k & 3] += values[p + k] * w[columns[p + k]]
        p += 8
    for p in range(p, stop):
        total[0] += values[p] * w[columns[p]]
    while scout.behind > 0:
        advance(scout, values, columns, indptr)
    return (total[0] + total[1]) + (total[2] + total[3])
