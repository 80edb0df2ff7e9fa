"""Kernel values f(<a_i, b_j> + s_i + t_j) for chosen rows of two CSR matrices.

A wide panel of B's rows is indexed by feature. A feature that many of them have gets a dense line,
which is added in vector registers; any other gets a list of its entries. Each row of A then costs
one look-up for each of its entries, however wide the panel is. A batch of A's rows takes the lines
a few at a time, so that it finds them in the first cache.
"""

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from .forms cimport *
from .simd cimport *

import numpy as np

cdef enum:
    STRIP = 8  # Vectors of a line that are summed at once, in registers.
    WIDEST = 512  # Rows of B in a panel.
    PITCH = WIDEST + 16  # Of a batch's values. A power of two would crowd them into few cache sets.
    BATCH = 64
    LINE_BYTES = 1 << 21
    NEAR_LINES = 26_000 // (STRIP * VECTOR_BYTES)  # Their strips fit in the first cache,
    LEAST_RUN = 16  # which pays if a row has this many entries on them.
    CHUNK = 16  # Entries of a list that are copied at once. Most lists have no more.
    JOINED = 1024
    COMMON = 24  # A feature in one row of this many costs less as a line than as a list.
    FEW_FEATURES = 300  # These need no index: a strip has a line for each, in the first cache.
    TERMS = 64  # Of a product, that are summed before they are widened.

cdef struct Rows:
    const void* values
    const int64_t* columns
    const int64_t* starts
    const void* shifts
    Py_ssize_t n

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

cdef struct Matches:  # A batch's entries whose feature the panel has.
    Py_ssize_t count
    Py_ssize_t line_ends[BATCH + 1]
    Py_ssize_t list_ends[BATCH + 1]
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


cdef int compare(const void* a, const void* b) noexcept nogil:
    return (<const int32_t*>a)[0] - (<const int32_t*>b)[0]


cdef void index_entries(
    const Rows* B, const int64_t* cols, Panel* panel, real* dense, real* listed
) noexcept nogil:
    cdef Py_ssize_t size = STRIP * VECTOR_BYTES // sizeof(real), lines = 0, lists = 0, j, k
    cdef int32_t total = 0, slot, at
    cdef real* strip
    if panel.lines > NEAR_LINES:  # Then lines go in the order of a row's entries.
        j = 0
        for k in range(panel.features):
            if COMMON * panel.slots[panel.seen[k]] > panel.count:
                panel.seen[j], panel.seen[k] = panel.seen[k], panel.seen[j]
                j += 1
        qsort(panel.seen, j, sizeof(int32_t), compare)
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


