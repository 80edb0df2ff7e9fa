"""Sequential minimal optimisation of  b'Kb / 2 - y'b + epsilon |b|_1  with sum(b) fixed.

Raising b_i gains up_i per unit and lowering it costs down_i, so a pair can improve when
up_i > down_j. The steps are chosen in K's precision, from slopes measured against the intercept so
that those that matter are small. b itself and the final residuals are float64.
"""

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, NAN, fabs, isfinite, isnan
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from .forms cimport *
from .simd cimport *

import numpy as np


cdef extern from *:
    """
    #define if_less32(a, b, yes, no) where32((i32v)((a) < (b)), yes, no)
    #define if_less64(a, b, yes, no) where64((i64v)((a) < (b)), yes, no)
    """
    f32v if_less32(f32v a, f32v b, f32v yes, f32v no) nogil
    f64v if_less64(f64v a, f64v b, f64v yes, f64v no) nogil

cdef enum:
    BETA, RESIDUAL, LOW, HIGH, FIRST_BETA, FIRST_RESIDUAL

cdef enum:  # what becomes of |b|_1
    PENALISED, BOUNDED, FIXED

cdef enum:  # Bit 0 is the sign on which i rises, and bit 1 the sign on which j falls; 1 is minus.
    BOTH_POSITIVE, SHRINK, GROW, BOTH_NEGATIVE

cdef enum:
    GROUP = TOGETHER  # Vectors that are compared among themselves before they meet the best.
    EXACT_STEPS = 50
    REOPEN = 32  # Steps after which a kind of pair that had nothing to gain is looked at again.

cdef double OVERSHOOT = 0.6  # See the reference module, as for EXACT_STEPS.
cdef double SNAP = 1e-13  # A variable that misses its bound by rounding is not free.

cdef struct Block:  # Each array is padded to whole groups, with entries that never win.
    Py_ssize_t m, groups, width, stride, n, used
    void* r  # the residuals less `base`
    void* up[2]  # up_i - r_i, for each sign
    void* down[2]
    void* diagonal
    void* values
    const void* points  # or else a whole matrix, with rows `n` apart, if there are `places` in it
    const int64_t* places
    int32_t* lines
    double* base
    double* state[4]
    double epsilon, intercept
    int norm
    Form form


cdef struct State:
    const double* first
    Py_ssize_t stride, m

cdef struct Survey:
    double top, bottom, level, largest, rise, growth


cdef inline vector larger(vector a, vector b) noexcept nogil:
    if vector is f32v:
        return max32(a, b)
    else:
        return max64(a, b)


cdef inline vector smaller(vector a, vector b) noexcept nogil:
    if vector is f32v:
        return min32(a, b)
    else:
        return min64(a, b)


cdef inline vector if_less(vector a, vector b, vector yes, vector no) noexcept nogil:
    if vector is f32v:
        return if_less32(a, b, yes, no)
    else:
        return if_less64(a, b, yes, no)


cdef inline double get(const vector* like, const void* p, Py_ssize_t i) noexcept nogil:
    if vector is f32v:
        return (<const float*>p)[i]
    else:
        return (<const double*>p)[i]


cdef inline void put(const vector* like, void* p, Py_ssize_t i, double x) noexcept nogil:
    if vector is f32v:
        (<float*>p)[i] = <float>x
    else:
        (<double*>p)[i] = x


cdef inline Py_ssize_t lanes(const vector* like) noexcept nogil:
    return F32_LANES if vector is f32v else F64_LANES


cdef inline double largest(vector x) noexcept nogil:
    if vector is f32v:
        return largest32(x)
    else:
        return largest64(x)


cdef inline vector best_of(const vector* x) noexcept nogil:
    return larger[vector](larger[vector](x[0], x[1]), larger[vector](x[2], x[3]))


