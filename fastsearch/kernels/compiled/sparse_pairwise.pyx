"""Kernel values f(<a_i, b_j> + s_i + t_j) for chosen rows of two CSR matrices.

A wide panel of B's rows is indexed by feature. A feature that many of them have gets a dense line,
which is added in vector registers; any other gets a list of its entries. Each row of A then costs
one look-up for each of its entries, however wide the panel is.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from .forms cimport *
from .simd cimport *

import numpy as np

cdef enum:
    STRIP = 8  # Vectors of a line that are summed at once, in registers.
    WIDEST = 512  # Rows of B in a panel.
    LINE_BYTES = 1 << 19  # The dense lines should stay in a core's own cache.
    CHUNK = 16  # Entries of a list that are copied at once. Most lists have no more.
    JOINED = 1024
    COMMON = 12  # A feature in one row of this many costs less as a line than as a list.

cdef struct Rows:
    const void* values
    const int64_t* columns
    const int64_t* starts
    const void* shifts

cdef struct Panel:
    Py_ssize_t count, strips, lines, features
    int32_t* slots  # For each feature: 0 if absent, its line plus 1, or minus 1 less its list.
    int32_t* seen  # the features that have a slot
    int32_t* ends  # List k runs from ends[k] to ends[k + 1].
    int32_t* places  # each listed entry's row in the panel
    void* listed
    void* dense  # by strip, then line
    void* shifts
    void* coef

cdef struct Matches:  # A row's entries whose feature the panel has.
    int32_t* lines
    int32_t* lists
    void* on_lines
    void* on_lists


cdef Py_ssize_t count_features(
    const Rows* B, const int64_t* cols, Py_ssize_t count, Panel* panel
) noexcept nogil:
    """Leave each feature's count in its slot, and return how many features are common."""
    cdef Py_ssize_t common = 0, found = 0, j, k
    cdef int32_t* slots = panel.slots
    for j in range(count):
        for k in range(B.starts[cols[j]], B.starts[cols[j] + 1]):
            panel.seen[found] = <int32_t>B.columns[k]
            found += slots[B.columns[k]] == 0
            slots[B.columns[k]] += 1
    for k in range(found):
        common += COMMON * slots[panel.seen[k]] > count
    panel.features = found
    return common


cdef void clear(Panel* panel) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(panel.features):
        panel.slots[panel.seen[k]] = 0


cdef void index_entries(
    const Rows* B, const int64_t* cols, Panel* panel, real* dense, real* listed
) noexcept nogil:
    cdef Py_ssize_t size = STRIP * VECTOR_BYTES // sizeof(real), lines = 0, lists = 0, j, k
    cdef int32_t total = 0, slot, at
    cdef real* strip
    panel.ends[0] = 0
    for k in range(panel.features):
        slot = panel.slots[panel.seen[k]]
        if COMMON * slot > panel.count:
            lines += 1
            panel.slots[panel.seen[k]] = lines
        else:
            lists += 1
            panel.ends[lists] = total  # Its start for now. Filling it moves that to its end.
            panel.slots[panel.seen[k]] = -lists
            total += slot
    memset(listed + total, 0, CHUNK * sizeof(real))  # A stray subnormal there would be slow.
    memset(dense, 0, panel.strips * lines * size * sizeof(real))
    for j in range(panel.count):
        strip = dense + j // size * lines * size + j % size
        for k in range(B.starts[cols[j]], B.starts[cols[j] + 1]):
            slot = panel.slots[B.columns[k]]
            if slot > 0:
                strip[(slot - 1) * size] = (<const real*>B.values)[k]
            else:
                at = panel.ends[-slot]
                panel.ends[-slot] = at + 1
                panel.places[at] = j
                listed[at] = (<const real*>B.values)[k]


cdef inline void add_lines(
    const Panel* panel, const Matches* found, Py_ssize_t count, vector shift, vector* out
) noexcept nogil:
    cdef vector sums[STRIP]
    cdef const vector* strip
    cdef const vector* line
    cdef vector x
    cdef Py_ssize_t s, k, v
    for s in range(panel.strips):
        strip = <const vector*>panel.dense + s * panel.lines * STRIP
        for v in range(STRIP):
            sums[v] = shift + (<const vector*>panel.shifts)[s * STRIP + v]
        for k in range(count):
            x = entry(out, found.on_lines, k)
            line = strip + <Py_ssize_t>found.lines[k] * STRIP
            for v in range(STRIP):
                sums[v] += x * line[v]
        for v in range(STRIP):
            out[s * STRIP + v] = sums[v]