cdef void add_lines(
    const Panel* panel, const Matches* found, const void* shifts, vector* out
) noexcept nogil:
    """Start each row of `out` from the shifts, and add its entries on lines."""
    cdef Py_ssize_t pitch = PITCH // (F32_LANES if vector is f32v else F64_LANES)
    cdef Py_ssize_t runs = found.line_ends[found.count] // (found.count * LEAST_RUN)
    cdef Py_ssize_t s, run, i, k, v
    cdef int32_t cuts[BATCH][65]
    cdef const int32_t* lines = found.lines
    cdef const void* values = found.on_lines
    cdef vector sums[STRIP]
    cdef const vector* strip
    cdef const vector* line
    cdef vector* row
    cdef vector x
    runs = max(min(runs, (panel.lines + NEAR_LINES - 1) // NEAR_LINES, 64), 1)
    for i in range(found.count):
        k = found.line_ends[i]
        for run in range(runs):
            v = run * panel.lines // runs
            while k < found.line_ends[i + 1] and lines[k] < v:
                k += 1
            cuts[i][run] = k
        cuts[i][runs] = found.line_ends[i + 1]
    for s in range(panel.strips):
        strip = <const vector*>panel.dense + s * panel.lines * STRIP
        for run in range(runs):
            for i in range(found.count):
                row = out + i * pitch + s * STRIP
                if run == 0:
                    x = entry(out, shifts, i)
                    for v in range(STRIP):
                        sums[v] = x + (<const vector*>panel.shifts)[s * STRIP + v]
                else:
                    for v in range(STRIP):
                        sums[v] = row[v]
                for k in range(cuts[i][run], cuts[i][run + 1]):
                    x = entry(out, values, k)
                    line = strip + <Py_ssize_t>lines[k] * STRIP
                    for v in range(STRIP):
                        sums[v] += x * line[v]
                for v in range(STRIP):
                    row[v] = sums[v]


cdef inline void add_lists(
    const Panel* panel, const Matches* found, Py_ssize_t i, real* out
) noexcept nogil:
    """The lists are first joined by copies of a fixed length, which spares a branch for each."""
    cdef int32_t places[JOINED + WIDEST + CHUNK]
    cdef real terms[JOINED + WIDEST + CHUNK]
    cdef const real* listed
    cdef Py_ssize_t joined = 0, count = found.list_ends[i + 1], first, length, done, k, p
    cdef real x
    for k in range(found.list_ends[i], count):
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


cdef void start_batch(
    const Rows* A, const int64_t* rows, const Panel* panel, Matches* found, real* out
) noexcept nogil:
    """Match those rows' entries, and give `out` all of their inner products but the lists'."""
    cdef real* on_lines = <real*>found.on_lines
    cdef real* on_lists = <real*>found.on_lists
    cdef int32_t* to_lines = found.lines
    cdef int32_t* to_lists = found.lists
    cdef const int32_t* slots = panel.slots
    cdef const int64_t* columns = A.columns
    cdef const real* values = <const real*>A.values
    cdef real shifts[BATCH]
    cdef Py_ssize_t lines = 0, lists = 0, i, k
    cdef int32_t slot
    cdef real x
    found.line_ends[0] = found.list_ends[0] = 0
    for i in range(found.count):
        # Without a branch, which no CPU could predict.
        for k in range(A.starts[rows[i]], A.starts[rows[i] + 1]):
            slot = slots[columns[k]]
            x = values[k]
            to_lines[lines] = slot - 1
            to_lists[lists] = -slot
            on_lines[lines] = x
            on_lists[lists] = x
            lines += slot > 0
            lists += slot < 0
        found.line_ends[i + 1] = lines
        found.list_ends[i + 1] = lists
        shifts[i] = (<const real*>A.shifts)[rows[i]]
    if real is float:
        add_lines[f32v](panel, found, shifts, <f32v*>out)
    else:
        add_lines[f64v](panel, found, shifts, <f64v*>out)


cdef void finish_row(
    const Panel* panel, const Matches* found, Py_ssize_t i, Form f, real* out
) noexcept nogil:
    cdef Py_ssize_t k
    if found.list_ends[i + 1] > found.list_ends[i]:
        add_lists(panel, found, i, out)
    for k in range((panel.count * sizeof(real) - 1) // (TOGETHER * VECTOR_BYTES) + 1):
        if real is float:
            apply_form[f32v](<f32v*>out + k * TOGETHER, f)
        else:
            apply_form[f64v](<f64v*>out + k * TOGETHER, f)


cdef void by_strips(
    const Rows* A, const int64_t* rows, Py_ssize_t m, const Rows* B, const int64_t* cols,
    Py_ssize_t count, Form f, vector* lines, real* out, Py_ssize_t stride, const double* coef,
    double* totals,
) noexcept nogil:
    """Store K[rows, cols], or add coef @ K[rows, cols] to the totals. `lines` has room for a
    strip of each feature."""
    cdef Py_ssize_t size = STRIP * VECTOR_BYTES // sizeof(real), first, width, i, j, k, v
    cdef const int64_t* columns = A.columns
    cdef const void* values = A.values
    cdef const vector* line
    cdef vector shifts[STRIP]
    cdef vector sums[STRIP]
    cdef vector found[STRIP]
    cdef vector weighed[STRIP]
    cdef vector x
    if (real is float and vector is f32v) or (real is double and vector is f64v):
        for first from 0 <= first < count by size:
            width = min(size, count - first)
            memset(lines, 0, A.n * STRIP * VECTOR_BYTES)
            for v in range(STRIP):
                shifts[v] = weighed[v] = splat(lines, 0)
            for j in range(width):
                (<real*>shifts)[j] = (<const real*>B.shifts)[cols[first + j]]
                for k in range(B.starts[cols[first + j]], B.starts[cols[first + j] + 1]):
                    (<real*>lines)[B.columns[k] * size + j] = (<const real*>B.values)[k]
            for i in range(m):
                x = entry(lines, A.shifts, rows[i])
                for v in range(STRIP):
                    sums[v] = x + shifts[v]
                for k in range(A.starts[rows[i]], A.starts[rows[i] + 1]):
                    x = entry(lines, values, k)
                    line = lines + columns[k] * STRIP
                    for v in range(STRIP):
                        sums[v] += x * line[v]
                for v in range(STRIP):
                    found[v] = sums[v]
                for v in range(STRIP // TOGETHER):
                    apply_form(<vector*>found + v * TOGETHER, f)
                if out == NULL:
                    x = splat(lines, coef[i])
                    for v in range(STRIP):
                        weighed[v] += x * found[v]
                    if i % TERMS == TERMS - 1 or i == m - 1:
                        for j in range(width):
                            totals[first + j] += (<real*>weighed)[j]
                        for v in range(STRIP):
                            weighed[v] = splat(lines, 0)
                elif width == size:
                    for v in range(STRIP):
                        (<vector*>(out + i * stride + first))[v] = found[v]
                else:
                    memcpy(out + i * stride + first, found, width * sizeof(real))


cdef Rows view(matrix, const real[::1] shifts):
    cdef const real[::1] values = matrix.data
    cdef const int64_t[::1] columns = matrix.indices, starts = matrix.indptr
    if values.shape[0] == 0:
        return Rows(NULL, NULL, &starts[0], &shifts[0], matrix.shape[1])
    return Rows(&values[0], &columns[0], &starts[0], &shifts[0], matrix.shape[1])


cdef Py_ssize_t most_entries(const Rows* M, const int64_t[::1] rows, Py_ssize_t run):
    """In any `run` of those rows in succession."""
    cdef Py_ssize_t most = 0, total = 0, i
    for i in range(rows.shape[0]):
        total += M.starts[rows[i] + 1] - M.starts[rows[i]]
        if i >= run:
            total -= M.starts[rows[i - run] + 1] - M.starts[rows[i - run]]
        most = max(most, total)
    return most


cdef of_few_features(
    left, const real[::1] s, const int64_t[::1] rows,
    right, const real[::1] t, const int64_t[::1] cols,
    form, real* out, Py_ssize_t stride, const double* coef, double* sums,
):
    cdef Rows A = view[real](left, s), B = view[real](right, t)
    cdef Form f = read_form(form)
    cdef Py_ssize_t m = rows.shape[0], count = cols.shape[0]
    cdef char[::1] space = np.empty(A.n * STRIP * VECTOR_BYTES + 64, np.int8)
    cdef size_t lines = (<size_t>&space[0] + 63) & -<size_t>64
    with nogil:
        if real is float:
            by_strips(&A, &rows[0], m, &B, &cols[0], count, f, <f32v*>lines, out, stride, coef, sums)
        else:
            by_strips(&A, &rows[0], m, &B, &cols[0], count, f, <f64v*>lines, out, stride, coef, sums)


cdef evaluate(
    left, const real[::1] s, const int64_t[::1] rows,
    right, const real[::1] t, const int64_t[::1] cols,
    form, real* out, Py_ssize_t stride, const double* coef, double* sums,
):
    cdef Rows A = view[real](left, s), B = view[real](right, t)
    cdef Form f = read_form(form)
    cdef Py_ssize_t size = STRIP * VECTOR_BYTES // sizeof(real), first = 0, top, i, j
    cdef Py_ssize_t entries = most_entries(&B, cols, WIDEST) + CHUNK
    cdef Py_ssize_t longest = most_entries(&A, rows, BATCH) + 1
    # A panel narrows until its lines fit. The narrowest may still have one for each feature.
    cdef Py_ssize_t room = min(right.shape[1], most_entries(&B, cols, size)) * size
    room = max(room, LINE_BYTES // <Py_ssize_t>sizeof(real))
    room = min(room, min(right.shape[1], entries) * WIDEST)
    cdef int32_t[::1] slots = np.zeros(right.shape[1], np.int32)
    cdef int32_t[::1] indices = np.empty(3 * entries + 2 * longest, np.int32)
    cdef Py_ssize_t length = BATCH * PITCH + 2 * WIDEST + room + entries + 2 * longest + size
    cdef real[::1] space = np.empty(length, left.dtype)
    cdef real* batch = <real*>((<size_t>&space[0] + 63) & -<size_t>64)
    cdef real* row
    cdef real* shifts = batch + BATCH * PITCH
    cdef real* weights = shifts + WIDEST
    cdef real* dense = weights + WIDEST
    cdef real* listed = dense + room
    cdef int32_t* seen = &indices[0]
    cdef Panel panel = Panel(
        WIDEST, 0, 0, 0, &slots[0], seen, seen + entries, seen + 2 * entries,
        listed, dense, shifts, weights,
    )
    cdef Matches found
    found.lines = seen + 3 * entries
    found.lists = found.lines + longest
    found.on_lines = listed + entries
    found.on_lists = listed + entries + longest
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
            for top from 0 <= top < rows.shape[0] by BATCH:
                found.count = min(<Py_ssize_t>BATCH, rows.shape[0] - top)
                start_batch(&A, &rows[top], &panel, &found, batch)
                for i in range(found.count):
                    row = batch + i * PITCH
                    finish_row(&panel, &found, i, f, row)
                    if out != NULL:
                        memcpy(out + (top + i) * stride + first, row, panel.count * sizeof(real))
                    else:
                        sums[top + i] += dot(row, weights, panel.count)
            clear(&panel)
            first += panel.count


def block(A, const real[::1] s, rows, B, const real[::1] t, cols, form, real[:, :] out):
    cdef Py_ssize_t stride = out.strides[0] // <Py_ssize_t>sizeof(real)
    if A.shape[1] <= FEW_FEATURES:
        of_few_features[real](A, s, rows, B, t, cols, form, &out[0, 0], stride, NULL, NULL)
    else:
        evaluate[real](A, s, rows, B, t, cols, form, &out[0, 0], stride, NULL, NULL)


def product(
    A, const real[::1] s, rows, B, const real[::1] t, cols, form,
    const double[::1] coef, double[::1] out,
):
    if A.shape[1] <= FEW_FEATURES and len(rows) >= STRIP * VECTOR_BYTES // sizeof(real):
        of_few_features[real](B, t, cols, A, s, rows, form, <real*>NULL, 0, &coef[0], &out[0])
    else:
        evaluate[real](A, s, rows, B, t, cols, form, <real*>NULL, 0, &coef[0], &out[0])
