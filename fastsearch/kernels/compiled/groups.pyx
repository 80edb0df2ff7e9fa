"""Block coordinate descent over groups of consecutive columns, with Anderson extrapolation.

A cycle sweeps every group once, sweeps the nonzero ones MEMORY times more, and extrapolates. Sweeps
keep a cache that is affine in w: the correlations in float64 where there is a Gram matrix, and else
the residuals' change in float32.
"""

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memmove, memset

from .anderson cimport MEMORY, anderson_shares
from .group_step cimport Block, block_step, stays
from .simd cimport (
    F32_LANES, F64_LANES, dot64, f32v, f64v, is_zero, prefetch, real, splat32, sum32, target, widen
)

cdef enum:
    GROUP = 4  # Columns that share the loads and stores of a vector of rows.
    PENDING = 8  # Rows of a Gram matrix that share those of the correlations.
    TRAIL = 3  # Solutions through which a path is extrapolated.

cdef double RELAXATION = 1.2  # Steps this much too long converge the sooner; more upsets equal groups.


cdef struct State:
    Py_ssize_t groups, n, width
    const int64_t* layout
    const double* values
    const double* vectors
    const double* terms
    double alpha, tol
    double* w
    Py_ssize_t cached  # Entries of the cache.
    double* x  # Room for `block_step`.
    # The Gram matrix, and the rows whose steps the correlations still lack.
    const char* H
    Py_ssize_t stride
    bint single
    Py_ssize_t pending
    Py_ssize_t rows[PENDING]
    double* steps
    # Or else the columns.
    Py_ssize_t m
    const float* a
    const float* roots
    const double* center
    const double* corr
    float* weighted
    # The last points and their caches, and room for what is made of them.
    int64_t* chosen
    double* points
    double* moves
    char* caches
    double* mixed


cdef list prepare(State* s, blocks, const double[:, ::1] terms, double tol, Py_ssize_t size):
    """Returns the arrays that s points into."""
    cdef const int64_t[:, ::1] layout = blocks[0]
    cdef const double[::1] values = blocks[1] / RELAXATION, vectors = blocks[2]
    cdef int64_t[::1] chosen = np.empty(terms.shape[1] + 1, np.int64)
    cdef Py_ssize_t slots = MEMORY + TRAIL
    cdef double[::1] space = np.empty((2 * MEMORY + 5) * size + (slots + 1) * s.cached)
    s.groups, s.n, s.width = terms.shape[1], values.shape[0], size // values.shape[0]
    s.layout, s.values, s.vectors = &layout[0, 0], &values[0], &vectors[0]
    s.terms, s.alpha, s.tol = &terms[0, 0], 1, tol
    s.chosen, s.x = &chosen[0], &space[0]
    s.points = s.x + 4 * size
    s.moves = s.points + (MEMORY + 1) * size
    s.mixed = s.moves + MEMORY * size
    s.caches = <char*>(s.mixed + s.cached)
    return [layout, values, vectors, chosen, space]


cdef inline Block block_of(State* s, Py_ssize_t g) noexcept nogil:
    cdef const int64_t* at = s.layout + 2 * g
    return Block(
        at[2] - at[0], s.width, s.values + at[0], s.vectors + at[1], s.alpha * s.terms[g],
        s.alpha * s.terms[s.groups + g],
    )


cdef inline bint moves(State* s, Block* b, const double* w, double* worst) noexcept nogil:
    """Turn s.x from the block's correlations into its minimiser, if that is worth a move."""
    cdef Py_ssize_t count = b.size * b.width
    if stays(w, s.x, count, b.l1):
        return False
    cdef double violation = block_step(b, w, s.x, s.x + count)
    worst[0] = max(worst[0], violation)
    return violation > s.tol / 2 or is_zero(s.x, count)


