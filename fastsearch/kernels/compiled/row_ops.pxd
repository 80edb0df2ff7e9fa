"""What stochastic descent does with one row, dense or sparse, with its centre subtracted."""

from .simd cimport (
    F64_LANES, f64v, index, max64, min64, real, scatter, splat64, sum64, widen,
)


cdef extern from "lanes.h" nogil:
    f64v head(const void* p, Py_ssize_t count)
    f64v quotient(f64v x, f64v d)
    f64v gather_lanes(const double* table, const void* at)
    void gather_pairs(const double* table, const void* at, f64v* first, f64v* second)
    void fetch(const void* start, Py_ssize_t size)
    double exp_minus(double x)
    double log1p_unit(double x)
    void four_sums(const f64v* vectors, double scale, double* out)


cdef enum:
    GROUP = 4  # The rows that take a step together; see the reference module.
    CACHE_LINE = 64


# w = shrink(z, threshold) / (h + decay). For dense rows z, h and center are padded to whole
# vectors. For sparse rows z and h alternate (`stride` 2), so that a column costs one cache line.
# Where all of h is `top`, the pointer h is NULL and a row takes one division in all.
cdef struct Model:
    double* z
    double* h
    Py_ssize_t stride
    double top, threshold, decay
    double scale  # 1 / (top + decay) where h is NULL, and otherwise 1.
    bint raw  # Whether h is NULL and the centre is 0.
    const double* center
    const Py_ssize_t* centred  # The columns of a sparse matrix whose centre is not 0.
    Py_ssize_t n_centred


cdef inline double shrink(double z, double threshold) noexcept nogil:
    return z - min(max(z, -threshold), threshold)


cdef inline f64v shrink_all(f64v z, double threshold) noexcept nogil:
    return z - min64(max64(z, splat64(-threshold)), splat64(threshold)) if threshold != 0 else z


cdef inline double diagonal(const Model* w, Py_ssize_t j) noexcept nogil:
    return w.h[j * w.stride] if w.h else w.top


cdef inline double coordinate(const Model* w, Py_ssize_t j) noexcept nogil:
    return shrink(w.z[j * w.stride], w.threshold) / (diagonal(w, j) + w.decay)


cdef inline f64v dense_term(const Model* w, f64v x, Py_ssize_t j) noexcept nogil:
    x = x - widen(w.center + j)
    if w.h:
        x = quotient(x, widen(w.h + j) + w.decay)  # Unlike z, x need not wait for the last step.
    return x * shrink_all(widen(w.z + j), w.threshold)


cdef inline double dense_dot(
    const Model* w, const real* x, Py_ssize_t n, const real* later
) noexcept nogil:
    """It fetches the row `later` as it goes, so that memory and arithmetic overlap."""
    cdef Py_ssize_t j = 0, k
    cdef const double* z = w.z
    cdef f64v sums[4]
    sums[0] = sums[1] = sums[2] = sums[3] = splat64(0)
    if w.raw and w.threshold == 0:
        while j + 4 * F64_LANES <= n:
            fetch(later + j, 4 * F64_LANES * sizeof(real))
            for k in range(4):
                sums[k] = sums[k] + widen(x + j + k * F64_LANES) * widen(z + j + k * F64_LANES)
            j += 4 * F64_LANES
    while j + 2 * F64_LANES <= n:
        fetch(later + j, 2 * F64_LANES * sizeof(real))
        sums[0] = sums[0] + dense_term(w, widen(x + j), j)
        sums[1] = sums[1] + dense_term(w, widen(x + j + F64_LANES), j + F64_LANES)
        j += 2 * F64_LANES
    fetch(later + j, 1)
    fetch(later + n - 1, 1)
    if j + F64_LANES <= n:
        sums[2] = sums[2] + dense_term(w, widen(x + j), j)
        j += F64_LANES
    if j < n:
        sums[3] = sums[3] + dense_term(w, head(x + j, n - j), j)
    return sum64((sums[0] + sums[1]) + (sums[2] + sums[3])) * w.scale


cdef inline void dense_add(
    const Model* w, const real* x, Py_ssize_t n, double a, double* out
) noexcept nogil:
    cdef Py_ssize_t j = 0
    cdef const double* center = w.center
    while j + F64_LANES <= n:
        (<f64v*>(out + j))[0] = widen(out + j) + a * (widen(x + j) - widen(center + j))
        j += F64_LANES
    if j < n:
        (<f64v*>(out + j))[0] = widen(out + j) + a * (head(x + j, n - j) - widen(center + j))


cdef inline f64v dense_weights(const Model* w, Py_ssize_t j) noexcept nogil:
    """Coefficients from j on, but for the factor `scale`."""
    cdef f64v z = shrink_all(widen(w.z + j), w.threshold)
    return quotient(z, widen(w.h + j) + w.decay) if w.h else z


cdef inline void dense_dots(
    const Model* model, const real** rows, Py_ssize_t n, const real** later, double* out
) noexcept nogil:
    """`dense_dot` for GROUP rows, which share each load and division of the coefficients."""
    cdef Model w = model[0]  # A local copy stays in registers.
    cdef Py_ssize_t j = 0, k
    cdef f64v v, c
    cdef f64v sums[GROUP]
    for k in range(GROUP):
        sums[k] = splat64(0)
    while j + F64_LANES <= n:
        if j * sizeof(real) % CACHE_LINE == 0:
            for k in range(GROUP):
                fetch(later[k] + j, 1)
        v = dense_weights(&w, j)
        c = widen(w.center + j)
        for k in range(GROUP):
            sums[k] = sums[k] + (widen(rows[k] + j) - c) * v
        j += F64_LANES
    if j < n:
        v = dense_weights(&w, j)
        c = widen(w.center + j)
        for k in range(GROUP):
            sums[k] = sums[k] + (head(rows[k] + j, n - j) - c) * v
    for k in range(GROUP):
        fetch(later[k] + n - 1, 1)
    four_sums(sums, w.scale, out)


