# Z = [(X - center) * scale, 1] on some of the rows, for products with K scores in either precision.
# Included by logistic_newton.pyx.
#
# Coefficients have `line` rows and scores a multiple of four, each of `width` entries. The padding
# holds zeros. The float32 rows are taken in an `order` that the solver may change.

cdef extern from "products.h" nogil:
    void add_product(
        const void* a, Py_ssize_t down, Py_ssize_t along, const void* b, void* out,
        Py_ssize_t stride, Py_ssize_t rows, Py_ssize_t depth, Py_ssize_t vectors,
    )
    void add_dots(
        const void* A, Py_ssize_t line, Py_ssize_t rows, Py_ssize_t vectors, const void* w,
        void* out,
    )
    void add_sums(
        const void* A, Py_ssize_t line, Py_ssize_t rows, Py_ssize_t vectors, const void* u,
        void* out,
    )
    void add_gathered(
        const void* x, const int32_t* at, Py_ssize_t n, const void* W, Py_ssize_t width,
        Py_ssize_t vectors, void* z,
    )
    void add_scattered(
        const void* x, const int32_t* at, Py_ssize_t n, void* G, Py_ssize_t width,
        Py_ssize_t vectors, const void* u,
    )

cdef enum:
    BLOCK = 64  # The most rows that a pass takes at a time,
    BLOCK_ENTRIES = 4096  # and the entries of them that stay in L1 between their two products.


