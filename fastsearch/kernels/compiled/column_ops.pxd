"""Products with k dense columns of m rows, which begin `apart` from one another."""

from libc.stdint cimport int64_t

from .simd cimport F64_LANES, f64v, real, splat64, sum64, widen

cdef extern from *:
    """
    /* The dot products of three lines x with four lines v, which just fit sixteen registers. */
    #define DEFINE_DOT_TILE(bits, scalar)                                                       \\
        static __attribute__((noinline, unused)) void dot_tile##bits(                           \\
            const scalar **x, const scalar **v, int64_t m, scalar *sums                         \\
        ) {                                                                                     \\
            f##bits##v total[3][4] = {{{0}}}, own[3];                                           \\
            int64_t whole = m - m % F##bits##_LANES;                                            \\
            for (int64_t i = 0; i < whole; i += F##bits##_LANES) {                              \\
                for (int s = 0; s < 3; s++) own[s] = *(const f##bits##v *)(x[s] + i);           \\
                for (int t = 0; t < 4; t++)                                                     \\
                    for (int s = 0; s < 3; s++)                                                 \\
                        total[s][t] += own[s] * *(const f##bits##v *)(v[t] + i);                \\
            }                                                                                   \\
            for (int s = 0; s < 3; s++)                                                         \\
                for (int t = 0; t < 4; t++) sums[4 * s + t] = sum##bits(total[s][t]);           \\
            for (int64_t i = whole; i < m; i++)                                                 \\
                for (int s = 0; s < 3; s++)                                                     \\
                    for (int t = 0; t < 4; t++) sums[4 * s + t] += x[s][i] * v[t][i];           \\
        }
    DEFINE_DOT_TILE(32, float)
    DEFINE_DOT_TILE(64, double)
    """
    void dot_tile32(const float** x, const float** v, int64_t m, float* sums) nogil
    void dot_tile64(const double** x, const double** v, int64_t m, double* sums) nogil

cdef enum:
    TILE_ROWS = 3
    DEPTH = 1024  # Rows of a cross product at a time, so that a tile's lines stay in L1.
    GROUP = 4  # Columns that share the loads and stores of a vector of rows.


cdef inline void dot_tile(const real** x, const real** v, Py_ssize_t m, real* sums) noexcept nogil:
    if real is float:
        dot_tile32(x, v, m, sums)
    else:
        dot_tile64(x, v, m, sums)


cdef inline void add_combination(
    const real* a, Py_ssize_t apart, Py_ssize_t k, Py_ssize_t m, const double* w, double* out
) noexcept nogil:
    cdef Py_ssize_t count = 0, i, j, t
    cdef const real* x[GROUP]
    cdef double factor[GROUP]
    for j in range(k + 1):
        if j < k and w[j] != 0:
            x[count], factor[count] = a + j * apart, w[j]
            count += 1
        if count == GROUP or (count and j == k):
            for t in range(count, GROUP):
                x[t], factor[t] = x[0], 0
            for i in range(m):
                out[i] += (
                    factor[0] * x[0][i] + factor[1] * x[1][i]
                    + (factor[2] * x[2][i] + factor[3] * x[3][i])
                )
            count = 0


cdef inline void column_dots(
    const real* a, Py_ssize_t apart, Py_ssize_t k, Py_ssize_t m, const double* u, double* out
) noexcept nogil:
    cdef Py_ssize_t whole = m - m % F64_LANES, i, j, t
    cdef const real* x[2 * GROUP]
    cdef f64v total[2 * GROUP]
    cdef double rest
    for j from 0 <= j < k by 2 * GROUP:
        for t in range(2 * GROUP):
            x[t], total[t] = a + min(j + t, k - 1) * apart, splat64(0)
        for i from 0 <= i < whole by F64_LANES:
            for t in range(2 * GROUP):
                total[t] = total[t] + widen(x[t] + i) * widen(u + i)
        for t in range(min(2 * GROUP, k - j)):
            rest = 0
            for i in range(whole, m):
                rest += x[t][i] * u[i]
            out[j + t] = sum64(total[t]) + rest
