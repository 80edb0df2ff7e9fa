# Part of stochastic.pyx: the problems of several classes, each in a lane of the same vectors.

cdef extern from "class_lanes.h" nogil:
    void dense_lane_dots(
        const double* z, int64_t width, double threshold, const double* x, int64_t n, int rows,
        double* out,
    )
    void dense_lane_adds(
        double* z, int64_t width, const double* x, int64_t n, int rows, const double* slopes,
        double factor,
    )
    void sparse_lane_dots(
        const double* z, double threshold, const int64_t* at, const double* x, int64_t count,
        double* out,
    )
    void sparse_lane_adds(
        double* z, const int64_t* at, const double* x, int64_t count, const double* slopes,
        double factor,
    )
    void lane_labels(
        const double* positive, const double* boost, const double* intercepts, double scale,
        double label, double weight, double* p, double* y, double* weights,
    )
    void lane_weigh(
        const double* weights, const double* p, const double* values, double* slopes,
        double* running, double* check,
    )
    bint lane_intercepts(
        double* intercepts, const double* slopes, int64_t width, int rows, double rate
    )

cdef enum:
    SHORT_ROW = 16  # Entries that are added sooner than a branch on zero slopes is mispredicted.

cdef struct Lanes:
    Py_ssize_t width, n_centred
    const double* h  # NULL if it is the same for all the columns
    const double* center
    const Py_ssize_t* centred
    int64_t* at  # A step's entries: their places in z,
    double* entries  # their values less the centre,
    double* scaled  # and those over h + decay.
    double* positive
    double* boost
    double* intercepts
    double* running
    double* scores  # a line for each row of a step
    double* slopes


cdef inline Py_ssize_t list_entries(
    const Lanes* L, const Rows* X, const Visits* v, Py_ssize_t k, double decay, Py_ssize_t end,
    real* R, index* _,
) noexcept nogil:
    """Write visit k's entries from `end` on, and return their end."""
    cdef const index* starts = <const index*>X.indptr
    cdef const index* columns = <const index*>X.indices
    cdef const real* x = <const real*>X.values
    cdef Py_ssize_t i = v.order[k], j, p
    cdef f64v d
    if starts == NULL:
        x = dense_row(X, v, k, R)
        fetch(dense_row(X, v, k + NEAR, R), X.n * sizeof(real))
        for j from 0 <= j < X.n by F64_LANES:
            d = widen(x + j) if j + F64_LANES <= X.n else head(x + j, X.n - j)
            (<f64v*>(L.entries + end + j))[0] = d = d - widen(L.center + j)
            if L.h:
                (<f64v*>(L.scaled + end + j))[0] = quotient(d, widen(L.h + j) + decay)
        return end + X.n
    for p in range(starts[i], starts[i + 1] + L.n_centred):
        j = scalar_index(columns[p]) if p < starts[i + 1] else L.centred[p - starts[i + 1]]
        L.at[end] = j * L.width
        L.entries[end] = x[p] if p < starts[i + 1] else -L.center[j]
        if L.h:
            L.scaled[end] = L.entries[end] / (L.h[j] + decay)
        end += 1
    for p in range(end, end + GROUP):
        L.at[p] = 0
        L.entries[p] = L.scaled[p] = 0
    return (end + GROUP - 1) & -<Py_ssize_t>GROUP


cdef inline bint step_in_lanes(
    Iterate joined, const Lanes* L, const Rows* X, Visits* v, const Loss* f, Py_ssize_t start,
    int rows, double rate, real* R, index* I,
) noexcept nogil:
    """One step on that many visits. Were their losses finite?"""
    cdef double* z = joined.w.z
    cdef double threshold = joined.w.threshold, factor
    cdef double y[GROUP]
    cdef double weights[GROUP]
    cdef double values[GROUP]
    cdef double check[GROUP]
    cdef Py_ssize_t ends[GROUP + 1]
    cdef Py_ssize_t width = L.width, k, i, c, at
    ends[0] = 0
    for k in range(rows):
        scout(X, v, start + k, R, I)
        ends[k + 1] = list_entries(L, X, v, start + k, joined.w.decay, ends[k], R, I)
    if X.indptr == NULL:
        for c from 0 <= c < width by GROUP:
            dense_lane_dots(z + c, width, threshold, L.scaled, X.n, rows, L.scores + c)
    else:
        for k in range(rows):
            for c from 0 <= c < width by GROUP:
                sparse_lane_dots(
                    z + c, threshold, L.at + ends[k], L.scaled + ends[k], ends[k + 1] - ends[k],
                    L.scores + k * width + c,
                )
    for k in range(rows):
        i = v.order[start + k]
        check[0] = check[1] = check[2] = check[3] = 0
        for c from 0 <= c < width by GROUP:
            at = k * width + c
            lane_labels(
                L.positive + c, L.boost + c, L.intercepts + c, joined.w.scale, X.y[i], X.weights[i],
                L.scores + at, y, weights,
            )
            group_values(f, y, L.scores + at, values, L.slopes + at)
            lane_weigh(weights, L.scores + at, values, L.slopes + at, L.running + c, check)
        if not isfinite((check[0] + check[1]) + (check[2] + check[3])):
            v.failed = i
            for at in range(k * width, (k + 1) * width):
                if not fabs(L.scores[at]) <= fabs(v.prediction):
                    v.prediction = L.scores[at]
            return False
    factor = -joined.pay_penalties(rows * rate) / rows
    rate *= joined.intercept_rate
    if X.indptr == NULL:
        for c from 0 <= c < width by GROUP:
            if lane_intercepts(L.intercepts + c, L.slopes + c, width, rows, rate) | (X.n <= SHORT_ROW):
                dense_lane_adds(z + c, width, L.entries, X.n, rows, L.slopes + c, factor)
        return True
    for k in range(rows):
        i = ends[k + 1] - ends[k]
        for c from 0 <= c < width by GROUP:
            at = k * width + c
            if lane_intercepts(L.intercepts + c, L.slopes + at, width, 1, rate) | (i <= SHORT_ROW):
                sparse_lane_adds(z + c, L.at + ends[k], L.entries + ends[k], i, L.slopes + at, factor)
    return True


