# The Hessian at a point in float32, and preconditioners from its blocks within each class.
# Included by logistic_newton.pyx.

cdef enum:
    MOST_PRODUCTS = 250  # In one step, which bounds a call.
    SHORT_SOLVE = 4  # Products, up to which finding the true diagonal would not repay its own two.
    # A block is sampled from so many rows for each column, and so many more.
    ROWS_PER_COLUMN = 8
    LEAST_ROWS = 200
    OVERSAMPLING = 4  # Rows with under the mean curvature over this are always thinned.
    SPARSE_SAMPLE = 32  # Times as many sparse rows, since a few may be all that a column has.

cdef double NEGLIGIBLE = 3e-4  # Of the mean curvature. Products skip the rows that have less.
cdef double JITTER = 1e-5  # On a block's diagonal, it outweighs the rounding.
cdef double LEAST_CURVATURE = 1e-20  # Products of less would be subnormal, which is slow.


@cython.final
cdef class Hessian(Owner):
    cdef Design Z
    cdef Py_ssize_t size  # Of a vector of coefficients.
    cdef Py_ssize_t active  # The first so many rows in Z's order have nearly all the curvature.
    cdef bint intercept, factored
    cdef float* ridge  # For each coefficient.
    cdef float* moves  # 1 for a coefficient that may, and 0 for the others and the padding.
    cdef float* Q  # s p, or for two classes s p (1 - p).
    cdef float* D  # The diagonal of each row's second derivative.
    cdef float* inverse_weights
    cdef int32_t* likeliest
    cdef double* traces
    cdef float* totals  # Of D, for each class.
    cdef float* scores  # Of a block.
    cdef float* means  # Each column's, under D.
    cdef float* inverse_diagonal
    cdef float* factors  # For each class, the lower triangle T with T'T = inverse(block).
    cdef float* work  # A block and two vectors.
    cdef double owed  # Nanoseconds of products that new factors might have saved.
    cdef Py_ssize_t last  # Products in the last solve.

    def __init__(self, Design Z, bint intercept, bint may_factor):
        cdef Py_ssize_t rows = (Z.m + F32_LANES) * Z.width
        self.Z, self.intercept, self.size = Z, intercept, Z.line * Z.width
        self.ridge = <float*>self.reserve(16 * self.size)
        self.moves = self.ridge + self.size
        self.means = self.moves + self.size
        self.inverse_diagonal = self.means + self.size
        self.Q = <float*>self.reserve(4 * rows)
        self.D = self.Q if Z.K == 1 else <float*>self.reserve(4 * rows)
        self.traces = <double*>self.reserve(16 * Z.m, False)
        self.inverse_weights = <float*>(self.traces + Z.m)
        self.likeliest = <int32_t*>(self.inverse_weights + Z.m)
        self.scores = <float*>self.reserve(4 * (BLOCK + 1) * Z.width)
        self.totals = self.scores + BLOCK * Z.width
        if may_factor:
            self.work = <float*>self.reserve(4 * Z.line * (Z.line * (Z.K + 1) + 2), False)
            self.factors = self.work + Z.line * (Z.line + 2)

    cdef void move_to(self, const double* curvature, const double* s) noexcept nogil:
        cdef Py_ssize_t m = self.Z.m, K = self.Z.K, width = self.Z.width, low = 0, high = m, i, k
        cdef const int32_t* order = self.Z.order
        cdef const double* traces = curvature if K == 1 else self.traces
        cdef double least = 0, total, pairs
        for i in range(m if K > 1 else 0):
            total = pairs = 0
            for k in range(K):
                pairs += total * curvature[i * width + k]
                total += curvature[i * width + k]
            self.traces[i] = pairs / total
        for i in range(m):
            least += traces[i]
        self.totals[0] = least
        least = max(NEGLIGIBLE * least / m, LEAST_CURVATURE)
        while low < high:
            if traces[order[low]] > least:
                low += 1
            else:
                high -= 1
                if low < high and traces[order[high]] > least:
                    self.Z.swap(low, high)
        self.active = low
        if K == 1:
            for i in range(low):
                self.Q[i] = <float>curvature[order[i]]
            return
        memset(self.totals, 0, width * sizeof(float))
        for i in range(low):
            self.narrow_row(i, curvature + order[i] * width, 1 / s[order[i]])

    cdef inline void narrow_row(self, Py_ssize_t i, const double* c, float inverse) noexcept nogil:
        cdef Py_ssize_t width = self.Z.width, top = 0, k
        cdef float* q = self.Q + i * width
        cdef float* d = self.D + i * width
        cdef double largest = 0
        cdef f32v others = splat32(0), own
        for k from 0 <= k < width by F64_LANES:
            narrow(q + k, max64(widen(c + k), splat64(LEAST_CURVATURE)))
        for k in range(self.Z.K):
            top = scalar_index(k if c[k] > largest else top)
            largest = max(largest, c[k])
        for k from 0 <= k < width by F32_LANES:
            own = (<f32v*>(q + k))[0]
            others = others + without_lane(own, top - k)
        others = splat32(sum32(others))  # 1 - p would lose its digits near 1.
        for k from 0 <= k < width by F32_LANES:
            own = (<f32v*>(q + k))[0]
            own *= with_lane(splat32(1) - own * inverse, top - k, others * inverse)
            (<f32v*>(d + k))[0] = own
            (<f32v*>(self.totals + k))[0] += own
        self.likeliest[i], self.inverse_weights[i] = top, inverse

    cdef void multiply(self, const float* v, float* out) noexcept nogil:
        cdef Py_ssize_t width = self.Z.width, first = 0, count, i
        cdef float* z = self.scores
        cdef const float* ridge = self.ridge
        cdef const float* Q
        for i in range(self.size):
            out[i] = ridge[i] * v[i]
        while first < self.active:
            count, Q = min(self.Z.block, self.active - first), self.Q + first * width
            self.Z.forward(first, count, v, z)
            if width == 1:
                for i in range(count):
                    z[i] *= Q[i]
            else:
                for i in range(count):
                    softmax_product(
                        z + i * width, <const f32v*>(Q + i * width), width // F32_LANES,
                        self.likeliest[first + i], self.inverse_weights[first + i],
                    )
            self.Z.backward(first, count, z, out, False)
            first += count
        if not self.intercept:
            memset(out + self.Z.n * width, 0, width * sizeof(float))

    cdef double product_cost(self) noexcept nogil:
        """Rough nanoseconds, as are the other costs."""
        cdef double vectors = whole(self.Z.K, F32_LANES) // F32_LANES, entry
        if self.Z.sparse:
            entry = 0.8 + 0.5 * vectors
        else:
            entry = 0.11 if self.Z.K == 1 else 0.25 + 0.3 * vectors
        return self.active * (entry * self.Z.entries / self.Z.m + 2 + 2 * vectors) + 0.5 * self.size

    cdef double sample_size(self) noexcept nogil:
        cdef double rows = min(ROWS_PER_COLUMN * self.Z.n + LEAST_ROWS, OVERSAMPLING * self.active)
        return rows * SPARSE_SAMPLE if self.Z.sparse else rows

    cdef double factor_cost(self) noexcept nogil:
        cdef double n = self.Z.line, length = <double>self.Z.entries / self.Z.m
        cdef double row = length * (3 + length / 3) if self.Z.sparse else n * (0.5 + n / 70)
        cdef double rows = min(self.sample_size(), self.active * min(1.0, 3.0 / self.Z.K))
        return self.Z.K * (rows * row + self.active + n * (40 + n * (0.6 + n / 90)))

    cdef Py_ssize_t prepare(self, const double* center) noexcept nogil:
        """Choose a preconditioner, and return how many products are worth taking with it.

        Factors are renewed once the products that they might have saved have cost as much.
        """
        cdef double product = self.product_cost(), factoring = self.factor_cost()
        cdef double solve = 0.09 * self.Z.K * self.Z.line * (self.Z.line + 16)
        cdef double fewest = (1 if self.Z.K == 1 else 3) * (product + solve)
        self.owed = max(self.owed + self.last * (product + solve * self.factored) - fewest, 0.0)
        if self.factors and self.owed + product > factoring:
            self.owed, self.factored = 0, self.factor()
        if not self.factored:
            self.find_diagonal(center, self.last > SHORT_SOLVE)
        if not self.factors:
            return MOST_PRODUCTS
        return <Py_ssize_t>min(10 + (factoring + 4 * fewest) / product, MOST_PRODUCTS)

    cdef void find_diagonal(self, const double* center, bint exact) noexcept nogil:
        """That of each block once the intercept is eliminated. Unless `exact`, it is as if every row
        had the mean curvature."""
        cdef Py_ssize_t n = self.Z.n, width = self.Z.width, first = 0, count, j, k
        cdef float* means = self.means
        cdef float* diagonal = self.inverse_diagonal
        cdef const float* totals = self.totals
        cdef float mean, square
        if exact:
            memset(means, 0, 2 * self.size * sizeof(float))
            while first < self.active:
                count = min(self.Z.block, self.active - first)
                self.Z.backward(first, count, self.D + first * width, means, False)
                self.Z.backward(first, count, self.D + first * width, diagonal, True)
                first += count
        for j in range(n):
            for k in range(width):
                if exact:
                    mean = means[j * width + k] * self.intercept / (totals[k] + <float>1e-18)
                    square = diagonal[j * width + k]
                    square = max(square - mean * mean * totals[k], <float>JITTER * square)
                else:
                    mean, square = <float>center[j], totals[k]
                means[j * width + k], diagonal[j * width + k] = mean, square
        for k in range(width):
            means[n * width + k], diagonal[n * width + k] = 0, totals[k]
        memset(diagonal + (n + 1) * width, 0, (self.size - (n + 1) * width) * sizeof(float))
        for j in range(self.size):
            diagonal[j] = self.moves[j] / (diagonal[j] + self.ridge[j] + <float>1e-18)

    cdef bint factor(self) noexcept nogil:
        cdef Py_ssize_t line = self.Z.line, width = self.Z.width, k, j
        cdef float* H = self.work
        for k in range(self.Z.K):
            self.sample_block(k, H)
            for j in range(line):
                H[j * line + j] *= 1 + JITTER
                H[j * line + j] += self.ridge[j * width + k] if self.moves[j * width + k] else 1e15
            if not invert_factor(H, line, whole(self.Z.n + 1, 4), self.factors + k * line * line):
                self.factors = NULL
                return False
        return True

    cdef void sample_block(self, Py_ssize_t k, float* H) noexcept nogil:
        """By systematic sampling in proportion to the curvature."""
        cdef int32_t places[BLOCK]
        cdef float weights[BLOCK]
        cdef Py_ssize_t count = 0, i
        cdef float unit = self.totals[k] / self.sample_size(), weight
        cdef double inverse = 1 / max(<double>unit, 1e-300), reached = 0.5
        cdef int64_t taken = 0
        memset(H, 0, self.Z.line * self.Z.line * sizeof(float))
        for i in range(self.active):
            weight = self.D[i * self.Z.width + k]
            reached += min(weight * inverse, 1.0)
            places[count], weights[count] = i, max(weight, unit)
            count += <int64_t>reached > taken
            taken = <int64_t>reached
            if count == BLOCK or i == self.active - 1:
                self.Z.add_gram(places, weights, count, H)
                count = 0

    cdef void precondition(self, const float* r, float* out) noexcept nogil:
        cdef Py_ssize_t width = self.Z.width, j, k
        cdef f32v total
        if self.factored:
            self.solve_blocks(r, out)
        else:
            self.solve_diagonal(r, out)
        if width == 1:
            return
        # A change that is common to the classes alters no loss, so an optimum has none.
        for j from 0 <= j < (self.Z.n + 1) * width by width:
            total = splat32(0)
            for k from j <= k < j + width by F32_LANES:
                total = total + (<f32v*>(out + k))[0]
            total = splat32(sum32(total) / self.Z.K)
            for k from j <= k < j + width by F32_LANES:
                (<f32v*>(out + k))[0] -= total * (<f32v*>(self.moves + k))[0]

    cdef void solve_diagonal(self, const float* r, float* out) noexcept nogil:
        cdef Py_ssize_t width = self.Z.width, last = self.Z.n * width, step = max(width, F32_LANES)
        cdef Py_ssize_t j, k
        cdef const float* means = self.means
        cdef const float* inverse = self.inverse_diagonal
        cdef f32v own, total, mean, v
        for k from 0 <= k < step by F32_LANES:
            own = splat32(r[last]) if width == 1 else (<const f32v*>(r + last + k))[0]
            total = splat32(0)
            for j from k <= j < self.size by step:
                mean = (<const f32v*>(means + j))[0]
                v = ((<const f32v*>(r + j))[0] - mean * own) * (<const f32v*>(inverse + j))[0]
                (<f32v*>(out + j))[0] = v
                total = total + mean * v
            if width == 1:
                out[last] -= sum32(total)
            else:
                (<f32v*>(out + last + k))[0] -= total

    cdef void solve_blocks(self, const float* r, float* out) noexcept nogil:
        cdef Py_ssize_t line = self.Z.line, width = self.Z.width, n = self.Z.n + 1, j, k, vectors
        cdef float* b = self.work + line * line
        cdef float* x = b + line
        cdef const float* T
        cdef float half[4]
        for k in range(self.Z.K):
            for j in range(line):
                b[j], x[j] = r[j * width + k], 0
            for j from 0 <= j < n by 4:
                T, vectors = self.factors + (k * line + j) * line, j // F32_LANES + 1
                half[0] = half[1] = half[2] = half[3] = 0
                add_dots(T, line, 4, vectors, b, half)
                add_sums(T, line, 4, vectors, half, x)
            for j in range(line):
                out[j * width + k] = x[j] * self.moves[j * width + k]