cdef inline Py_ssize_t whole(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple


cdef inline const float* squares(const float* x, Py_ssize_t n, float* out) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(n):
        out[j] = x[j] * x[j]
    return out


cdef inline void standardise(
    const real* x, const double* center, const double* scale, Py_ssize_t n, Py_ssize_t line,
    target* out,
) noexcept nogil:
    """Beyond its n entries x counts as 0, which the centre and scale turn into a 1 and zeros."""
    cdef Py_ssize_t j = 0
    while j + F64_LANES <= n:
        narrow(out + j, (widen(x + j) - widen(center + j)) * widen(scale + j))
        j += F64_LANES
    narrow(out + j, (head(x + j, n - j) - widen(center + j)) * widen(scale + j))
    if j + F64_LANES < line:
        narrow(out + j + F64_LANES, splat64(0))


@cython.final
cdef class Design(Owner):
    cdef Py_ssize_t m, n, K, line, width, block, entries
    cdef Py_ssize_t hop  # Rows from one of a part's blocks to its next.
    cdef Crew crew
    cdef bint sparse, copied
    cdef int32_t* order
    cdef float* rough  # Dense rows in that order, or the sparse values.
    cdef double* exact  # The sparse values.
    cdef int32_t* columns
    cdef int32_t* starts
    cdef const char* X
    cdef Py_ssize_t stride, itemsize
    cdef object source
    cdef const int64_t[::1] rows
    cdef double* center
    cdef double* scale

    def __init__(self, Py_ssize_t m, Py_ssize_t n, Py_ssize_t K, bint sparse, Py_ssize_t parts):
        cdef Py_ssize_t i
        cdef Part* part
        self.m, self.n, self.K, self.sparse, self.crew = m, n, K, sparse, Crew(parts)
        self.line = whole(n + 1, F32_LANES)
        self.width = 1 if K == 1 else whole(K, F32_LANES)
        self.block = max(whole(BLOCK_ENTRIES // self.line, 8), 8 if K == 1 else 32)
        self.block = BLOCK if sparse else min(self.block, BLOCK)
        self.hop = self.block * parts
        self.order = <int32_t*>self.reserve(4 * m)
        for i in range(m):
            self.order[i] = i
        for i in range(parts):
            part = self.crew.parts + i
            part.sums = self.reserve(8 * self.line * self.width, False) if i else NULL
            part.rows = self.reserve(4 * self.line * (1 if sparse else 2 * BLOCK), False)
            part.scores = self.reserve(8 * BLOCK * self.width)
            part.space = <double*>self.reserve(8 * self.width * (self.width + F64_LANES + 2))

    cdef void complete(self) noexcept nogil:
        """Dense rows are copied only now, when helpers may be at hand."""
        if not (self.sparse or self.copied):
            self.crew.share(self, 0)
            self.copied = True

    cdef void work(self, int task, Part* part) noexcept nogil:
        cdef Py_ssize_t first = self.m * part.number // self.crew.size
        cdef Py_ssize_t stop = self.m * (part.number + 1) // self.crew.size
        self.pack(first, stop - first, self.rough + first * self.line)

    cdef void pack(self, Py_ssize_t first, Py_ssize_t count, real* out) noexcept nogil:
        cdef Py_ssize_t i
        cdef const char* x
        for i in range(first, first + count):
            x = self.X + self.rows[i] * self.stride
            if self.itemsize == 4:
                standardise(<const float*>x, self.center, self.scale, self.n, self.line, out)
            else:
                standardise(<const double*>x, self.center, self.scale, self.n, self.line, out)
            out += self.line

    cdef void load(self, Part* part, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
        """Before a block's products in float64."""
        cdef double* rows = <double*>part.rows
        if not self.sparse:
            self.pack(first, count, rows)
            memset(rows + count * self.line, 0, 8 * (whole(count, 4) - count) * self.line)

    cdef const real* values(self, Part* part, Py_ssize_t first, const real* like) noexcept nogil:
        if real is double:
            return self.exact if self.sparse else <double*>part.rows
        else:
            return self.rough if self.sparse else self.rough + first * self.line

    cdef void forward(
        self, Part* part, Py_ssize_t first, Py_ssize_t count, const real* W, real* z
    ) noexcept nogil:
        """z = Z W on a block of rows."""
        cdef Py_ssize_t lanes = VECTOR_BYTES // sizeof(real), width = self.width, i, row, start
        cdef Py_ssize_t vectors = whole(self.K, lanes) // lanes, height = whole(count, 4)
        cdef const real* A = self.values(part, first, W)
        memset(z, 0, height * width * sizeof(real))
        if self.sparse:
            for i in range(count):
                row = first + i if real is double else self.order[first + i]
                start = self.starts[row]
                add_gathered(
                    A + start, self.columns + start, self.starts[row + 1] - start, W, width,
                    vectors, z + i * width,
                )
        elif width == 1:
            add_dots(A, self.line, height, self.line // lanes, W, z)
        else:
            add_product(A, self.line, 1, W, z, width, height, self.n + 1, vectors)

    cdef void backward(
        self, Part* part, Py_ssize_t first, Py_ssize_t count, real* u, real* G, bint squared
    ) noexcept nogil:
        """G += Z'u on a block of rows. In float32, Z's entries may be `squared` first."""
        cdef Py_ssize_t lanes = VECTOR_BYTES // sizeof(real), width = self.width, i, row, start, n
        cdef Py_ssize_t vectors = whole(self.K, lanes) // lanes, height = whole(count, 4)
        cdef const real* A = self.values(part, first, u)
        cdef const real* x
        if self.sparse:
            for i in range(count):
                row = first + i if real is double else self.order[first + i]
                start = self.starts[row]
                x, n = A + start, self.starts[row + 1] - start
                if real is float:
                    x = squares(x, n, <float*>part.rows) if squared else x
                add_scattered(x, self.columns + start, n, G, width, vectors, u + i * width)
            return
        if real is float:
            A = squares(A, height * self.line, <float*>part.rows) if squared else A
        if width == 1:
            for i in range(count, height):
                u[i] = 0
            add_sums(A, self.line, height, self.line // lanes, u, G)
        else:
            add_product(A, 1, self.line, u, G, width, whole(self.n + 1, 4), count, vectors)

    cdef void swap(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef Py_ssize_t size = self.line * sizeof(float)
        self.order[a], self.order[b] = self.order[b], self.order[a]
        if not self.sparse:
            memcpy(self.crew.parts.rows, self.rough + a * self.line, size)
            memcpy(self.rough + a * self.line, self.rough + b * self.line, size)
            memcpy(self.rough + b * self.line, self.crew.parts.rows, size)

    cdef void add_gram(
        self, Part* part, const int32_t* places, const float* weights, Py_ssize_t count
    ) noexcept nogil:
        """Add at most BLOCK weighted rows to the upper triangle of the part's `square`."""
        cdef Py_ssize_t line = self.line, i, j, p, start, stop
        cdef float* A = <float*>part.rows
        cdef float* H = part.square
        cdef float factor
        cdef const float* x
        if self.sparse:
            for i in range(count):
                j = self.order[places[i]]
                start, stop = self.starts[j], self.starts[j + 1]
                for p in range(start, stop):
                    x, factor = self.rough + p, weights[i] * self.rough[p]
                    add_scattered(
                        x, self.columns + p, stop - p, H + self.columns[p] * line, 1, 1, &factor
                    )
            return
        for i in range(count):
            x, factor = self.rough + places[i] * line, sqrtf(weights[i])
            for j in range(line):
                A[i * line + j] = factor * x[j]
        for j from 0 <= j < line by 3 * F32_LANES:
            stop = min(j + 3 * F32_LANES, line)
            add_product(
                A, 1, line, A + j, H + j, line, min(stop, whole(self.n + 1, 4)), count,
                (stop - j) // F32_LANES,
            )


def dense_design(
    const real[:, :] X, const int64_t[::1] rows, const double[::1] center,
    const double[::1] scale, Py_ssize_t K, Py_ssize_t parts,
):
    cdef Design Z = Design(rows.shape[0], X.shape[1], K, False, parts)
    Z.source, Z.rows = X, rows
    Z.center = <double*>memcpy(Z.reserve(8 * Z.line), &center[0], 8 * Z.n)
    Z.scale = <double*>memcpy(Z.reserve(8 * Z.line), &scale[0], 8 * Z.n)
    Z.center[Z.n], Z.scale[Z.n] = -1, 1
    Z.X, Z.stride, Z.itemsize = <const char*>&X[0, 0], X.strides[0], sizeof(real)
    Z.entries = Z.m * Z.line
    Z.rough = <float*>Z.reserve(4 * (Z.m + 4) * Z.line, False)
    memset(Z.rough + Z.entries, 0, 16 * Z.line)
    return Z


def sparse_design(
    const real[::1] data, const index[::1] indices, const index[::1] indptr,
    const int64_t[::1] rows, const int64_t[::1] places, const double[::1] scale, Py_ssize_t K,
    Py_ssize_t parts,
):
    cdef Design Z = Design(rows.shape[0], scale.shape[0], K, True, parts)
    cdef Py_ssize_t size = data.shape[0] + rows.shape[0], count = 0, i, p, j
    Z.rough = <float*>Z.reserve(4 * size, False)
    Z.exact = <double*>Z.reserve(8 * size, False)
    Z.columns = <int32_t*>Z.reserve(4 * size, False)
    Z.starts = <int32_t*>Z.reserve(4 * (Z.m + 1))
    with nogil:
        for i in range(Z.m):
            for p in range(indptr[rows[i]], indptr[rows[i] + 1]):
                j = places[indices[p]]
                if j >= 0:
                    Z.columns[count], Z.exact[count] = j, data[p] * scale[j]
                    count += 1
            Z.columns[count], Z.exact[count] = Z.n, 1
            count += 1
            Z.starts[i + 1] = count
        for p in range(count):
            Z.rough[p] = <float>Z.exact[p]
    Z.entries = count
    return Z
