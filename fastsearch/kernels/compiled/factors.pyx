"""Passes over factors' codes, a tile of rows at a time, and up to four factors in one loop."""

from libc.stdint cimport int32_t, uint16_t
from libc.stdlib cimport free, malloc

from .simd cimport index, prefetch, real

ctypedef fused code:
    uint16_t
    int32_t

cdef enum:
    TILE = 512  # Rows, whose scores stay in the first cache while each factor visits them.
    AHEAD = 8  # Rows, by which a random row's codes are asked for before they are needed.


cdef inline void gather(
    const code* c, Py_ssize_t m, Py_ssize_t F, const Py_ssize_t* starts, const double* table,
    Py_ssize_t count, double* out,
) noexcept nogil:
    """`c` points at the tile's first code of the first factor, and lines are m apart."""
    cdef Py_ssize_t f = 0, i
    cdef const double *s
    cdef const double *t
    cdef const double *u
    cdef const double *v
    while f + 4 <= F:
        s, t = table + starts[f], table + starts[f + 1]
        u, v = table + starts[f + 2], table + starts[f + 3]
        for i in range(count):
            out[i] += (s[c[i]] + t[c[m + i]]) + (u[c[2 * m + i]] + v[c[3 * m + i]])
        f += 4
        c += 4 * m
    if f + 2 <= F:
        s, t = table + starts[f], table + starts[f + 1]
        for i in range(count):
            out[i] += s[c[i]] + t[c[m + i]]
        f += 2
        c += 2 * m
    if f < F:
        s = table + starts[f]
        for i in range(count):
            out[i] += s[c[i]]


cdef inline void scatter(
    const code* c, Py_ssize_t m, Py_ssize_t F, const Py_ssize_t* starts, const double* values,
    Py_ssize_t count, double* sums,
) noexcept nogil:
    """Equal codes in a run make each sum wait for the last, so several factors go side by side."""
    cdef Py_ssize_t f = 0, i, width
    cdef double *s
    cdef double *t
    cdef double *u
    cdef double *v
    cdef double x
    while f < F:
        width = 3 if F - f == 5 or F - f == 6 else min(F - f, 4)
        s = sums + starts[f]
        t = sums + starts[f + min(1, width - 1)]
        u = sums + starts[f + min(2, width - 1)]
        v = sums + starts[f + width - 1]
        for i in range(count):
            x = values[i]
            s[c[i]] += x
            if width > 1:
                t[c[m + i]] += x
            if width > 2:
                u[c[2 * m + i]] += x
            if width > 3:
                v[c[3 * m + i]] += x
        f += width
        c += width * m


def add_effects(
    const code[:, ::1] codes, const Py_ssize_t[::1] starts, Py_ssize_t first, Py_ssize_t last,
    const double[:, ::1] table, double[:, ::1] out,
):
    cdef Py_ssize_t F = codes.shape[0], m = codes.shape[1], width = table.shape[1], i, f, k
    cdef const double* effects
    cdef double* row
    with nogil:
        while width == 1 and first < last:
            i = min(last - first, TILE)
            gather(&codes[0, first], m, F, &starts[0], &table[0, 0], i, &out[first, 0])
            first += i
        for i in range(first, last):
            row = &out[i, 0]
            for f in range(F):
                effects = &table[starts[f] + codes[f, i], 0]
                for k in range(width):
                    row[k] += effects[k]


def add_totals(
    const code[:, ::1] codes, const Py_ssize_t[::1] starts, Py_ssize_t first, Py_ssize_t last,
    const double[:, ::1] u, double[:, ::1] sums,
):
    cdef Py_ssize_t F = codes.shape[0], m = codes.shape[1], width = u.shape[1], i, f, k
    cdef const double* row
    cdef double* totals
    with nogil:
        while width == 1 and first < last:
            i = min(last - first, TILE)
            scatter(&codes[0, first], m, F, &starts[0], &u[first, 0], i, &sums[0, 0])
            first += i
        for i in range(first, last):
            row = &u[i, 0]
            for f in range(F):
                totals = &sums[starts[f] + codes[f, i], 0]
                for k in range(width):
                    totals[k] += row[k]


cdef inline double centred_dot(
    const double* x, double center, const double* u, Py_ssize_t count
) noexcept nogil:
    cdef double totals[8]
    cdef Py_ssize_t i, k, whole = count - count % 8
    for k in range(8):
        totals[k] = 0
    for i in range(0, whole, 8):
        for k in range(8):
            totals[k] += (x[i + k] - center) * u[i + k]
    for i in range(whole, count):
        totals[0] += (x[i] - center) * u[i]
    for k in range(1, 8):
        totals[0] += totals[k]
    return totals[0]