cdef inline Py_ssize_t best_group(vector best, vector group) noexcept nogil:
    """The first group that holds the largest value, given each lane's largest and its group."""
    cdef vector top = splat(&best, largest[vector](best))
    return <Py_ssize_t>-largest[vector](if_less[vector](best, top, splat(&best, -INFINITY), -group))


cdef inline Py_ssize_t first_largest(const vector* x, const vector* places) noexcept nogil:
    """Within one group."""
    cdef vector top = splat(x, largest[vector](best_of(x)))
    cdef vector found[GROUP]
    cdef int k
    for k in range(GROUP):
        found[k] = if_less[vector](x[k], top, splat(x, -INFINITY), -places[k])
    return <Py_ssize_t>-largest[vector](best_of(<vector*>found))


cdef void compute_line(const Block* B, Py_ssize_t i, vector* line) noexcept nogil:
    cdef Py_ssize_t g, j
    cdef const vector* points
    cdef vector sums[GROUP]
    cdef vector x, difference
    cdef int k
    for g in range(B.groups):
        points = <const vector*>B.points + g * GROUP * B.n
        for k in range(GROUP):
            sums[k] = splat(line, 0)
        for j in range(B.n):
            x = entry(line, B.points, point_entry(line, B, i, j))
            if B.form.kind == EXP:
                for k in range(GROUP):
                    difference = points[j * GROUP + k] - x
                    sums[k] += difference * difference
            else:
                for k in range(GROUP):
                    sums[k] += points[j * GROUP + k] * x
        for k in range(GROUP):
            line[g * GROUP + k] = sums[k] * splat(line, -0.5 if B.form.kind == EXP else 1)
    for g in range(B.groups):
        apply_form(line + g * GROUP, B.form)


cdef void gather_line(const Block* B, Py_ssize_t i, vector* line) noexcept nogil:
    cdef Py_ssize_t first = B.places[i] * B.n, j
    cdef const int64_t* places = B.places
    cdef const void* whole = B.points
    for j in range(B.m):
        put(line, line, j, get(line, whole, first + scalar_index(places[j])))
    for j in range(B.m, B.width):
        put(line, line, j, 0)