cdef bint invert_factor(float* H, Py_ssize_t line, Py_ssize_t n, float* T) noexcept nogil:
    """The row operations that turn H into its Cholesky factor U turn the identity into the inverse
    T of U'. Only H's upper triangle is read. It becomes -U, so that every product adds."""
    cdef Py_ssize_t top, i, l, j, start, stop
    cdef float* row
    cdef float* inverse_row
    cdef float pivot
    cdef float least[4]
    cdef f32v factor
    for i in range(n):
        for j in range(i - i % F32_LANES, line):
            H[i * line + j] = -H[i * line + j]
    for top from 0 <= top < n by 4:
        start = top - top % F32_LANES
        stop = start + F32_LANES
        for i in range(4):
            least[i] = -JITTER * H[(top + i) * (line + 1)]
            memset(T + (top + i) * line, 0, min(stop + 2 * F32_LANES, line) * sizeof(float))
            T[(top + i) * (line + 1)] = 1
        add_product(
            H + top, 1, line, H + start, H + top * line + start, line, 4, top,
            (line - start) // F32_LANES,
        )
        for j from 0 <= j < top by 3 * F32_LANES:
            add_product(
                H + j * line + top, 1, line, T + j * line + j, T + top * line + j, line, 4, top - j,
                min(3, (stop - j) // F32_LANES),
            )
        for i in range(top, top + 4):
            row, inverse_row = H + i * line, T + i * line
            for l in range(top, i):
                factor = splat32(H[l * line + i])
                for j from start <= j < line by F32_LANES:
                    (<f32v*>(row + j))[0] += factor * (<f32v*>(H + l * line + j))[0]
                for j from 0 <= j < stop by F32_LANES:
                    (<f32v*>(inverse_row + j))[0] += factor * (<f32v*>(T + l * line + j))[0]
            pivot = max(-row[i], least[i - top])
            if not 0 < pivot < INFINITY:
                return False
            factor = splat32(1 / sqrtf(pivot))
            for j from start <= j < line by F32_LANES:
                (<f32v*>(row + j))[0] *= factor
            for j from 0 <= j < stop by F32_LANES:
                (<f32v*>(inverse_row + j))[0] *= factor
    return True