cdef inline void combine(
    const double[:, ::1] lines, const double[::1] center, const double[::1] w,
    Py_ssize_t first, Py_ssize_t count, double* out,
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef const double* x
    cdef double slope, origin
    for i in range(count):
        out[i] = 0
    for j in range(lines.shape[0]):
        x, slope, origin = &lines[j, first], w[j], center[j]
        for i in range(count):
            out[i] += (x[i] - origin) * slope


def scores(
    const code[:, ::1] codes, const Py_ssize_t[::1] starts, Py_ssize_t first, Py_ssize_t last,
    const double[::1] table, const double[:, ::1] lines, const double[::1] center,
    const double[::1] w, double[::1] out,
):
    cdef Py_ssize_t F = codes.shape[0], m = codes.shape[1], count
    with nogil:
        while first < last:
            count = min(last - first, TILE)
            combine(lines, center, w, first, count, &out[first])
            gather(&codes[0, first], m, F, &starts[0], &table[0], count, &out[first])
            first += count


def correlate(
    const code[:, ::1] codes, const Py_ssize_t[::1] starts, Py_ssize_t first, Py_ssize_t last,
    const double[:, ::1] lines, const double[::1] center, const double[::1] u,
    double[::1] sums, double[::1] line_sums,
):
    cdef Py_ssize_t F = codes.shape[0], m = codes.shape[1], count, j
    with nogil:
        while first < last:
            count = min(last - first, TILE)
            scatter(&codes[0, first], m, F, &starts[0], &u[first], count, &sums[0])
            for j in range(lines.shape[0]):
                line_sums[j] += centred_dot(&lines[j, first], center[j], &u[first], count)
            first += count


def residual(
    const code[:, ::1] codes, const Py_ssize_t[::1] starts, Py_ssize_t first, Py_ssize_t last,
    const double[:, ::1] lines, const double[::1] center, const double[::1] table,
    const double[::1] w, const double[::1] y, const double[::1] weights,
    double[::1] r, double[::1] sums, double[::1] line_sums,
):
    cdef Py_ssize_t F = codes.shape[0], m = codes.shape[1], count, i, j
    cdef double tile[TILE]
    cdef const double* target
    cdef const double* s
    cdef double* out
    with nogil:
        while first < last:
            count = min(last - first, TILE)
            combine(lines, center, w, first, count, tile)
            gather(&codes[0, first], m, F, &starts[0], &table[0], count, tile)
            target, s, out = &y[first], &weights[first], &r[first]
            for i in range(count):
                out[i] = target[i] - tile[i]
                tile[i] = s[i] * out[i]
            scatter(&codes[0, first], m, F, &starts[0], tile, count, &sums[0])
            for j in range(lines.shape[0]):
                line_sums[j] += centred_dot(&lines[j, first], center[j], tile, count)
            first += count


cdef inline void add_to_cells(
    double* H, const Py_ssize_t* offsets, const int32_t* kept, const double* weights,
    Py_ssize_t count, const int32_t* columns, Py_ssize_t width,
) noexcept nogil:
    """For `width` partners, whose lines of `columns` are TILE apart."""
    cdef Py_ssize_t p, i
    cdef double* row
    cdef double x
    for p in range(count):
        i = kept[p]
        row, x = H + offsets[p], weights[i]
        row[columns[i]] += x
        if width > 1:
            row[columns[TILE + i]] += x
        if width > 2:
            row[columns[2 * TILE + i]] += x
        if width > 3:
            row[columns[3 * TILE + i]] += x


def add_pairs(
    const code[:, ::1] codes, const Py_ssize_t[::1] starts, Py_ssize_t first, Py_ssize_t last,
    const double[::1] weights, const Py_ssize_t[::1] factors, const Py_ssize_t[::1] depths,
    const Py_ssize_t[::1] partners, const int32_t[::1] row_of, const int32_t[::1] column_of,
    double[:, ::1] H,
):
    cdef Py_ssize_t deepest = 0, stride = H.shape[1], count, found, i, k, g, p, row, width
    cdef Py_ssize_t offsets[TILE]
    cdef int32_t rows[TILE]
    cdef int32_t kept[TILE]
    cdef double own[TILE]
    cdef const code* c
    cdef const int32_t* places
    for k in range(depths.shape[0]):
        deepest = max(deepest, depths[k])
    cdef int32_t* columns = <int32_t*> malloc((deepest + 1) * TILE * sizeof(int32_t))
    if columns == NULL:
        raise MemoryError()
    with nogil:
        while first < last:
            count = 0  # The tile holds the next rows that have weight.
            p = first
            while first < last and count < TILE:
                rows[count], own[count] = first - p, weights[first]
                count += weights[first] != 0
                first += 1
            for g in range(deepest):
                c, places = &codes[partners[g], p], &column_of[starts[partners[g]]]
                for i in range(count):
                    columns[g * TILE + i] = places[c[rows[i]]]
            for k in range(factors.shape[0]):
                c, places = &codes[factors[k], p], &row_of[starts[factors[k]]]
                found = 0
                for i in range(count):
                    row = places[c[rows[i]]]
                    kept[found], offsets[found] = i, row * stride
                    found += row >= 0
                g = 0
                while g < depths[k]:
                    width = min(depths[k] - g, 4)
                    add_to_cells(&H[0, 0], offsets, kept, own, found, columns + g * TILE, width)
                    g += width
    free(columns)


def finish_gram(
    const double[:, ::1] H, const double[::1] center, const double[::1] sums,
    const double[::1] scale, real[:, ::1] out,
):
    cdef Py_ssize_t k = H.shape[0], a, b, i, j
    cdef double x
    with nogil:
        for a in range(0, k, 32):  # A square at a time, whose transpose stays in cache.
            for b in range(0, a + 1, 32):
                for i in range(a, min(a + 32, k)):
                    for j in range(b, min(b + 32, i)):
                        x = H[i, j] + H[j, i] - (center[i] * sums[j] + sums[i] * center[j])
                        out[i, j] = out[j, i] = <real> (x * (scale[i] * scale[j]))
        for i in range(k):
            out[i, i] = <real> ((H[i, i] - 2 * center[i] * sums[i]) * (scale[i] * scale[i]))


def list_rows(
    const code[:, ::1] codes, const Py_ssize_t[::1] starts, Py_ssize_t[::1] ends, index[::1] rows
):
    cdef Py_ssize_t f, i
    cdef Py_ssize_t* end
    with nogil:
        for f in range(codes.shape[0]):
            for i in range(codes.shape[1]):
                end = &ends[starts[f] + codes[f, i]]
                if end[0] >= 0:
                    rows[end[0]] = <index> i
                    end[0] += 1


def write_rows(
    const code[:, ::1] codes, const Py_ssize_t[::1] starts, const Py_ssize_t[::1] slot_columns,
    const double[:, :] numbers, const Py_ssize_t[::1] number_columns, const Py_ssize_t[::1] rows,
    double[::1] data, index[::1] indices, index[::1] indptr,
):
    cdef Py_ssize_t i, j, f, column, p = 0, count = rows.shape[0]
    with nogil:
        indptr[0] = 0
        for i in range(count):
            for j in range(numbers.shape[1]):
                data[p], indices[p] = numbers[i, j], <index> number_columns[j]
                p += numbers[i, j] != 0
            for f in range(codes.shape[0]):
                prefetch(&codes[f, rows[min(i + AHEAD, count - 1)]])
                column = slot_columns[starts[f] + codes[f, rows[i]]]
                data[p], indices[p] = 1, <index> column
                p += column >= 0
            indptr[i + 1] = <index> p


def survey(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    Py_ssize_t[::1] previous, Py_ssize_t[::1] others,
):
    cdef Py_ssize_t i, p, j, before
    with nogil:
        for i in range(indptr.shape[0] - 1):
            before = -1
            for p in range(indptr[i], indptr[i + 1]):
                j = indices[p]
                if data[p] == 1:
                    if before > previous[j]:
                        previous[j] = before
                    before = j
                else:
                    others[j] += data[p] != 0


def split_rows(
    const real[::1] data, const index[::1] indices, const index[::1] indptr, Py_ssize_t first,
    const int32_t[::1] line_of, const int32_t[::1] code_of, code[:, ::1] codes,
    double[:, ::1] lines,
):
    cdef Py_ssize_t i, p, j
    with nogil:
        for i in range(indptr.shape[0] - 1):
            for p in range(indptr[i], indptr[i + 1]):
                j = indices[p]
                if code_of[j] < 0:
                    lines[line_of[j], first + i] = data[p]
                elif data[p] != 0:
                    codes[line_of[j], first + i] = <code> code_of[j]
