# A Cholesky factor U'U = (H + diag(l2) + damping diag(H))[order, order], kept up to date as the
# support changes. A coordinate that leaves makes a hole, whose row is 0. Included by coordinate.pyx.

cdef extern from *:
    """
    /* `panel_width` as a constant. */
    #define PANEL (2 * F64_LANES > VECTOR_REGISTERS / 4 ? 2 * F64_LANES : VECTOR_REGISTERS / 4)
    #define PANEL_VECTORS (PANEL / F64_LANES)
    """
    enum: PANEL, PANEL_VECTORS

cdef enum:
    LINE = 64  # Bytes.


@cython.final
cdef class Factor:
    cdef double[::1] space
    cdef double* U  # Within `space`, in panels.
    cdef double[::1] inverse  # Of the diagonal, or 0 at a hole.
    cdef Py_ssize_t[::1] order  # The coordinate at each place of the factor.
    cdef unsigned char[::1] member  # Whether each coordinate has a place.
    cdef double[::1] l2  # The l2 that each place was factored with.
    cdef double[:, ::1] work  # Scratch vectors: six for a Newton step, and two for rotations.
    cdef Py_ssize_t size  # With the holes.
    cdef Py_ssize_t holes
    cdef double damping  # Keeps the factor definite where columns are dependent.
    cdef double credit  # Cycles spent on sweeps since the last Newton step.

    def __init__(self, double damping):
        self.damping = damping
        self.space = self.l2 = self.inverse = np.zeros(0)
        self.order, self.member = np.zeros(0, np.intp), np.zeros(0, np.uint8)

    cdef widen_to(self, Py_ssize_t k):
        """Allow for k coordinates, and as many holes."""
        cdef Py_ssize_t places = 3 * k + PANEL
        if 2 * k + PANEL > self.member.shape[0]:
            self.order, self.l2 = grown(self.order, places), grown(self.l2, places)
            self.member, self.inverse = grown(self.member, places), grown(self.inverse, places)
            self.work = np.empty((8, places))

    cdef int reserve(self, Py_ssize_t size) except -1 nogil:
        cdef double* old = self.U
        if panel_start(old, padded(old, size)) + LINE > self.space.shape[0]:
            with gil:
                kept = self.space
                self.space = np.empty(panel_start(old, padded(old, 3 * size // 2)) + LINE)
                self.U = &self.space[(-<uintptr_t>&self.space[0]) % LINE // sizeof(double)]
                if self.size:
                    memmove(self.U, old, panel_start(old, padded(old, self.size)) * sizeof(double))
        return 0

    cdef inline double* column(self, Py_ssize_t p) noexcept nogil:
        """Its entries lie PANEL apart."""
        return self.U + panel_start(self.U, p - p % PANEL) + p % PANEL

    cdef void truncate(self, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t p
        for p in range(size, self.size):
            if self.inverse[p] != 0:
                self.member[self.order[p]] = False
            else:
                self.holes -= 1
        self.size = size

    cdef void remove(self, Py_ssize_t p) noexcept nogil:
        """Make place p a hole. Givens rotations fold its row into those below."""
        cdef Py_ssize_t first, i, v
        cdef double* cosines = &self.work[6, 0]
        cdef double* sines = &self.work[7, 0]
        cdef double* panel
        cdef f64v x[PANEL_VECTORS]
        cdef f64v* row
        cdef f64v old
        cdef double a, b
        self.member[self.order[p]], self.inverse[p] = False, 0
        self.holes += 1
        for first from p - p % PANEL <= first < self.size by PANEL:
            panel = self.column(first)
            memcpy(x, panel + p * PANEL, sizeof(x))
            memset(panel + p * PANEL, 0, sizeof(x))
            for i in range(p + 1, min(first + PANEL, self.size)):
                if i >= first:
                    cosines[i], sines[i] = 1, 0
                    if self.inverse[i] != 0:
                        a, b = panel[i * PANEL + i - first], (<double*>x)[i - first]
                        self.inverse[i] = 1 / sqrt(a * a + b * b)
                        cosines[i], sines[i] = a * self.inverse[i], b * self.inverse[i]
                row = <f64v*>(panel + i * PANEL)
                for v in range(PANEL_VECTORS):
                    old = row[v]
                    row[v] = cosines[i] * old + sines[i] * x[v]
                    x[v] = cosines[i] * x[v] - sines[i] * old

    cdef void close_holes(self) noexcept nogil:
        cdef Py_ssize_t* sources = <Py_ssize_t*>&self.work[6, 0]
        cdef Py_ssize_t size = 0, p, i
        cdef double* old
        cdef double* new
        for p in range(self.size):
            if self.inverse[p] != 0:
                sources[size], old, new = p, self.column(p), self.column(size)
                for i in range(size + 1 if size < p else 0):
                    new[i * PANEL] = old[sources[i] * PANEL]
                self.order[size], self.l2[size] = self.order[p], self.l2[p]
                self.inverse[size] = self.inverse[p]
                size += 1
        self.size, self.holes = size, 0
        self.pad()

    cdef void pad(self) noexcept nogil:
        """Fill the last panel with columns of zeros."""
        cdef Py_ssize_t p, i
        for p in range(self.size, padded(self.U, self.size)):
            for i in range(self.size):
                self.column(p)[i * PANEL] = 0

    cdef void solve(self, double* x) noexcept nogil:
        memset(x + self.size, 0, (padded(self.U, self.size) - self.size) * sizeof(double))
        substitute(self.U, &self.inverse[0], self.size, x)


cdef grown(values, Py_ssize_t length):
    old = np.asarray(values)
    new = np.zeros(length, old.dtype)
    new[:len(old)] = old
    return new


cdef void append(
    Factor factor, const real[:, :] H, const double* l2, Py_ssize_t stop
) noexcept nogil:
    """Factor one more panel, of the places size:stop, whose coordinates are already in `order`."""
    cdef Py_ssize_t first = factor.size, i, p, j
    cdef double* panel = factor.column(first)
    cdef const Py_ssize_t* order = &factor.order[0]
    cdef const real* rows[PANEL]
    cdef double damping[PANEL]
    for p in range(PANEL):
        rows[p] = &H[order[min(first + p, stop - 1)], 0]
    for i in range(stop):
        for p in range(PANEL):
            panel[i * PANEL + p] = rows[p][order[i]]
    memset(panel + stop * PANEL, 0, (first + PANEL - stop) * PANEL * sizeof(double))
    for p in range(first, stop):
        j = order[p]
        factor.member[j], factor.l2[p] = True, l2[j]
        damping[p - first] = factor.damping * H[j, j] + 1e-300
        panel[p * PANEL + p - first] += l2[j] + damping[p - first]
    factor.size = stop
    factor.pad()
    eliminate(factor.U, &factor.inverse[0], stop, first, 0, damping)
    for p in range(first, stop):
        if factor.inverse[p] == 0:  # Its pivot was not finite.
            factor.member[order[p]] = False
            factor.holes += 1
