"""What stochastic descent does with one row, dense or sparse, with its centre subtracted."""

from .simd cimport F64_LANES, f64v, index, max64, min64, real, splat64, sum64, widen


cdef extern from "lanes.h" nogil:
    f64v head(const void* p, Py_ssize_t count)
    void gather_pairs(const double* table, const void* at, f64v* first, f64v* second)
    void prefetch_far(const void* p)


# w = shrink(z, threshold) / (h + decay). For dense rows z, h and center are padded to whole
# vectors. For sparse rows z and h alternate, so that a column costs one cache line.
cdef struct Model:
    double* z
    double* h
    Py_ssize_t stride
    double threshold
    double decay
    double* center
    Py_ssize_t* centred  # The columns of a sparse matrix whose centre is not 0.
    Py_ssize_t n_centred


cdef inline double shrink(double z, double threshold) noexcept nogil:
    return z - min(max(z, -threshold), threshold)


cdef inline f64v term(f64v x, f64v z, f64v h, double threshold, double decay) noexcept nogil:
    if threshold != 0:
        z = z - min64(max64(z, splat64(-threshold)), splat64(threshold))
    return x / (h + decay) * z  # In this order the division need not wait for the last step.


cdef inline double coordinate(const Model* w, Py_ssize_t j) noexcept nogil:
    return shrink(w.z[j * w.stride], w.threshold) / (w.h[j * w.stride] + w.decay)


cdef inline void fetch(const void* start, Py_ssize_t size) noexcept nogil:
    """Ask for the start of a row. The processor follows a longer one by itself."""
    cdef Py_ssize_t k
    size = min(size, 2048)
    for k in range(0, size, 64):
        prefetch_far(<const char*>start + k)
    prefetch_far(<const char*>start + size - 1)


cdef inline double dense_dot(const Model* w, const real* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j = 0
    cdef f64v total = splat64(0), d
    while j + F64_LANES <= n:
        d = widen(x + j) - widen(w.center + j)
        total = total + term(d, widen(w.z + j), widen(w.h + j), w.threshold, w.decay)
        j += F64_LANES
    if j < n:
        d = head(x + j, n - j) - widen(w.center + j)
        total = total + term(d, widen(w.z + j), widen(w.h + j), w.threshold, w.decay)
    return sum64(total)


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


cdef inline double dense_norm(const Model* w, const real* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t j = 0
    cdef f64v total = splat64(0), d
    while j < n:
        d = (widen(x + j) if j + F64_LANES <= n else head(x + j, n - j)) - widen(w.center + j)
        total = total + d / widen(w.h + j) * d
        j += F64_LANES
    return sum64(total)


cdef inline double sparse_dot(
    const Model* w, const real* x, const index* at, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t k = 0
    cdef f64v total = splat64(0), z = total, h = total
    cdef double rest = 0
    while k + F64_LANES <= count:
        gather_pairs(w.z, at + k, &z, &h)
        total = total + term(widen(x + k), z, h, w.threshold, w.decay)
        k += F64_LANES
    for k in range(k, count):
        rest += x[k] * coordinate(w, at[k])
    for k in range(w.n_centred):
        rest -= w.center[w.centred[k]] * coordinate(w, w.centred[k])
    return sum64(total) + rest


cdef inline void sparse_add(
    const Model* w, const real* x, const index* at, Py_ssize_t count,
    double a, double* out, Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        out[at[k] * stride] += a * x[k]
    for k in range(w.n_centred):
        out[w.centred[k] * stride] -= a * w.center[w.centred[k]]


cdef inline double sparse_norm(
    const Model* w, const real* x, const index* at, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t k = 0, j, place
    cdef double total = 0, d
    # Merge the row with the centred columns, since expanding the square would cancel.
    for place in range(w.n_centred + 1):
        j = w.centred[place] if place < w.n_centred else -1
        while k < count and <size_t>at[k] < <size_t>j:
            total += x[k] / w.h[2 * at[k]] * x[k]
            k += 1
        if j >= 0:
            d = -w.center[j]
            if k < count and at[k] == j:
                d += x[k]
                k += 1
            total += d / w.h[2 * j] * d
    return total