cdef void descend_in_lanes(
    Iterates self, const Rows* rows, Visits* v, const Loss* loss, const Schedule* schedule,
    double first, double tick, Py_ssize_t hold, real* R, index* I,
) noexcept nogil:
    cdef Rows X = rows[0]  # Local copies, which no store to z can change.
    cdef Loss f = loss[0]
    cdef Lanes L = self.lanes
    cdef Py_ssize_t start = 0, held = 0
    cdef double rate = 0
    cdef bint finite = True
    while finite and start < v.count:
        if held == 0:
            rate = rate_at(schedule, first + tick * start)
            held = hold
        held -= 1
        if rate >= schedule.group_below:
            finite = step_in_lanes(self.joined, &L, &X, v, &f, start, 1, rate, R, I)
            start += 1
        elif start + GROUP <= v.count:
            finite = step_in_lanes(self.joined, &L, &X, v, &f, start, GROUP, rate, R, I)
            start += GROUP
        else:
            step_in_lanes(self.joined, &L, &X, v, &f, start, v.count - start, rate, R, I)
            return


@cython.final
cdef class Iterates:
    cdef readonly Iterate joined
    cdef readonly object coef, intercept
    cdef Lanes lanes
    cdef object _running, _arrays  # These own the memory that the lanes point to.

    def __init__(
        self, coef, intercept, h, center, bint sparse, double l1, double l2, double intercept_rate,
        losses,
    ):
        classes, n = coef.shape
        cdef Py_ssize_t width = (classes + GROUP - 1) // GROUP * GROUP
        table = np.zeros((n, width))
        table[:, :classes] = coef.T
        repeated = h if len(h) == 1 else np.repeat(h, width)
        self.joined = Iterate(table.ravel(), 0, repeated, None, False, l1, l2, intercept_rate)
        self.coef = self.joined.coef.reshape(table.shape)[:, :classes].T
        lines = np.zeros((4 + 2 * GROUP, width))
        lines[:2] = -1
        lines[:2, :classes] = [loss.positive for loss in losses], [loss.boost for loss in losses]
        lines[2, :classes] = intercept
        self.intercept, self._running = lines[2:4, :classes]
        columns = np.ones((2, n + PADDING))
        columns[0, :n] = h
        columns[1, :n] = 0 if center is None else center
        centred = np.flatnonzero(columns[1, : n + 1])  # Its last entry keeps it from being empty.
        room = GROUP * (n + len(centred) + PADDING)
        cdef double[:, ::1] line = lines, column = columns, entries = np.empty((2, room))
        cdef int64_t[::1] at = np.empty(room, np.int64)
        cdef Py_ssize_t[::1] listed = centred
        self._arrays = lines, columns, centred, entries, at
        self.lanes = Lanes(
            width, len(centred) - 1, &column[0, 0], &column[1, 0], &listed[0], &at[0],
            &entries[0, 0], &entries[1, 0], &line[0, 0], &line[1, 0], &line[2, 0], &line[3, 0],
            &line[4, 0], &line[4 + GROUP, 0],
        )
        if len(h) == 1:
            self.lanes.h = NULL
            self.lanes.scaled = self.lanes.entries

    def descend(
        self, Examples examples, const Py_ssize_t[::1] order, loss, schedule,
        double first, double tick, Py_ssize_t hold,
    ):
        cdef const Rows* X = &examples.X
        cdef Visits v = Visits(&order[0], order.shape[0], -1, 0)
        cdef Loss f = read_loss(loss)
        cdef Schedule s = read_schedule(schedule)
        self._running[:] = 0
        with nogil:
            if X.single and X.narrow:
                descend_in_lanes(self, X, &v, &f, &s, first, tick, hold, F32, I32)
            elif X.single:
                descend_in_lanes(self, X, &v, &f, &s, first, tick, hold, F32, I64)
            elif X.narrow:
                descend_in_lanes(self, X, &v, &f, &s, first, tick, hold, F64, I32)
            else:
                descend_in_lanes(self, X, &v, &f, &s, first, tick, hold, F64, I64)
        return self._running.copy(), v.failed, v.prediction

    def settle(self, double carry=0):
        self.joined.settle(carry)
        cdef Py_ssize_t width = self.lanes.width, j, c
        result = np.zeros(width)
        cdef double[::1] out = result
        cdef const double* w = &self.joined._coef[0]
        cdef double l1 = self.joined.l1, half = self.joined.l2 / 2
        with nogil:
            for j from 0 <= j < self.joined.n by width:
                for c in range(width):
                    out[c] += fabs(w[j + c]) * (l1 + half * fabs(w[j + c]))
        return result[: len(self.intercept)]
