# A Cholesky factor U'U = (H + diag(l2) + damping diag(H))[order, order], kept up to date as the support
# changes. Included by coordinate.pyx.

cdef enum:
    PANEL = 2 * F64_LANES  # Columns appended together, for the price of one.


cdef class Factor:
    cdef double[:, ::1] U
    cdef Py_ssize_t[::1] order  # The coordinate at each place of the factor.
    cdef unsigned char[::1] member  # Whether each coordinate has a place.
    cdef double[::1] l2  # The l2 that each place was factored with.
    cdef double[:, ::1] work  # Scratch vectors for a Newton step.
    cdef Py_ssize_t size
    cdef double damping  # Keeps the factor definite where columns are dependent.
    cdef double credit  # Cycles spent on sweeps since the last Newton step.

    def __init__(self, double damping):
        self.damping = damping
        self.U, self.l2 = np.zeros((0, 0)), np.zeros(0)
        self.order, self.member = np.zeros(0, np.intp), np.zeros(0, np.uint8)

    cdef widen_to(self, Py_ssize_t k):
        """Allow for k coordinates."""
        if k > self.member.shape[0]:
            self.order, self.l2 = grown(self.order, 2 * k), grown(self.l2, 2 * k)
            self.member, self.work = grown(self.member, 2 * k), np.empty((6, 2 * k))

    cdef int reserve(self, Py_ssize_t size) except -1 nogil:
        """Allow for that many places, and for a tile that hangs over the edge."""
        if size + PANEL + STRIP > self.U.shape[0]:
            with gil:
                capacity = (3 * size // 2 + PANEL + STRIP) // 16 * 16 + 24  # No power of two.
                U = np.zeros((capacity, capacity))
                U[:self.size, :self.size] = self.U[:self.size, :self.size]
                self.U = U
        return 0

    cdef void clear(self) noexcept nogil:
        cdef Py_ssize_t p
        for p in range(self.size):
            self.member[self.order[p]] = False
        self.size = 0

    cdef void remove(self, Py_ssize_t p) noexcept nogil:
        """Close the gap at place p; Givens rotations fold its row into those below."""
        cdef Py_ssize_t k = self.size - 1, i, j
        cdef double* above
        cdef double* below
        cdef double c, s, r, a, b
        self.member[self.order[p]] = False
        for i in range(p + 1):
            memmove(&self.U[i, p], &self.U[i, p + 1], (k - p) * sizeof(double))
        for i in range(p, k):
            above, below = &self.U[i, 0], &self.U[i + 1, 0]
            r = sqrt(above[i] * above[i] + below[i + 1] * below[i + 1])
            c, s = above[i] / r, below[i + 1] / r
            for j in range(i, k):
                a, b = above[j], below[j + 1]
                above[j], below[j] = c * a + s * b, c * b - s * a
            self.order[i], self.l2[i] = self.order[i + 1], self.l2[i + 1]
        self.size = k

    cdef void eliminate(self, Py_ssize_t stop, const double* least) noexcept nogil:
        """Turn columns size:stop, at most PANEL of them, from the matrix's into the factor's."""
        cdef Py_ssize_t k = self.size, stride = self.U.shape[1], top, i, l, v
        cdef f64v* row
        cdef double inverse
        for top from 0 <= top < stop by STRIP:
            if top:
                add_tile(-1, &self.U[0, top], &self.U[0, k], stride, top, &self.U[top, k], stride)
            for i in range(top, min(top + STRIP, stop)):
                row = <f64v*>&self.U[i, k]
                for l in range(top, i):
                    for v in range(2):
                        row[v] -= self.U[l, i] * (<f64v*>&self.U[l, k])[v]
                if i >= k:
                    self.U[i, i] = max(self.U[i, i], least[i - k])
                inverse = 1 / (self.U[i, i] if i < k else sqrt(self.U[i, i]))
                for v in range(2):
                    row[v] *= inverse
        self.size = stop

    cdef void solve(self, double* x) noexcept nogil:
        cdef Py_ssize_t k = self.size, i
        for i in range(k):
            x[i] /= self.U[i, i]
            axpy(-x[i], &self.U[i, i + 1], x + i + 1, k - i - 1)
        for i in range(k - 1, -1, -1):
            x[i] = (x[i] - dot64(&self.U[i, i + 1], x + i + 1, k - i - 1)) / self.U[i, i]


cdef grown(values, Py_ssize_t length):
    old = np.asarray(values)
    new = np.zeros(length, old.dtype)
    new[:len(old)] = old
    return new


cdef void append(
    Factor factor, const real[:, :] H, const double* l2, Py_ssize_t stop
) noexcept nogil:
    """Factor the places size:stop, whose coordinates are already in `order`."""
    cdef Py_ssize_t k = factor.size, i, p, j
    cdef double damping[PANEL]
    for i in range(stop + STRIP):
        memset(&factor.U[i, k], 0, PANEL * sizeof(double))
        if i < stop:
            for p in range(k, stop):
                factor.U[i, p] = H[factor.order[p], factor.order[i]]
    for p in range(k, stop):
        j = factor.order[p]
        factor.member[j], factor.l2[p] = True, l2[j]
        damping[p - k] = factor.damping * H[j, j]
        factor.U[p, p] += l2[j] + damping[p - k]
    factor.eliminate(stop, damping)