cdef void flush(State* s, const real* H, double* corr) noexcept nogil:
    cdef Py_ssize_t n = s.n, whole = n - n % F64_LANES, i, k, p
    cdef const real* x[PENDING]
    cdef f64v held[PENDING]
    cdef f64v total
    cdef const double* step = s.steps
    memset(s.steps + s.pending * s.width, 0, (PENDING - s.pending) * s.width * sizeof(double))
    for p in range(PENDING):
        x[p] = H + s.rows[min(p, s.pending - 1)] * s.stride
    for i from 0 <= i < whole by F64_LANES:
        for p in range(PENDING):
            held[p] = widen(x[p] + i)
        for k in range(s.width):
            total = widen(corr + k * n + i)
            for p in range(PENDING):
                total = total - step[p * s.width + k] * held[p]
            (<f64v*>(corr + k * n + i))[0] = total
    for i in range(whole, n):
        for k in range(s.width):
            for p in range(PENDING):
                corr[k * n + i] -= step[p * s.width + k] * x[p][i]
    s.pending = 0


cdef double sweep_gram(State* s, const real* H, Py_ssize_t count, double* corr) noexcept nogil:
    cdef Py_ssize_t width = s.width, c, first, j, k, p
    cdef double worst = 0, entry
    cdef double* w
    cdef Block b
    for c in range(count):
        first, b = s.layout[2 * s.chosen[c]], block_of(s, s.chosen[c])
        w = s.w + first * width
        for j in range(b.size):
            for k in range(width):
                s.x[j * width + k] = corr[k * s.n + first + j]
            for p in range(s.pending):
                entry = H[s.rows[p] * s.stride + first + j]
                for k in range(width):
                    s.x[j * width + k] -= entry * s.steps[p * width + k]
        for j in range(b.size if moves(s, &b, w, &worst) else 0):
            for k in range(width):
                s.steps[s.pending * width + k] = s.x[j * width + k] - w[j * width + k]
                w[j * width + k] = s.x[j * width + k]
            s.rows[s.pending] = first + j
            s.pending += 1
            if s.pending == PENDING:
                flush(s, H, corr)
    if s.pending:
        flush(s, H, corr)
    return worst


cdef inline f32v load(const float* p) noexcept nogil:
    return (<const f32v*>p)[0]


