# The Hessian at a point in float32, and preconditioners from its blocks within each class.
# Included by logistic_newton.pyx.

cdef enum:
    MOST_PRODUCTS = 250  # In one step, which bounds a call,
    CALL = 250000000  # as these nanoseconds of them do.
    OWN_PRODUCTS = 3  # What a solve takes with a fresh factor for each class,
    SHARED_PRODUCTS = 4  # and with one that they share.
    PANEL = 32  # Rows of a factor that share one reading of those above.
    SHORT_SOLVE = 4  # Products, up to which finding the true diagonal would not repay its own two.
    # A block is sampled from so many rows for each column, and so many more.
    ROWS_PER_COLUMN = 8
    LEAST_ROWS = 200
    OVERSAMPLING = 4  # Rows with under the mean curvature over this are always thinned.
    SPARSE_SAMPLE = 32  # Times as many sparse rows, since a few may be all that a column has.

cdef enum:
    FIND_TRACES, NARROW, MULTIPLY, WEIGH, WEIGH_SQUARES, SAMPLE, FACTOR, SOLVE

cdef double NEGLIGIBLE = 3e-4  # Of the mean curvature. Products skip the rows that have less.
# With more columns than rows, many eigenvalues are the ridge's alone. Counting only this share of
# the loss's diagonal keeps them together.
cdef double WIDE_SHARE = 0.15
cdef double JITTER = 1e-5  # On a block's diagonal, it outweighs the rounding.
cdef double HELD = 1e15  # The curvature that holds a coefficient at 0.
cdef double LEAST_CURVATURE = 1e-20  # Products of less would be subnormal, which is slow.