cdef inline void dense_adds(
    const Model* w, const real** rows, Py_ssize_t n, const double* factors, double* out
) noexcept nogil:
    """`dense_add` for GROUP rows, with one store for them all."""
    cdef Py_ssize_t j = 0, k
    cdef const double* center = w.center
    cdef f64v total, c
    cdef f64v a[GROUP]
    cdef const real* x[GROUP]  # Local copies, which the stores cannot change.
    for k in range(GROUP):
        a[k] = splat64(factors[k])
        x[k] = rows[k]
    while j + F64_LANES <= n:
        total = widen(out + j)
        c = widen(center + j)
        for k in range(GROUP):
            total = total + a[k] * (widen(x[k] + j) - c)
        (<f64v*>(out + j))[0] = total
        j += F64_LANES
    if j < n:
        total = widen(out + j)
        c = widen(center + j)
        for k in range(GROUP):
            total = total + a[k] * (head(x[k] + j, n - j) - c)
        (<f64v*>(out + j))[0] = total


cdef inline double dense_norm(
    const real* x, Py_ssize_t n, const double* center, const double* inverse, const real* later
) noexcept nogil:
    cdef Py_ssize_t j = 0
    cdef f64v even = splat64(0), odd = even, d
    while j + 2 * F64_LANES <= n:
        fetch(later + j, 2 * F64_LANES * sizeof(real))
        d = widen(x + j) - widen(center + j)
        even = even + d * widen(inverse + j) * d
        j += F64_LANES
        d = widen(x + j) - widen(center + j)
        odd = odd + d * widen(inverse + j) * d
        j += F64_LANES
    while j < n:
        d = (widen(x + j) if j + F64_LANES <= n else head(x + j, n - j)) - widen(center + j)
        even = even + d * widen(inverse + j) * d
        j += F64_LANES
    return sum64(even + odd)


cdef inline double sparse_dot(
    const Model* w, const real* x, const index* at, Py_ssize_t count, Py_ssize_t later
) noexcept nogil:
    """It fetches the row that starts `later` entries on."""
    cdef Py_ssize_t k = 0, lane
    cdef f64v total = splat64(0), z = total, h = total
    cdef double rest = 0
    if w.h:
        while k + F64_LANES <= count:
            fetch(x + later + k, 1)
            fetch(at + later + k, 1)
            gather_pairs(w.z, at + k, &z, &h)
            total = total + quotient(widen(x + k), h + w.decay) * shrink_all(z, w.threshold)
            k += F64_LANES
        for k in range(k, count):
            rest += x[k] * coordinate(w, at[k])
        for k in range(w.n_centred):
            rest -= w.center[w.centred[k]] * coordinate(w, w.centred[k])
        return sum64(total) + rest
    while k + 8 <= count:
        fetch(x + later + k, 1)
        fetch(at + later + k, 1)
        for lane in range(8 // F64_LANES):
            z = shrink_all(gather_lanes(w.z, at + k + lane * F64_LANES), w.threshold)
            total = total + widen(x + k + lane * F64_LANES) * z
        k += 8
    for k in range(k, count):
        rest += x[k] * shrink(w.z[at[k]], w.threshold)
    for k in range(w.n_centred):
        rest -= w.center[w.centred[k]] * shrink(w.z[w.centred[k]], w.threshold)
    return (rest + sum64(total)) * w.scale


cdef inline void sparse_add(
    const Model* w, const real* x, const index* at, Py_ssize_t count,
    double a, double* out, Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t k
    scatter(a, x, at, count, out, stride)
    for k in range(w.n_centred):
        out[w.centred[k] * stride] -= a * w.center[w.centred[k]]


cdef inline double sparse_squares(
    const Model* w, const real* x, const index* at, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t k = 0
    cdef f64v total = splat64(0), z = total, h = total
    cdef double rest = 0
    while k + F64_LANES <= count:
        if w.h:
            gather_pairs(w.z, at + k, &z, &h)
        total = total + (quotient(widen(x + k), h) if w.h else widen(x + k)) * widen(x + k)
        k += F64_LANES
    for k in range(k, count):
        rest += (x[k] / w.h[2 * at[k]] if w.h else <double>x[k]) * x[k]
    return (sum64(total) + rest) / (1 if w.h else w.top)


cdef inline double sparse_norm(
    const Model* w, const real* x, const index* at, Py_ssize_t count, double* row
) noexcept nogil:
    """Expanding the centred columns' squares would cancel, so their values pass through `row`,
    which has a zero for each column before and after."""
    cdef Py_ssize_t k, j
    cdef double total = 0, d
    if w.n_centred == 0:
        return sparse_squares(w, x, at, count)
    for k in range(count):
        j = at[k]
        if w.center[j] != 0:
            row[j] = x[k]
        else:
            total += x[k] / diagonal(w, j) * x[k]
    for k in range(w.n_centred):
        j = w.centred[k]
        d = row[j] - w.center[j]
        total += d / diagonal(w, j) * d
        row[j] = 0
    return total