cdef inline void multiply(const float* a, const float* b, Py_ssize_t m, float* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(m):
        out[i] = a[i] * b[i]


cdef inline void quad_dots(
    const float* a, Py_ssize_t apart, Py_ssize_t count, Py_ssize_t m, const float* v,
    const float* later, float* out,
) noexcept nogil:
    """Of v with up to GROUP lines that lie `apart`. Meanwhile as many from `later` set out."""
    cdef const float* x[GROUP]
    cdef f32v total[GROUP]
    cdef Py_ssize_t whole = m - m % F32_LANES, i, t
    for t in range(GROUP):
        x[t], total[t] = a + min(t, count - 1) * apart, splat32(0)
    for i from 0 <= i < whole by F32_LANES:
        for t in range(GROUP):
            prefetch(later + (x[t] - a) + i)
            total[t] = total[t] + load(x[t] + i) * load(v + i)
    for t in range(GROUP):
        out[t] = sum32(total[t])
        for i in range(whole, m):
            out[t] += x[t][i] * v[i]


cdef inline void add_columns(
    const float* a, const float* steps, Py_ssize_t count, Py_ssize_t m, const float* roots, float* u
) noexcept nogil:
    """Up to GROUP consecutive columns, where the steps beyond `count` are 0."""
    cdef const float* x[GROUP]
    cdef float p = steps[0], q = steps[1], r = steps[2], s = steps[3]
    cdef Py_ssize_t i
    if count == 1:
        for i in range(m):
            u[i] += roots[i] * p * a[i]
        return
    for i in range(GROUP):
        x[i] = a + min(i, count - 1) * m
    for i in range(m):
        u[i] += roots[i] * (p * x[0][i] + q * x[1][i] + (r * x[2][i] + s * x[3][i]))


cdef double sweep_dense(State* s, Py_ssize_t count, float* u) noexcept nogil:
    cdef Py_ssize_t m = s.m, width = s.width, c, first, i, j, k
    cdef const float* a
    cdef const float* later
    cdef float step[GROUP]
    cdef float dots[GROUP]
    cdef bint changed = True
    cdef double worst = 0
    cdef double* x = s.x
    cdef double* w
    cdef Block b
    for c in range(count):
        first, b = s.layout[2 * s.chosen[c]], block_of(s, s.chosen[c])
        a, w = s.a + first * m, s.w + first * width
        later = s.a + s.layout[2 * s.chosen[min(c + 1, count - 1)]] * m
        if width == 1:  # The one residual meets several columns at a time,
            if changed:
                multiply(s.roots, u, m, s.weighted)
            for j from 0 <= j < b.size by GROUP:
                k = min(GROUP, b.size - j)
                quad_dots(a + j * m, m, k, m, s.weighted, later + j * m, dots)
                for i in range(k):
                    x[j + i] = dots[i]
        else:  # or else each column several residuals.
            for j in range(b.size):
                multiply(s.roots, a + j * m, m, s.weighted)
                for k from 0 <= k < width by GROUP:
                    quad_dots(u + k * (m + 1), m + 1, min(GROUP, width - k), m, s.weighted, later, dots)
                    for i in range(min(GROUP, width - k)):
                        x[j * width + k + i] = dots[i]
        for j in range(b.size):
            for k in range(width):
                i = j * width + k
                x[i] = s.corr[first * width + i] + s.center[first + j] * u[k * (m + 1) + m] - x[i]
        changed = moves(s, &b, w, &worst)
        for k in range(width if changed else 0):
            for j from 0 <= j < b.size by GROUP:
                for i in range(GROUP):
                    step[i] = 0
                    if j + i < b.size:
                        step[i] = x[(j + i) * width + k] - w[(j + i) * width + k]
                        w[(j + i) * width + k] = x[(j + i) * width + k]
                        u[k * (m + 1) + m] += step[i] * s.center[first + j + i]
                add_columns(a + j * m, step, min(GROUP, b.size - j), m, s.roots, u + k * (m + 1))
    return worst


cdef inline double sweep(State* s, Py_ssize_t count, target* cache) noexcept nogil:
    """Visit the chosen groups, and return the largest violation met."""
    if target is float:
        return sweep_dense(s, count, cache)
    elif s.single:
        return sweep_gram(s, <const float*>s.H, count, cache)
    else:
        return sweep_gram(s, <const double*>s.H, count, cache)


cdef Py_ssize_t choose(State* s, bint every) noexcept nogil:
    """Every group, or the nonzero ones."""
    cdef Py_ssize_t g, first, count = 0
    for g in range(s.groups):
        first, s.chosen[count] = s.layout[2 * g], g
        count += every or not is_zero(s.w + first * s.width, (s.layout[2 * g + 2] - first) * s.width)
    return count


cdef double penalty_change(State* s, const double* d) noexcept nogil:
    """Written without a difference of norms, which would lose a short move's digits."""
    cdef Py_ssize_t g, i
    cdef double change = 0, before, growth
    for g in range(s.groups):
        before = growth = 0
        for i in range(s.layout[2 * g] * s.width, s.layout[2 * g + 2] * s.width):
            before += s.w[i] * s.w[i]
            growth += d[i] * (2 * s.w[i] + d[i])
        if growth != 0:
            change += s.terms[g] * growth / (sqrt(max(before + growth, 0)) + sqrt(before))
            change += s.terms[s.groups + g] * growth / 2
    return s.alpha * change


cdef void offer_mix(
    State* s, const double* shares, Py_ssize_t count, const double* points, const target* caches,
    target* cache,
) noexcept nogil:
    """Move by those shares of the ways to so many points, if that lowers the objective."""
    cdef Py_ssize_t size = s.n * s.width, a, i, k
    cdef double* d = s.moves
    cdef double* e = s.mixed
    memset(d, 0, size * sizeof(double))
    memset(e, 0, s.cached * sizeof(double))
    for a in range(count):
        for i in range(size):
            d[i] += shares[a] * (points[a * size + i] - s.w[i])
        for i in range(s.cached):
            e[i] += shares[a] * (<double>caches[a * s.cached + i] - cache[i])
    cdef double change = penalty_change(s, d)
    if target is float:
        change -= dot64(s.corr, d, size)
        for k from 0 <= k < s.cached by s.m + 1:
            for i in range(k, k + s.m):
                change += e[i] * (cache[i] + e[i] / 2)
            change -= e[k + s.m] * (cache[k + s.m] + e[k + s.m] / 2)
    else:
        for k in range(s.width):
            for i in range(s.n):
                change -= d[i * s.width + k] * (cache[k * s.n + i] + e[k * s.n + i] / 2)
    if change < 0:
        for i in range(size):
            s.w[i] += d[i]
        for i in range(s.cached):
            cache[i] += <target>e[i]


cdef bint descend(State* s, target* cache, Py_ssize_t* sweeps) noexcept nogil:
    """Returns whether w came within the tolerance before the sweeps, counted down, ran out."""
    cdef Py_ssize_t size = s.n * s.width, count, a, i
    cdef target* caches = <target*>s.caches
    cdef double shares[MEMORY]
    while sweeps[0] > 0:
        sweeps[0] -= 1
        if sweep(s, choose(s, True), cache) <= s.tol:
            return True
        count = choose(s, False)
        memcpy(s.points, s.w, size * sizeof(double))
        for a in range(MEMORY):
            sweeps[0] -= 1
            if sweeps[0] < 0 or sweep(s, count, cache) <= s.tol:
                break
            memcpy(s.points + (a + 1) * size, s.w, size * sizeof(double))
            memcpy(caches + a * s.cached, cache, s.cached * sizeof(target))
        else:
            for i in range(MEMORY * size):
                s.moves[i] = s.points[i + size] - s.points[i]
            if anderson_shares(s.moves, size, shares):
                offer_mix(s, shares, MEMORY - 1, s.points + size, caches, cache)
    return False


cdef void extrapolate(
    State* s, const double* alphas, Py_ssize_t known, const double* trail, double* corr
) noexcept nogil:
    """To alphas[0], by the polynomial through the `known` solutions that come before s.w."""
    cdef double shares[TRAIL]
    cdef Py_ssize_t a, b
    for a in range(known):
        shares[a] = 1
        for b in range(known):
            if b != a:
                shares[a] *= (alphas[0] - alphas[b - known]) / (alphas[a - known] - alphas[b - known])
    trail += (TRAIL - known) * s.cached
    offer_mix(s, shares, known - 1, s.w - known * s.cached, trail, corr)


def follow(
    const real[:, :] H, blocks, double[:, ::1] W, double[:, ::1] corr, const double[:, ::1] terms,
    const double[::1] alphas, double tol, Py_ssize_t max_sweeps, Py_ssize_t most,
):
    cdef State s
    cdef Py_ssize_t size = W.shape[1], done = 0, left
    cdef double[::1] steps = np.empty(PENDING * corr.shape[0])
    s.cached, s.steps, s.pending = size, &steps[0], 0
    s.H, s.stride, s.single = <const char*>&H[0, 0], H.strides[0] // sizeof(real), real is float
    arrays = prepare(&s, blocks, terms, tol, size)
    cdef double* trail = <double*>s.caches + MEMORY * size
    with nogil:
        while done < W.shape[0] and alphas[done] > 0 and most > 0:
            s.w, s.alpha, left = &W[done, 0], alphas[done], max_sweeps
            if done > 1:
                extrapolate(&s, &alphas[done], min(done, TRAIL), trail, &corr[0, 0])
            if not descend(&s, &corr[0, 0], &left):
                break
            most -= max_sweeps - left
            done += 1
            if done < W.shape[0]:
                memcpy(&W[done, 0], s.w, size * sizeof(double))
                memmove(trail, trail + size, (TRAIL - 1) * size * sizeof(double))
                memcpy(trail + (TRAIL - 1) * size, &corr[0, 0], size * sizeof(double))
    return done


def descend_dense(
    const float[:, ::1] a, const float[::1] roots, const double[::1] center, blocks,
    const double[::1] corr, const double[:, ::1] terms, double tol, double[::1] w, float[:, ::1] u,
    Py_ssize_t sweeps,
):
    cdef State s
    cdef float[::1] weighted = np.empty_like(roots)
    cdef bint solved
    s.m, s.cached, s.w = roots.shape[0], u.shape[0] * u.shape[1], &w[0]
    s.a, s.roots, s.center, s.corr = &a[0, 0], &roots[0], &center[0], &corr[0]
    s.weighted = &weighted[0]
    arrays = prepare(&s, blocks, terms, tol, w.shape[0])
    with nogil:
        solved = descend(&s, &u[0, 0], &sweeps)
    return solved