cdef inline void add_lists(
    const Panel* panel, const Matches* found, Py_ssize_t count, real* out
) noexcept nogil:
    """The lists are first joined by copies of a fixed length, which spares a branch for each."""
    cdef int32_t places[JOINED + WIDEST + CHUNK]
    cdef real terms[JOINED + WIDEST + CHUNK]
    cdef const real* listed
    cdef Py_ssize_t joined = 0, first, length, done, k, p
    cdef real x
    for k in range(count):
        x = (<const real*>found.on_lists)[k]
        first = panel.ends[found.lists[k] - 1]
        length = panel.ends[found.lists[k]] - first
        listed = <const real*>panel.listed + first
        done = 0
        while True:
            memcpy(&places[joined + done], panel.places + first + done, CHUNK * sizeof(int32_t))
            if real is float:
                for p in range(CHUNK // F32_LANES):
                    (<f32v*>&terms[joined + done])[p] = splat32(x) * (<f32v*>&listed[done])[p]
            else:
                for p in range(CHUNK // F64_LANES):
                    (<f64v*>&terms[joined + done])[p] = splat64(x) * (<f64v*>&listed[done])[p]
            done += CHUNK
            if done >= length:
                break
        joined += length
        if joined >= JOINED or k == count - 1:
            for p in range(joined):
                out[scalar_index(places[p])] += terms[p]
            joined = 0


cdef void fill_row(
    const Rows* A, Py_ssize_t i, const Panel* panel, const Matches* found, Form f, real* out
) noexcept nogil:
    cdef real* on_lines = <real*>found.on_lines
    cdef real* on_lists = <real*>found.on_lists
    cdef Py_ssize_t lines = 0, lists = 0, k
    cdef int32_t slot
    cdef real x
    for k in range(A.starts[i], A.starts[i + 1]):  # Without a branch, which no CPU could predict.
        slot = panel.slots[A.columns[k]]
        x = (<const real*>A.values)[k]
        found.lines[lines] = slot - 1
        found.lists[lists] = -slot
        on_lines[lines] = x
        on_lists[lists] = x
        lines += slot > 0
        lists += slot < 0
    x = (<const real*>A.shifts)[i]
    if real is float:
        add_lines[f32v](panel, found, lines, splat32(x), <f32v*>out)
    else:
        add_lines[f64v](panel, found, lines, splat64(x), <f64v*>out)
    add_lists(panel, found, lists, out)
    for k in range(panel.strips * STRIP // TOGETHER):
        if real is float:
            apply_form[f32v](<f32v*>out + k * TOGETHER, f)
        else:
            apply_form[f64v](<f64v*>out + k * TOGETHER, f)


cdef Rows view(matrix, const real[::1] shifts):
    cdef const real[::1] values = matrix.data
    cdef const int64_t[::1] columns = matrix.indices, starts = matrix.indptr
    if values.shape[0] == 0:
        return Rows(NULL, NULL, &starts[0], &shifts[0])
    return Rows(&values[0], &columns[0], &starts[0], &shifts[0])


cdef Py_ssize_t most_entries(const Rows* M, const int64_t[::1] rows, Py_ssize_t run):
    """In any `run` of those rows in succession."""
    cdef Py_ssize_t most = 0, total = 0, i
    for i in range(rows.shape[0]):
        total += M.starts[rows[i] + 1] - M.starts[rows[i]]
        if i >= run:
            total -= M.starts[rows[i - run] + 1] - M.starts[rows[i - run]]
        most = max(most, total)
    return most


cdef evaluate(
    left, const real[::1] s, const int64_t[::1] rows,
    right, const real[::1] t, const int64_t[::1] cols,
    form, real* out, Py_ssize_t stride, const double* coef, double* sums,
):
    cdef Rows A = view[real](left, s), B = view[real](right, t)
    cdef Form f = read_form(form)
    cdef Py_ssize_t size = STRIP * VECTOR_BYTES // sizeof(real), first = 0, i, j
    cdef Py_ssize_t entries = most_entries(&B, cols, WIDEST) + CHUNK
    cdef Py_ssize_t longest = most_entries(&A, rows, 1) + 1
    # A panel narrows until its lines fit. The narrowest may still have one for each feature.
    cdef Py_ssize_t room = min(right.shape[1], most_entries(&B, cols, size)) * size
    room = max(room, LINE_BYTES // <Py_ssize_t>sizeof(real))
    cdef int32_t[::1] slots = np.zeros(right.shape[1], np.int32)
    cdef int32_t[::1] indices = np.empty(3 * entries + 2 * longest, np.int32)
    cdef real[::1] space = np.empty(3 * WIDEST + room + entries + 2 * longest + size, left.dtype)
    cdef real* row = <real*>((<size_t>&space[0] + VECTOR_BYTES - 1) & -<size_t>VECTOR_BYTES)
    cdef real* shifts = row + WIDEST
    cdef real* weights = shifts + WIDEST
    cdef real* dense = weights + WIDEST
    cdef real* listed = dense + room
    cdef int32_t* seen = &indices[0]
    cdef Panel panel = Panel(
        WIDEST, 0, 0, 0, &slots[0], seen, seen + entries, seen + 2 * entries,
        listed, dense, shifts, weights,
    )
    cdef Matches found = Matches(
        seen + 3 * entries, seen + 3 * entries + longest,
        listed + entries, listed + entries + longest,
    )
    cdef Py_ssize_t width = WIDEST
    with nogil:
        while first < cols.shape[0]:
            panel.count = min(width, cols.shape[0] - first)
            panel.strips = (panel.count + size - 1) // size
            panel.lines = count_features(&B, &cols[first], panel.count, &panel)
            if panel.strips * panel.lines * size > room:
                width = min(max(room // (panel.lines * size), 1), panel.strips - 1) * size
                clear(&panel)
                continue
            index_entries(&B, &cols[first], &panel, dense, listed)
            for j in range(panel.strips * size):
                shifts[j] = t[cols[first + j]] if j < panel.count else 0
                weights[j] = <real>coef[first + j] if coef != NULL and j < panel.count else 0
            for i in range(rows.shape[0]):
                fill_row(&A, rows[i], &panel, &found, f, row)
                if out != NULL:
                    memcpy(out + i * stride + first, row, panel.count * sizeof(real))
                else:
                    sums[i] += dot(row, weights, panel.count)
            clear(&panel)
            first += panel.count


def block(A, const real[::1] s, rows, B, const real[::1] t, cols, form, real[:, :] out):
    cdef Py_ssize_t stride = out.strides[0] // <Py_ssize_t>sizeof(real)
    evaluate[real](A, s, rows, B, t, cols, form, &out[0, 0], stride, NULL, NULL)


def product(
    A, const real[::1] s, rows, B, const real[::1] t, cols, form,
    const double[::1] coef, double[::1] out,
):
    evaluate[real](A, s, rows, B, t, cols, form, <real*>NULL, 0, &coef[0], &out[0])