cdef inline Py_ssize_t point_entry(
    const vector* like, const Block* B, size_t i, Py_ssize_t j
) noexcept nogil:
    """The points lie in groups, each one transposed."""
    cdef size_t size = GROUP * lanes(like)
    return (i // size * B.n + j) * size + i % size


cdef inline vector* line_of(const vector* like, Block* B, Py_ssize_t i) noexcept nogil:
    """K[i], which is computed when it is first needed."""
    cdef bint missing = B.lines[i] < 0
    if missing:
        B.lines[i] = B.used
        B.used += 1
    cdef vector* line = <vector*>(<char*>B.values + B.lines[i] * B.stride)
    if missing and B.places != NULL:
        gather_line(B, i, line)
    elif missing:
        compute_line(B, i, line)
    return line


cdef inline Py_ssize_t move(
    Block* B, const vector* Ki, const vector* Kj, double step, int pairing,
    const vector* places, double* violation,
) noexcept nogil:
    """Update r for a step of the pair (i, j), and find the next i: the largest `up`."""
    cdef vector* r = <vector*>B.r
    cdef const vector* up = <const vector*>B.up[pairing & 1]
    cdef const vector* down = <const vector*>B.down[pairing >> 1]
    cdef vector best = splat(r, -INFINITY), lowest = splat(r, INFINITY), t = splat(r, step)
    cdef vector group = splat(r, 0), winner = group, top, x
    cdef vector ups[GROUP]
    cdef vector downs[GROUP]
    cdef Py_ssize_t g, v, k
    for g in range(B.groups):
        for k in range(GROUP):
            v = g * GROUP + k
            x = r[v] - t * (Ki[v] - Kj[v])
            r[v] = x
            ups[k] = x + up[v]
            downs[k] = x + down[v]
        top = best_of(<vector*>ups)
        winner = if_less[vector](best, top, group, winner)
        best = larger[vector](top, best)
        x = smaller[vector](downs[0], downs[1])
        x = smaller[vector](x, smaller[vector](downs[2], downs[3]))
        lowest = smaller[vector](x, lowest)
        group += splat(r, 1)
    violation[0] = largest[vector](best) + largest[vector](-lowest)
    g = best_group[vector](best, winner)
    for k in range(GROUP):
        ups[k] = r[g * GROUP + k] + up[g * GROUP + k]
    return g * GROUP * lanes(r) + first_largest(<vector*>ups, places)


cdef inline void gains(
    const Block* B, const vector* Ki, const vector* down, Py_ssize_t g, vector top, vector Kii,
    vector flat, vector* out,
) noexcept nogil:
    cdef vector slope, curvature
    cdef Py_ssize_t k, v
    for k in range(GROUP):
        v = g * GROUP + k
        slope = larger[vector](top - ((<const vector*>B.r)[v] + down[v]), splat(Ki, 0))
        curvature = Kii + (<const vector*>B.diagonal)[v] - splat(Ki, 2) * Ki[v]
        out[k] = slope * (slope / larger[vector](curvature, flat))


cdef inline Py_ssize_t partner(
    const Block* B, const vector* Ki, Py_ssize_t i, double gain, int pairing, double flat,
    const vector* places,
) noexcept nogil:
    """The j whose Newton step with i gains most: slope^2 / curvature."""
    cdef const vector* down = <const vector*>B.down[pairing >> 1]
    cdef vector top = splat(Ki, gain), Kii = entry(Ki, B.diagonal, i), least = splat(Ki, flat)
    cdef vector best = splat(Ki, -1), group = splat(Ki, 0), winner = group, x
    cdef vector found[GROUP]
    cdef Py_ssize_t g
    for g in range(B.groups):
        gains(B, Ki, down, g, top, Kii, least, <vector*>found)
        x = best_of(<vector*>found)
        winner = if_less[vector](best, x, group, winner)
        best = larger[vector](x, best)
        group += splat(Ki, 1)
    g = best_group[vector](best, winner)
    gains(B, Ki, down, g, top, Kii, least, <vector*>found)
    return g * GROUP * lanes(Ki) + first_largest(<vector*>found, places)


cdef inline void place(const vector* like, Block* B, Py_ssize_t k, double b) noexcept nogil:
    """Set b_k, and say on which signs it can rise and fall."""
    cdef double positive = B.base[k] - B.epsilon, negative = B.base[k] + B.epsilon
    cdef double up = -INFINITY, down = INFINITY
    if b < B.state[HIGH][k]:
        up = negative if b < 0 else positive
    if b > B.state[LOW][k]:
        down = positive if b > 0 else negative
    B.state[BETA][k] = b
    if B.norm == PENALISED:
        put(like, B.up[0], k, up)
        put(like, B.down[0], k, down)
    else:
        put(like, B.up[b < 0], k, up)
        put(like, B.up[b >= 0], k, -INFINITY)
        put(like, B.down[b <= 0], k, down)
        put(like, B.down[b > 0], k, INFINITY)


cdef double prepare(const vector* like, Block* B) noexcept nogil:
    """Fill the block's arrays, and return the least curvature that rounding leaves meaningful."""
    cdef double b, e, largest = 0
    cdef Py_ssize_t k, sign
    for k in range(B.m, B.width):
        for sign in range(2):
            put(like, B.up[sign], k, -INFINITY)
            put(like, B.down[sign], k, INFINITY)
    for k in range(B.m):
        b = B.state[BETA][k]
        e = B.state[RESIDUAL][k] - B.intercept
        if b > 0 or (b == 0 and (B.state[LOW][k] == 0 or (e > 0 and B.state[HIGH][k] > 0))):
            B.base[k] = B.epsilon
        else:
            B.base[k] = -B.epsilon
        put(like, B.r, k, e - B.base[k])
        place(like, B, k, b)
        largest = max(largest, fabs(get(like, B.diagonal, k)))
    if vector is f32v:
        return max(FLT_EPSILON * largest, 1e-30)
    else:
        return max(DBL_EPSILON * largest, 1e-280)


cdef inline int allowed(int norm, double slack) noexcept nogil:
    """A bit for each kind of pair that may move."""
    cdef int same_sign = 1 << BOTH_POSITIVE | 1 << BOTH_NEGATIVE
    if norm == BOUNDED:
        return same_sign | 1 << SHRINK | (slack > 0) << GROW
    return same_sign if norm == FIXED else 1


cdef long take_steps(
    const vector* like, Block* B, double* slack, double relaxation, double tol, long budget
) noexcept nogil:
    cdef double flat = prepare(like, B)
    cdef double violation, gain, curvature, step, enough, bi, bj, ceiling, floor, refund, alike
    cdef const vector* Ki = <const vector*>B.diagonal
    cdef const vector* Kj = Ki
    cdef vector places[GROUP]
    cdef Py_ssize_t i, j
    cdef long steps = 0, opened = 0
    cdef int pairing = 0, waiting = allowed(B.norm, slack[0])
    for i in range(GROUP * lanes(like)):
        put(like, places, i, i)
    step = 0
    while steps < budget:
        i = move(B, Ki, Kj, step / relaxation, pairing, <vector*>places, &violation)
        # Where |b|_1 is constrained, epsilon only centres the slopes, and is no cost.
        refund = 2 * B.epsilon * ((pairing == GROW) - (pairing == SHRINK))
        step = 0
        if violation + refund > tol:
            Ki = line_of(like, B, i)
            gain = get(like, B.r, i) + get(like, B.up[pairing & 1], i) + refund
            j = partner(B, Ki, i, gain, pairing, flat, <vector*>places)
            curvature = get(like, B.diagonal, i) + get(like, B.diagonal, j) - 2 * get(like, Ki, j)
            gain -= get(like, B.r, j) + get(like, B.down[pairing >> 1], j)
            step = relaxation * gain / max(curvature, flat)
            if steps >= EXACT_STEPS:
                alike = 2 * get(like, Ki, j) / max(curvature + 2 * get(like, Ki, j), flat)
                step *= 1 + OVERSHOOT * min(max(alike, 0.0), 1.0)
            if not step > 0:  # The gains have overflowed or vanished.
                break
            Kj = line_of(like, B, j)
            bi = B.state[BETA][i]
            bj = B.state[BETA][j]
            ceiling = 0 if bi < 0 else B.state[HIGH][i]  # The slope changes at zero, so stop there.
            floor = 0 if bj > 0 else B.state[LOW][j]
            step = min(step, ceiling - bi, bj - floor)
            if pairing == GROW:
                step = min(step, slack[0] / 2)
            enough = step + SNAP * (step + fabs(bi) + fabs(bj))
            if pairing == GROW:
                slack[0] = 0 if slack[0] / 2 <= enough else slack[0] - 2 * step
            elif pairing == SHRINK:
                slack[0] += 2 * step
            place(like, B, i, ceiling if ceiling - bi <= enough else bi + step)
            place(like, B, j, floor if bj - floor <= enough else bj - step)
            steps += 1
        else:
            waiting &= ~(1 << pairing)
        waiting &= allowed(B.norm, slack[0])
        if waiting == 0 and (steps == opened or B.norm == PENALISED):
            break
        if waiting == 0 or steps - opened >= REOPEN:
            waiting = allowed(B.norm, slack[0])
            opened = steps
        pairing = (pairing + 1) & 3
        while not waiting >> pairing & 1:
            pairing = (pairing + 1) & 3
    return steps


cdef void update_residuals(
    const real* values, const Block* B, const double* start, double* sums
) noexcept nogil:
    cdef const real* line
    cdef double change
    cdef Py_ssize_t i, v
    for i in range(B.m):
        change = B.state[BETA][i] - start[i]
        if change != 0:
            line = <const real*>(<const char*>values + B.lines[i] * B.stride)
            for v in range(B.width // F64_LANES):
                (<f64v*>sums)[v] += splat64(change) * widen(line + v * F64_LANES)
    for i in range(B.m):
        B.state[RESIDUAL][i] -= sums[i]


cdef void fill_diagonal(const vector* like, Block* B) noexcept nogil:
    cdef const vector* points = <const vector*>B.points
    cdef vector square, x
    cdef Py_ssize_t v, j
    for v in range(B.groups * GROUP):
        square = splat(like, 0)
        for j in range(0 if B.form.kind == EXP else B.n):
            x = points[(v // GROUP * B.n + j) * GROUP + v % GROUP]
            square += x * x
        (<vector*>B.diagonal)[v] = square
    for v in range(B.groups):
        apply_form(<vector*>B.diagonal + v * GROUP, B.form)


cdef inline Py_ssize_t padded(Py_ssize_t m, Py_ssize_t itemsize) noexcept nogil:
    cdef Py_ssize_t size = GROUP * VECTOR_BYTES // itemsize
    return (m + size - 1) // size * size


cdef long solve(
    const vector* like, Block* B, double* space, double* slack, double relaxation, double tol,
    long budget,
) noexcept nogil:
    """`space` has 9 numbers for each padded variable, and a vector more."""
    cdef Py_ssize_t k
    B.width = padded(B.m, VECTOR_BYTES // lanes(like))
    B.groups = B.width // (GROUP * lanes(like))
    space = <double*>((<size_t>space + VECTOR_BYTES - 1) & -<size_t>VECTOR_BYTES)
    memset(space, 0, 9 * B.width * sizeof(double))
    B.r = space
    B.diagonal = space + B.width
    for k in range(2):
        B.up[k] = space + (2 + k) * B.width
        B.down[k] = space + (4 + k) * B.width
    B.base = space + 6 * B.width
    cdef double* start = space + 7 * B.width
    B.used = 0
    for k in range(B.m):
        B.used += B.lines[k] >= 0
        start[k] = B.state[BETA][k]
    if B.places != NULL:
        for k in range(B.m):
            put(like, B.diagonal, k, get(like, B.points, B.places[k] * (B.n + 1)))
    elif B.points != NULL:
        fill_diagonal(like, B)
    else:
        for k in range(B.m):
            put(like, B.diagonal, k, get(like, line_of(like, B, k), k))
    cdef long steps = take_steps(like, B, slack, relaxation, tol, budget)
    if vector is f32v:
        update_residuals(<const float*>B.values, B, start, start + B.width)
    else:
        update_residuals(<const double*>B.values, B, start, start + B.width)
    return steps


def arrange(const real[:, ::1] A, const Py_ssize_t[::1] rows):
    cdef Py_ssize_t size = GROUP * VECTOR_BYTES // sizeof(real), n = A.shape[1], i, j
    length = (rows.shape[0] // size + 1) * size * n
    result = np.zeros(length + size, "f" if real is float else "d")
    cdef real[::1] out = result
    result = result[-<size_t>&out[0] % VECTOR_BYTES // sizeof(real) :]
    out = result
    cdef real* first
    with nogil:
        for i in range(rows.shape[0]):
            first = &out[i // size * n * size + i % size]
            for j in range(n):
                first[j * size] = A[rows[i], j]
    return result, n


def descend(
    real[:, ::1] values, int32_t[::1] lines, points, form, double[:, ::1] state,
    double intercept, double epsilon, int norm, double slack,
    double relaxation, double tol, long budget,
):
    cdef Py_ssize_t width = padded(state.shape[1], sizeof(real)), k
    cdef const real[::1] arranged
    cdef const real[:, ::1] whole
    cdef const int64_t[::1] places
    cdef Block B
    B.m = state.shape[1]
    if values.shape[0] < B.m or values.shape[1] < width or lines.shape[0] != B.m:
        raise ValueError("K needs a line for each variable, padded to whole groups of vectors.")
    cdef double[::1] space = np.empty(9 * width + F64_LANES)
    cdef long steps
    for k in range(4):
        B.state[k] = &state[k, 0]
    B.values = &values[0, 0]
    B.stride = values.strides[0]
    B.lines = &lines[0]
    B.intercept = intercept
    B.epsilon = epsilon
    B.norm = norm
    B.points = NULL
    B.places = NULL
    if form is not None:
        arranged, B.n = points
        B.points = &arranged[0]
        B.form = read_form(form)
    elif points is not None:
        whole, places = points
        B.points = &whole[0, 0]
        B.n = whole.shape[1]
        B.places = &places[0]
    with nogil:
        if real is float:
            steps = solve(<f32v*>NULL, &B, &space[0], &slack, relaxation, tol, budget)
        else:
            steps = solve(<f64v*>NULL, &B, &space[0], &slack, relaxation, tol, budget)
    return steps, slack


def descend_each(
    const double[:, ::1] whole, const int64_t[::1] places, double[:, ::1] state,
    const int64_t[:, ::1] spans, const double[::1] tols, long budget, double[:, ::1] out,
):
    cdef Py_ssize_t most = 0, first, p, k
    for p in range(spans.shape[0]):
        most = max(most, padded(spans[p, 1] - spans[p, 0], sizeof(double)))
    cdef double[::1] space = np.empty((most + 9) * most + 2 * F64_LANES)
    cdef int32_t[::1] lines = np.empty(most, np.int32)
    cdef double slack = 0
    cdef State part
    cdef Survey found
    cdef Block B
    B.values = <void*>((<size_t>&space[9 * most + 2 * F64_LANES]) & -<size_t>VECTOR_BYTES)
    B.lines = &lines[0]
    B.intercept = B.epsilon = 0
    B.norm = PENALISED
    B.points = &whole[0, 0]
    B.n = whole.shape[1]
    with nogil:
        for p in range(spans.shape[0]):
            first = spans[p, 0]
            B.m = spans[p, 1] - first
            B.stride = padded(B.m, sizeof(double)) * sizeof(double)
            B.places = &places[first]
            for k in range(4):
                B.state[k] = &state[k, first]
            memset(B.lines, -1, B.m * sizeof(int32_t))
            solve(<f64v*>NULL, &B, &space[0], &slack, 1, tols[p], budget)
            part = State(&state[0, first], state.shape[1], B.m)
            found = survey_of(part, 0, 0)
            if isnan(found.level):
                found.level = middle(found.top, found.bottom)
            out[p, 0], out[p, 1], out[p, 2] = found.top, found.bottom, found.level
            out[p, 3], out[p, 4] = found.rise, gap_of(part, 0, found.level, INFINITY)


cdef inline double middle(double a, double b) noexcept nogil:
    if isfinite(a) and isfinite(b):
        return (a + b) / 2
    return a if isfinite(a) else b if isfinite(b) else 0


cdef inline f64v up_shift(f64v b, f64v high, double epsilon) noexcept nogil:
    cdef f64v shift = if_less64(b, splat64(0), splat64(epsilon), splat64(-epsilon))
    return if_less64(b, high, shift, splat64(-INFINITY))


cdef inline f64v down_shift(f64v b, f64v low, double epsilon) noexcept nogil:
    return -up_shift(-b, -low, epsilon)


cdef inline State view(const double[:, ::1] state):
    cdef State found = State(NULL, state.shape[1], state.shape[1])
    if found.m:
        found.first = &state[0, 0]
    return found


cdef inline f64v fetch(State state, int row, Py_ssize_t v) noexcept nogil:
    """Vector v of that row. Past its end come zeros, which stand for variables that cannot move."""
    cdef const double* first = state.first + row * state.stride + v * F64_LANES
    cdef Py_ssize_t left = state.m - v * F64_LANES
    if left >= F64_LANES:
        return (<const f64v*>first)[0]
    cdef f64v tail = splat64(0)
    memcpy(&tail, first, left * sizeof(double))
    return tail


cdef inline Py_ssize_t vectors(Py_ssize_t m) noexcept nogil:
    return (m + F64_LANES - 1) // F64_LANES


def slopes(table, double epsilon):
    cdef State state = view(table)
    cdef Py_ssize_t m = state.m, v
    result = np.empty((2, vectors(m) * F64_LANES))
    cdef double[:, ::1] out = result
    cdef f64v b, r
    for v in range(vectors(m)):
        b = fetch(state, BETA, v)
        r = fetch(state, RESIDUAL, v)
        (<f64v*>&out[0, 0])[v] = r + up_shift(b, fetch(state, HIGH, v), epsilon)
        (<f64v*>&out[1, 0])[v] = r + down_shift(b, fetch(state, LOW, v), epsilon)
    return result[:, :m]


def survey(state, double epsilon, int sign):
    cdef Survey s = survey_of(view(state), epsilon, sign)
    return s.top, s.bottom, s.level, s.largest, s.rise, s.growth


cdef Survey survey_of(State state, double epsilon, int sign) noexcept nogil:
    cdef f64v zero = splat64(0), top = splat64(-INFINITY), bottom = splat64(INFINITY)
    cdef f64v free = zero, total = zero, largest = zero, rise = zero, growth = zero
    cdef f64v b, r, b0, up, down, low, high, inside
    cdef Py_ssize_t v
    for v in range(vectors(state.m)):
        b = fetch(state, BETA, v)
        r = fetch(state, RESIDUAL, v)
        low = fetch(state, LOW, v)
        high = fetch(state, HIGH, v)
        if sign > 0:
            low = min64(b, zero)
            high = if_less64(b, zero, b, high)
        elif sign < 0:
            low = if_less64(zero, b, b, low)
            high = max64(b, zero)
        up = r + up_shift(b, high, epsilon)
        down = r + down_shift(b, low, epsilon)
        top = max64(up, top)
        bottom = min64(down, bottom)
        largest = max64(abs64(b), largest)
        inside = if_less64(low, b, if_less64(b, high, abs64(b), zero), zero)
        free += if_less64(zero, inside, splat64(1), zero)
        total += if_less64(zero, inside, up, zero)
        b0 = fetch(state, FIRST_BETA, v)
        rise += (b - b0) * (r + fetch(state, FIRST_RESIDUAL, v)) * splat64(0.5)
        growth += abs64(b) - abs64(b0)
    cdef double level = sum64(total) / sum64(free) if sum64(free) else NAN
    return Survey(
        largest64(top), -largest64(-bottom), level, largest64(largest), sum64(rise), sum64(growth)
    )


def gap(state, double epsilon, double intercept, double reach):
    return gap_of(view(state), epsilon, intercept, reach)


cdef double gap_of(State state, double epsilon, double intercept, double reach) noexcept nogil:
    cdef f64v zero = splat64(0), total = zero, eps = splat64(epsilon), b, e, high, low, rise, fall
    cdef Py_ssize_t v
    for v in range(vectors(state.m)):
        b = fetch(state, BETA, v)
        e = fetch(state, RESIDUAL, v) - splat64(intercept)
        high = min64(fetch(state, HIGH, v), splat64(reach))
        low = max64(fetch(state, LOW, v), splat64(-reach))
        rise = high * max64(e - eps, zero) - max64(b, zero) * (e - eps)
        fall = low * min64(e + eps, zero) - min64(b, zero) * (e + eps)
        total += rise + fall
    return sum64(total)