@cython.final
cdef class Hessian(Owner):
    cdef Design Z
    cdef Py_ssize_t size  # Of a vector of coefficients.
    cdef Py_ssize_t active  # The first so many rows in Z's order have nearly all the curvature.
    cdef bint intercept
    cdef Py_ssize_t factored, most_factors  # 0, 1 or K.
    cdef float* ridge  # For each coefficient.
    cdef float* moves  # 1 for a coefficient that may, and 0 for the others and the padding.
    cdef float* Q  # s p, or for two classes s p (1 - p).
    cdef float* D  # The diagonal of each row's second derivative.
    cdef float* inverse_weights
    cdef int32_t* likeliest
    cdef double* traces
    cdef float* totals  # Of D, for each class.
    cdef float* means  # Each column's, under D.
    cdef float* inverse_diagonal
    cdef float* factors  # For each class, the lower triangle T with T'T = inverse(block).
    cdef float* solutions  # Class by class, so that threads write to separate cache lines.
    cdef float* typical  # The mean of D over the classes.
    cdef double owed, owed_shared  # Nanoseconds of products that new factors might have saved.
    cdef Py_ssize_t last  # Products in the last solve.
    cdef const double* curvature  # These four are the arguments of a shared pass.
    cdef const double* s
    cdef const float* given
    cdef float* out

    def __init__(self, Design Z, bint intercept, Py_ssize_t most_factors):
        cdef Py_ssize_t rows = (Z.m + F32_LANES) * Z.width, k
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
        self.totals = <float*>self.reserve(4 * Z.width)
        self.most_factors = most_factors
        if most_factors:
            self.factors = <float*>self.reserve(4 * Z.line * Z.line * most_factors, False)
            self.solutions = <float*>self.reserve(4 * Z.line * Z.K)
            self.typical = <float*>self.reserve(4 * Z.m, False)
            for k in range(Z.crew.size):
                Z.crew.parts[k].square = <float*>self.reserve(4 * Z.line * (Z.line + 1), False)

    cdef void work(self, int task, Part* part) noexcept nogil:
        cdef Py_ssize_t k
        cdef float mean = 0
        if task == FIND_TRACES:
            self.find_traces(part)
        elif task == NARROW:
            self.narrow_rows(part)
        elif task == MULTIPLY:
            self.multiply_rows(part)
        elif task == WEIGH or task == WEIGH_SQUARES:
            self.weigh_rows(part, task == WEIGH_SQUARES)
        elif task == SAMPLE:
            for k in range(self.Z.K):
                mean += self.totals[k] / self.Z.K
            self.sample_block(part, self.typical, 1, mean, part.number, self.Z.crew.size)
        else:
            part.totals[0] = 0
            for k from part.number <= k < self.Z.K by self.Z.crew.size:
                if task == SOLVE:
                    self.solve_block(part, k)
                else:
                    self.sample_block(part, self.D + k, self.Z.width, self.totals[k], 0, 1)
                    part.totals[0] += not self.factor_block(part.square, k)

    cdef void move_to(self, const double* curvature, const double* s) noexcept nogil:
        cdef Py_ssize_t m = self.Z.m, low = 0, high = m, i
        cdef const int32_t* order = self.Z.order
        cdef const double* traces = curvature if self.Z.K == 1 else self.traces
        cdef double least = 0
        self.curvature, self.s = curvature, s
        if self.Z.K > 1:
            self.Z.crew.share(self, FIND_TRACES)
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
        if self.Z.K == 1:
            for i in range(low):
                self.Q[i] = <float>curvature[order[i]]
            return
        self.out = <float*>memset(self.totals, 0, self.Z.width * sizeof(float))
        self.Z.crew.share(self, NARROW)
        self.Z.crew.collect(self.totals, self.Z.width)

    cdef void find_traces(self, Part* part) noexcept nogil:
        cdef Py_ssize_t m = self.Z.m, parts = self.Z.crew.size, i, k
        cdef const double* c
        cdef double total, pairs
        for i in range(m * part.number // parts, m * (part.number + 1) // parts):
            c, total, pairs = self.curvature + i * self.Z.width, 0, 0
            for k in range(self.Z.K):
                pairs += total * c[k]
                total += c[k]
            self.traces[i] = pairs / total

    cdef void narrow_rows(self, Part* part) noexcept nogil:
        cdef Py_ssize_t m = self.active, parts = self.Z.crew.size, i
        cdef float* totals = self.Z.crew.sums(part, self.out, self.Z.width)
        for i in range(m * part.number // parts, m * (part.number + 1) // parts):
            self.narrow_row(i, totals)

    cdef inline void narrow_row(self, Py_ssize_t i, float* totals) noexcept nogil:
        cdef const double* c = self.curvature + self.Z.order[i] * self.Z.width
        cdef float inverse = 1 / self.s[self.Z.order[i]]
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
            (<f32v*>(totals + k))[0] += own
        self.likeliest[i], self.inverse_weights[i] = top, inverse

    cdef void multiply(self, const float* v, float* out) noexcept nogil:
        cdef const float* ridge = self.ridge
        cdef Py_ssize_t j
        for j in range(self.size):
            out[j] = ridge[j] * v[j]
        self.given = v
        self.add_up(MULTIPLY, out)
        if not self.intercept:
            memset(out + self.Z.n * self.Z.width, 0, self.Z.width * sizeof(float))

    cdef void add_up(self, int task, float* out) noexcept nogil:
        self.out = out
        self.Z.crew.share(self, task)
        self.Z.crew.collect(out, self.size)

    cdef void multiply_rows(self, Part* part) noexcept nogil:
        cdef Py_ssize_t width = self.Z.width, first, count, i
        cdef float* out = self.Z.crew.sums(part, self.out, self.size)
        cdef float* z = <float*>part.scores
        cdef const float* Q
        for first from part.number * self.Z.block <= first < self.active by self.Z.hop:
            count, Q = min(self.Z.block, self.active - first), self.Q + first * width
            self.Z.forward(part, first, count, self.given, z)
            if width == 1:
                for i in range(count):
                    z[i] *= Q[i]
            else:
                for i in range(count):
                    softmax_product(
                        z + i * width, <const f32v*>(Q + i * width), width // F32_LANES,
                        self.likeliest[first + i], self.inverse_weights[first + i],
                    )
            self.Z.backward(part, first, count, z, out, False)

    cdef void weigh_rows(self, Part* part, bint squared) noexcept nogil:
        """Z'D, or the same of Z's squares."""
        cdef Py_ssize_t first, count
        cdef float* out = self.Z.crew.sums(part, self.out, self.size)
        for first from part.number * self.Z.block <= first < self.active by self.Z.hop:
            count = min(self.Z.block, self.active - first)
            self.Z.backward(part, first, count, self.D + first * self.Z.width, out, squared)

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

    cdef double factor_cost(self, Py_ssize_t count) noexcept nogil:
        """A row has curvature in about three classes."""
        cdef double n = self.Z.line, length = <double>self.Z.entries / self.Z.m
        cdef double row = length * (3 + length / 3) if self.Z.sparse else n * (0.5 + n / 70)
        cdef double rows = min(self.sample_size(), self.active * min(1.0, 3.0 / count))
        cdef double serial = self.Z.crew.size if count == 1 else 1  # The other threads wait.
        return count * (rows * row + self.active + serial * n * (40 + n * (0.6 + n / 90)))

    cdef double solve_cost(self, Py_ssize_t count) noexcept nogil:
        cdef double entry = 0.09 * count if count == self.Z.K else 0.04 * self.Z.width * count
        entry *= self.Z.crew.size if count == 1 else 1
        return entry * self.Z.line * (self.Z.line + 16)

    cdef Py_ssize_t prepare(self, const double* center) noexcept nogil:
        """Choose a preconditioner, and return how many products are worth taking with it.

        It is the diagonal, one factor that the classes share, or one for each. Factors are renewed
        once the products that they might have saved have cost as much.
        """
        cdef Py_ssize_t K = self.Z.K
        cdef double product = self.product_cost(), most = min(MOST_PRODUCTS, CALL / product + 10)
        cdef double spent = self.last * (product + self.solve_cost(self.factored))
        cdef double own = (1 if K == 1 else OWN_PRODUCTS) * (product + self.solve_cost(K))
        cdef double shared = SHARED_PRODUCTS * (product + self.solve_cost(1))
        self.owed = max(self.owed + spent - own, 0.0)
        self.owed_shared = max(self.owed_shared + spent - shared, 0.0)
        if self.most_factors == K and self.owed + product > self.factor_cost(K):
            self.owed = 0
            self.factor(K)
        elif self.most_factors and self.factored < K > 1 and not self.Z.sparse:
            if self.owed_shared + product > self.factor_cost(1):
                self.owed_shared = 0
                self.factor(1)
        if not self.factored:
            self.find_diagonal(center, self.last > SHORT_SOLVE)
        if self.most_factors and (self.owed or self.factored < self.most_factors):
            most = min(most, 10 + (self.factor_cost(self.most_factors) + 4 * own) / product)
        return <Py_ssize_t>most

    cdef void find_diagonal(self, const double* center, bint exact) noexcept nogil:
        """That of each block once the intercept is eliminated. Unless `exact`, it is as if each
        row had the mean curvature."""
        cdef Py_ssize_t n = self.Z.n, width = self.Z.width, j, k
        cdef float* means = self.means
        cdef float* diagonal = self.inverse_diagonal
        cdef const float* totals = self.totals
        cdef float share = WIDE_SHARE if n > self.Z.m else 1, mean, square
        if exact:
            memset(means, 0, 2 * self.size * sizeof(float))
            self.add_up(WEIGH, means)
            self.add_up(WEIGH_SQUARES, diagonal)
        for j in range(n):
            for k in range(width):
                if exact:
                    mean = means[j * width + k] * self.intercept / (totals[k] + <float>1e-18)
                    square = diagonal[j * width + k]
                    square = max(square - mean * mean * totals[k], <float>JITTER * square)
                else:
                    mean, square = <float>center[j], totals[k]
                means[j * width + k], diagonal[j * width + k] = mean, share * square
        for k in range(width):
            means[n * width + k], diagonal[n * width + k] = 0, totals[k]
        memset(diagonal + (n + 1) * width, 0, (self.size - (n + 1) * width) * sizeof(float))
        for j in range(self.size):
            diagonal[j] = self.moves[j] / (diagonal[j] + self.ridge[j] + <float>1e-18)

    cdef void factor(self, Py_ssize_t count) noexcept nogil:
        cdef Part* parts = self.Z.crew.parts
        cdef Py_ssize_t i, k
        cdef double share = 1 if self.Z.K == 1 else 2.0 / self.Z.K
        cdef const double* traces = self.curvature if self.Z.K == 1 else self.traces
        if count == 1:
            for i in range(self.active):
                self.typical[i] = share * traces[self.Z.order[i]]
            self.Z.crew.share(self, SAMPLE)
            for k in range(1, self.Z.crew.size):
                axpy(<float>1, parts[k].square, parts.square, self.Z.line * self.Z.line)
            self.factored = self.factor_block(parts.square, 0)
        else:
            self.Z.crew.share(self, FACTOR)
            self.factored = 0 if self.Z.crew.total(0) else count
        if not self.factored:
            self.most_factors = 0

    cdef bint factor_block(self, float* H, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t line = self.Z.line, width = self.Z.width, j
        for j in range(line):
            H[j * line + j] *= 1 + JITTER
            H[j * line + j] += self.ridge[j * width + k] if self.moves[j * width + k] else HELD
        return invert_factor(H, line, whole(self.Z.n + 1, 4), self.factors + k * line * line)

    cdef void sample_block(
        self, Part* part, const float* curvature, Py_ssize_t width, float total, Py_ssize_t first,
        Py_ssize_t stride,
    ) noexcept nogil:
        """Those rows' share, by systematic sampling in proportion to the curvature."""
        cdef int32_t places[BLOCK]
        cdef float weights[BLOCK]
        cdef Py_ssize_t count = 0, i
        cdef float unit = total / self.sample_size(), weight
        cdef double inverse = 1 / max(<double>unit, 1e-300), reached = 0.5
        cdef int64_t taken = 0
        memset(part.square, 0, self.Z.line * self.Z.line * sizeof(float))
        for i from first <= i < self.active by stride:
            weight = curvature[i * width]
            reached += min(weight * inverse, 1.0)
            places[count], weights[count] = i, max(weight, unit)
            count += <int64_t>reached > taken
            taken = <int64_t>reached
            if count == BLOCK:
                self.Z.add_gram(part, places, weights, count)
                count = 0
        self.Z.add_gram(part, places, weights, count)

    cdef void precondition(self, const float* r, float* out) noexcept nogil:
        cdef Py_ssize_t width = self.Z.width, line = self.Z.line, j, k
        cdef f32v total
        if self.factored == 1 < self.Z.K:
            self.solve_shared(r, out)
        elif self.factored:
            self.given = r
            self.Z.crew.share(self, SOLVE)
            for j in range(line):
                for k in range(self.Z.K):
                    out[j * width + k] = self.solutions[k * line + j] * self.moves[j * width + k]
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

    cdef void solve_shared(self, const float* r, float* out) noexcept nogil:
        cdef Py_ssize_t line = self.Z.line, width = self.Z.width, n = whole(self.Z.n + 1, 4)
        cdef Py_ssize_t vectors = width // F32_LANES, j, rows
        cdef const float* T = self.factors
        cdef float* half = <float*>memset(self.means, 0, self.size * sizeof(float))
        memset(out, 0, self.size * sizeof(float))
        for j from 0 <= j < n by F32_LANES:
            rows = min(F32_LANES, n - j)
            add_product(T + j * line, line, 1, r, half + j * width, width, rows, j + rows, vectors)
        for j from 0 <= j < n by F32_LANES:
            add_product(
                T + j * line + j, 1, line, half + j * width, out + j * width, width,
                min(F32_LANES, n - j), n - j, vectors,
            )
        for j in range(self.size):
            out[j] *= self.moves[j]

    cdef void solve_block(self, Part* part, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t line = self.Z.line, width = self.Z.width, j, vectors
        cdef float* b = part.square + line * line
        cdef float* x = self.solutions + k * line
        cdef const float* T
        cdef float half[4]
        for j in range(line):
            b[j], x[j] = self.given[j * width + k], 0
        for j from 0 <= j <= self.Z.n by 4:
            T, vectors = self.factors + (k * line + j) * line, j // F32_LANES + 1
            half[0] = half[1] = half[2] = half[3] = 0
            add_dots(T, line, 4, vectors, b, half)
            add_sums(T, line, 4, vectors, half, x)


cdef bint invert_factor(float* H, Py_ssize_t line, Py_ssize_t n, float* T) noexcept nogil:
    """The row operations that turn H into its Cholesky factor U turn the identity into the inverse
    T of U'. Only H's upper triangle is read. It becomes -U, so that every product adds."""
    cdef Py_ssize_t first, rows, top, i, j
    cdef float least[PANEL]
    for i in range(n):
        for j in range(i - i % F32_LANES, line):
            H[i * line + j] = -H[i * line + j]
    for first from 0 <= first < n by PANEL:
        rows = min(PANEL, n - first)
        for i in range(first, first + rows):
            least[i - first] = -JITTER * H[i * line + i]
            memset(T + i * line, 0, min(first + PANEL + 2 * F32_LANES, line) * sizeof(float))
            T[i * line + i] = 1
        eliminate(H, T, line, 0, first, rows)
        for top from first <= top < first + rows by 4:
            eliminate(H, T, line, first, top, 4)
            for i in range(top, top + 4):
                if not finish_row(H, T, line, top, i, least[i - first]):
                    return False
    return True


cdef void eliminate(
    float* H, float* T, Py_ssize_t line, Py_ssize_t first, Py_ssize_t top, Py_ssize_t rows
) noexcept nogil:
    """Apply the finished rows first:top to so many rows below them."""
    cdef Py_ssize_t start = top - top % F32_LANES, j, above
    cdef const float* finished = H + first * line
    add_product(
        finished + top, 1, line, finished + start, H + top * line + start, line, rows, top - first,
        (line - start) // F32_LANES,
    )
    for j from 0 <= j < top by 3 * F32_LANES:
        above = max(first, j)  # T is a lower triangle.
        add_product(
            H + above * line + top, 1, line, T + above * line + j, T + top * line + j, line, rows,
            top - above, min(3, whole(top - j, F32_LANES) // F32_LANES),
        )


cdef inline bint finish_row(
    float* H, float* T, Py_ssize_t line, Py_ssize_t top, Py_ssize_t i, float least
) noexcept nogil:
    """Apply the rows top:i to row i, and divide it by its pivot, which is raised to `least`."""
    cdef Py_ssize_t start = top - top % F32_LANES, l, j
    cdef float* row = H + i * line
    cdef float* inverse_row = T + i * line
    cdef float pivot
    cdef f32v factor
    for l in range(top, i):
        factor = splat32(H[l * line + i])
        for j from start <= j < line by F32_LANES:
            (<f32v*>(row + j))[0] += factor * (<f32v*>(H + l * line + j))[0]
        for j from 0 <= j <= start by F32_LANES:
            (<f32v*>(inverse_row + j))[0] += factor * (<f32v*>(T + l * line + j))[0]
    pivot = max(-row[i], least)
    factor = splat32(1 / sqrtf(pivot))
    for j from start <= j < line by F32_LANES:
        (<f32v*>(row + j))[0] *= factor
    for j from 0 <= j <= start by F32_LANES:
        (<f32v*>(inverse_row + j))[0] *= factor
    return 0 < pivot < INFINITY
