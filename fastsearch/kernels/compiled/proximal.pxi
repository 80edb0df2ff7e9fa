# Proximal Newton steps on a working set's dense columns, from alpha to alpha. Included by
# coordinate.pyx, which minimises each step's model.
#
# The model is a Gram matrix of the `chosen` places: the support and those nearest to joining it. It
# grows with the support, and is formed again once slow steps have cost as much as that does.

cdef enum:
    SCORES, CORRELATIONS, GRAM  # The crew's tasks.

cdef enum:
    MAX_STEPS = 30  # At one alpha.
    MAX_SWEEPS = 500
    HALVINGS = 30
    CHUNK = 32  # New columns of the Gram matrix at a time.

cdef double CALL_NANOSECONDS = 2e7  # Roughly, between looks at the clock.
cdef double SLOW = 0.5  # A step that leaves more of the KKT violation calls for a new Gram matrix.
cdef double FORCING = 0.03  # What the solve of the model leaves of it.
cdef double UNSEEN = 1.1  # Each step that goes unchecked is taken to converge this much more slowly.
cdef double ARMIJO = 0.1
cdef double SURE = 1e-9  # A step that promises less of the objective is too short to judge by it.
cdef double DAMPING = 1e-10  # The share of the mean curvature that is added to each row's.
cdef double FLOAT32_RANGE = 1e15  # Of the mean curvature, either side of 1.
cdef double NEAR = 0.8  # The share of its threshold that a pull must reach to be ranked.
cdef double SPARE = 0.04  # Of the support's size, for places that may soon join it.


@cython.final
cdef class ProximalSteps(Loop):
    cdef object loss, gram_array, error
    cdef bint shared, separable
    cdef const char* products  # Of the Hessian with the Gram matrix's new columns, if rows are tied.
    cdef object products_array
    cdef const double[::1] weights, offset
    cdef const int64_t[::1] labels
    cdef double[::1] scores, slope, curvature
    cdef double constant, total_weight, mean, value, rate, steps_left, unclocked
    cdef Py_ssize_t m, k, first, limit, known
    cdef readonly Py_ssize_t size
    cdef bint single
    cdef const char* a
    cdef void* ones  # The intercept's column.
    cdef void* row_weights  # Of the Gram matrix.
    cdef float[:, :] H32
    cdef double[:, :] H64
    cdef Py_ssize_t[::1] chosen
    cdef unsigned char[::1] member
    cdef Factor factor
    cdef Terms h
    cdef const double* point  # Of the pass in progress.
    cdef double* corr
    cdef double* space  # For a step: ten vectors of the places.

    def __init__(
        self, loss, bint single, Py_ssize_t limit, Py_ssize_t parts
    ):
        cdef Py_ssize_t part, i
        self.loss, self.labels = loss, loss.labels
        self.shared, self.separable = loss.shared, loss.separable
        self.scores, self.slope, self.curvature = loss.rows
        self.weights, self.offset, self.total_weight = loss.weights, loss.offset, loss.weights.sum()
        self.m, self.constant, self.first = len(loss.weights), loss.constant, loss.constant != 0
        self.single, self.limit = single, limit
        self.value, self.rate, self.steps_left = INFINITY, 1, -1
        self.factor = Factor(0)
        self.chosen, self.member = np.zeros(0, np.intp), np.zeros(0, np.uint8)
        self.H32, self.H64 = np.empty((0, 0), np.float32), np.empty((0, 0))
        self.gram_array = np.empty((0, 0), np.float32 if single else float)
        self.ones = self.reserve(self.m * sizeof(double))
        self.row_weights = self.reserve(self.m * sizeof(double))
        for i in range(self.m):
            if single:
                (<float*>self.ones)[i] = self.constant
            else:
                (<double*>self.ones)[i] = self.constant
        self.crew = Crew(parts)
        for part in range(parts):
            self.crew.parts[part].rows = self.reserve(CHUNK * DEPTH * sizeof(double), False)

    def follow(
        self, const real[:, ::1] a, double[:, ::1] W, double[::1] corr, const double[:, ::1] terms,
        const double[::1] alphas, double tol, const double[:, ::1] before, const double[::1] ratios,
        double most_support,
    ):
        cdef Py_ssize_t k = W.shape[1], done = 0, support = 0, j
        cdef double[:, ::1] own = np.array(terms)
        cdef double[::1] defect = np.zeros(k)
        cdef bint on_path = ratios is not None
        cdef const double* earlier
        space = self.take(&a[0, 0] if a.shape[0] else NULL, k, &corr[0])
        self.h = terms_of(own)
        with nogil:
            while done < W.shape[0] and alphas[done] > 0 and support <= most_support:
                for j in range(k):
                    own[0, j], own[1, j] = alphas[done] * terms[0, j], alphas[done] * terms[1, j]
                if on_path:
                    earlier = &W[done - 2, 0] if done > 1 else &before[done, 0]
                    self.start_from_guess(&W[done, 0], earlier, ratios[done])
                else:
                    self.start_with_defect(&W[done, 0], &defect[0])
                if not self.solve(&W[done, 0], &defect[0], tol, on_path):
                    break
                support = 0
                for j in range(k):
                    support += W[done, j] != 0
                done += 1
                if done < W.shape[0]:
                    memcpy(&W[done, 0], &W[done - 1, 0], k * sizeof(double))
        return done

    cdef take(self, const void* a, Py_ssize_t k, double* corr):
        """Get ready for k places. Returns an array that must outlive the call."""
        cdef double[:, ::1] space = np.empty((10 + self.crew.size, k))
        cdef Py_ssize_t part
        if k > self.k:
            self.chosen, self.member = grown(self.chosen, k), grown(self.member, k)
            self.factor.widen_to(min(k, self.limit))
        self.a, self.k, self.corr, self.space = <const char*>a, k, corr, &space[0, 0]
        for part in range(self.crew.size):
            self.crew.parts[part].sums = &space[10 + part, 0]
        return space

    cdef void work(self, int task, Part* part) noexcept nogil:
        if self.single:
            work_on(self, <const float*>self.a, task, part)
        else:
            work_on(self, <const double*>self.a, task, part)

    cdef int evaluate(self, const double* w) except -1 nogil:
        """The rows' derivatives and the loss's value."""
        self.point = w
        self.crew.share(self, SCORES)
        self.value = self.crew.total(0)
        if not self.labels.shape[0]:
            with gil:
                if self.error is not None:
                    raise self.error
                if not self.shared:
                    self.value = self.loss.derivatives(0, self.m)
        return 0

    cdef double derivatives_of(self, Py_ssize_t top, Py_ssize_t count) noexcept nogil:
        """A part cannot raise, so the loop's own thread does that for it."""
        with gil:
            try:
                return self.loss.derivatives(top, top + count)
            except BaseException as error:
                self.error = error
                return 0

    cdef void correlate(self, const double* defect) noexcept nogil:
        cdef Py_ssize_t j
        self.crew.share(self, CORRELATIONS)
        cdef double* sums = <double*>self.crew.parts[0].sums
        self.crew.collect(sums, self.k)
        for j in range(self.k):
            self.corr[j] = defect[j] - sums[j]

    cdef double paid(self, const double* w) noexcept nogil:
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.k):
            total += paid(&self.h, j, w[j])
        return total

    cdef int start_from_guess(self, double* w, const double* earlier, double ratio) except -1 nogil:
        """Onward by the path's last move, without crossing a kink, unless that is worse."""
        cdef double* guess = self.space
        cdef double reached = self.value + self.paid(w), x
        cdef Py_ssize_t j
        for j in range(self.k):
            x = w[j] + ratio * (w[j] - earlier[j])
            x = x if x * w[j] > 0 or self.h.l1[j] == 0 else 0
            guess[j] = min(max(x, self.h.lower[j]), self.h.upper[j])
        self.evaluate(guess)
        if self.value + self.paid(guess) <= reached:
            memcpy(w, guess, self.k * sizeof(double))
        elif ratio:
            self.evaluate(w)
        return 0

    cdef int start_with_defect(self, const double* w, double* defect) except -1 nogil:
        """What rounding the columns to float32 takes from the given correlations."""
        cdef Py_ssize_t j
        self.evaluate(w)
        if self.single:
            memcpy(self.space, self.corr, self.k * sizeof(double))
            self.correlate(defect)
            for j in range(self.k):
                defect[j] = self.space[j] - self.corr[j]
        return 0

    cdef int solve(self, double* w, const double* defect, double tol, bint on_path) except -1 nogil:
        """From a point that has been evaluated. Returns whether it came within tol."""
        cdef double* end = self.space
        cdef double previous = INFINITY, worst, outside, violation, t
        cdef Py_ssize_t count, j
        cdef bint fresh
        for count in range(MAX_STEPS):
            self.correlate(defect)
            worst = outside = 0
            for j in range(self.k):
                violation = violation_of(&self.h, j, w[j], self.corr[j])
                worst = worst if violation <= worst else violation
                outside = max(outside, 0 if self.member[j] else violation)
            if not self.value + worst + dot64(self.corr, self.corr, self.k) < INFINITY:
                return False
            if 0 < previous < INFINITY:
                self.rate = max(worst / previous, self.rate / 2)
            if worst <= tol:
                return True
            if self.is_late(self.m * (6 + 0.2 * self.k) + self.size * self.size):
                return False
            self.steps_left -= count > 0
            fresh = worst > SLOW * previous or self.steps_left < 0
            if fresh and not self.renew():
                return False
            if (fresh or outside > max(tol, worst * SLOW / 4)) and not self.grow(w):
                return False
            if not self.minimise_model(w, end, max(FORCING * worst, tol / 2)):
                return False
            if on_path and worst * self.rate <= tol:  # The pass over X will judge this last step.
                for j in range(self.k):
                    self.value -= self.corr[j] * (end[j] - w[j])
                    w[j] = end[j]
                self.rate *= UNSEEN
                return True
            t = self.advance(w, end, defect)
            if t == 0 and fresh:
                return False
            previous = worst if t == 1 else 0
        return False

    cdef int renew(self) except -1 nogil:
        """Empty the model, and take the rows' curvature for its weights, scaled to be near 1."""
        cdef Py_ssize_t i
        cdef double total = 0, weight
        for i in range(self.m):
            total += self.curvature[i]
        self.mean = total / self.total_weight
        self.size, self.steps_left = 0, -1
        memset(&self.member[0], 0, self.k)
        self.factor.truncate(0)
        self.factor.damping, self.factor.credit = 16 * (2.0 ** -23 if self.single else 2.0 ** -52), 0
        for i in range(self.m):
            weight = self.curvature[i] / self.mean + DAMPING * self.weights[i]
            if self.single:
                (<float*>self.row_weights)[i] = weight
            else:
                (<double*>self.row_weights)[i] = weight
        if not self.separable:
            with gil:
                self.loss.fix_hessian()
        return 1 / FLOAT32_RANGE < self.mean < FLOAT32_RANGE

    cdef int grow(self, const double* w) except -1 nogil:
        """Add the support, the worst violators and a few more. Returns False if they are too many."""
        cdef Ranked* near = <Ranked*>(self.space + self.k)
        cdef Py_ssize_t size = self.size, support = 0, violators = 0, count = 0, start, j
        cdef double pull, gram, step
        for j in range(self.k):
            support += w[j] != 0
            pull = max(self.corr[j] * (self.h.upper[j] > 0), -self.corr[j] * (self.h.lower[j] < 0))
            if not self.member[j] and (w[j] != 0 or self.h.l1[j] == 0):
                self.chosen[size] = j
                size += 1
            elif not self.member[j] and pull > NEAR * self.h.l1[j]:
                near[count].size, near[count].j = pull - self.h.l1[j], j
                violators += near[count].size > 0
                count += 1
        qsort(near, count, sizeof(Ranked), larger_first)
        violators = min(violators, 2 * support + min(100, self.m // 8))
        for j in range(min(count, violators + <Py_ssize_t>(SPARE * support) + 4)):
            self.chosen[size] = near[j].j
            size += 1
        if size > self.limit:
            self.steps_left = -1
            return False
        if not self.size:  # In rough nanoseconds.
            gram = self.m * size * (0.3 + size / 70.0) / self.crew.size + size ** 3 / 60.0
            gram += 0 if self.separable else 5 * self.m * size
            step = 3000 + self.m * (6 + 0.2 * self.k / self.crew.size) + size * size
            self.steps_left = gram / step
        self.make_room(size)
        for start from self.size <= start < size by CHUNK:
            self.known, self.size = start, min(start + CHUNK, size)
            if not self.separable:
                self.take_products()
            self.crew.share(self, GRAM)
            for j in range(start, self.size):
                self.member[self.chosen[j]] = True
            if self.is_late(start * (self.m + start)):
                return False
        return True

    cdef int take_products(self) except -1 nogil:
        with gil:
            places = np.asarray(self.chosen[self.known:self.size]) - self.first
            self.products_array = self.loss.hessian_products(places, 1 / self.mean)
            self.products = <const char*><uintptr_t>self.products_array.ctypes.data
        return 0

    cdef int make_room(self, Py_ssize_t size) except -1 nogil:
        if size > (self.H32.shape[0] if self.single else self.H64.shape[0]):
            with gil:
                old = self.gram_array
                order = 3 * size // 2 // 16 * 16 + 24  # No power of 2.
                self.gram_array = np.empty((order, order), old.dtype)
                self.gram_array[:self.size, :self.size] = old[:self.size, :self.size]
                if self.single:
                    self.H32 = self.gram_array
                else:
                    self.H64 = self.gram_array
        return 0

    cdef int is_late(self, double nanoseconds) except -1 nogil:
        """Count that much work. Calling into Python now and then also lets Ctrl-C through."""
        self.unclocked += nanoseconds
        if self.unclocked < CALL_NANOSECONDS:
            return False
        self.unclocked = 0
        with gil:
            return self.loss.is_late()

    cdef int minimise_model(self, const double* w, double* end, double tol) except -1 nogil:
        cdef Py_ssize_t k = self.k, left = MAX_SWEEPS, p, j
        cdef double* own = self.space + k
        cdef Terms h = Terms(own + 2 * k, own + 3 * k, own + 4 * k, own + 5 * k)
        cdef Problem q = Problem(self.size, own, own + k, h, 0, 0)
        cdef double violation
        for p in range(self.size):
            j = self.chosen[p]
            own[p], own[k + p] = w[j], self.corr[j]
            own[2 * k + p], own[3 * k + p] = self.h.l1[j], self.h.l2[j]
            own[4 * k + p], own[5 * k + p] = self.h.lower[j], self.h.upper[j]
        while True:
            q.cycles = 0
            if self.single:
                violation = minimise[float](&q, self.H32, tol, left, self.factor)
            else:
                violation = minimise[double](&q, self.H64, tol, left, self.factor)
            left -= q.sweeps
            if violation <= tol:
                break
            if left <= 0 or self.is_late(q.cycles / 3):
                return False
        memcpy(end, w, k * sizeof(double))
        for p in range(self.size):
            end[self.chosen[p]] = own[p]
        return True

    cdef double advance(self, double* w, const double* end, const double* defect) except -1 nogil:
        """Move w towards `end` by Armijo's rule, and return the step's length."""
        cdef double* new = self.space + self.k
        cdef double before = self.value + self.paid(w), promise = 0, tilt = 0, t = 1, noise
        cdef Py_ssize_t j, _
        for j in range(self.k):
            promise += self.corr[j] * (end[j] - w[j])
            tilt += defect[j] * (end[j] - w[j])
        promise = max(promise + self.paid(w) - self.paid(end), 0)
        noise = (1e-13 + (promise < SURE * before) * SURE) * before
        for _ in range(HALVINGS):
            for j in range(self.k):
                new[j] = end[j] if t == 1 else w[j] + t * (end[j] - w[j])
            self.evaluate(new)
            if self.value + self.paid(new) - t * tilt <= before - ARMIJO * t * promise + noise:
                memcpy(w, new, self.k * sizeof(double))
                return t
            t /= 2
        self.evaluate(w)
        return 0


cdef void work_on(ProximalSteps s, const real* a, int task, Part* part) noexcept nogil:
    """A part has the same rows in both passes, so that they stay in its core's cache."""
    cdef Py_ssize_t share = (s.m + s.crew.size - 1) // s.crew.size + 15 & -16, i
    cdef Py_ssize_t top = min(share * part.number, s.m), count = min(share, s.m - top)
    cdef double* scores = &s.scores[0] + top
    cdef double* slope = &s.slope[0] + top
    cdef double* sums = <double*>part.sums
    if task == SCORES:
        for i in range(count):
            scores[i] = s.constant * s.point[0] + (s.offset[top + i] if s.offset.shape[0] else 0)
        add_combination(a + top, s.m, s.k - s.first, count, s.point + s.first, scores)
        if s.labels.shape[0]:
            part.totals[0] = sum64(binary_rows(
                scores, &s.labels[0] + top, &s.weights[0] + top, slope, &s.curvature[0] + top, count
            ))
        elif s.shared and count:
            part.totals[0] = s.derivatives_of(top, count)
    elif task == CORRELATIONS:
        if s.first:
            column_dots(<const real*>s.ones + top, 0, 1, count, slope, sums)
        column_dots(a + top, s.m, s.k - s.first, count, slope, sums + s.first)
    elif real is float:
        extend_gram(s, a, &s.H32[0, 0], s.H32.shape[1], part)
    else:
        extend_gram(s, a, &s.H64[0, 0], s.H64.shape[1], part)


cdef inline const real* chosen_column(ProximalSteps s, const real* a, Py_ssize_t p) noexcept nogil:
    cdef Py_ssize_t j = s.chosen[min(p, s.size - 1)] - s.first
    return <const real*>s.ones if j < 0 else a + j * s.m


cdef void extend_gram(
    ProximalSteps s, const real* a, real* H, Py_ssize_t stride, Part* part
) noexcept nogil:
    """The entries between the new places and this part's run of all the places."""
    cdef Py_ssize_t known = s.known, size = s.size, tiles = (size + TILE_ROWS - 1) // TILE_ROWS
    cdef Py_ssize_t low = tiles * part.number // s.crew.size * TILE_ROWS
    cdef Py_ssize_t high = min(tiles * (part.number + 1) // s.crew.size * TILE_ROWS, size)
    cdef Py_ssize_t top, depth, i, p, q, r, t
    cdef const real* weights = <const real*>s.row_weights
    cdef const real* column
    cdef real* V = <real*>part.rows
    cdef const real* x[TILE_ROWS]
    cdef const real* v[GROUP]
    cdef real sums[TILE_ROWS * GROUP]
    for p in range(low, high):
        for q in range(max(known, p), size):
            H[p * stride + q] = DAMPING * s.mean if p == q and not s.separable else 0
    for top from 0 <= top < s.m by DEPTH:
        depth = min(DEPTH, s.m - top)
        for q in range(max(known, low), size if s.separable else 0):
            column = chosen_column(s, a, q) + top
            for i in range(depth):
                V[(q - known) * depth + i] = weights[top + i] * column[i]
        for p from low <= p < high by TILE_ROWS:
            for r in range(TILE_ROWS):
                x[r] = chosen_column(s, a, p + r) + top
            for q from max(known, p) <= q < size by GROUP:
                for t in range(GROUP):
                    i = min(q + t, size - 1) - known
                    v[t] = V + i * depth if s.separable else <const real*>s.products + i * s.m + top
                dot_tile(x, v, depth, sums)
                for r in range(min(TILE_ROWS, high - p)):
                    for t in range(max(p + r - q, 0), min(GROUP, size - q)):
                        H[(p + r) * stride + q + t] += <real>s.mean * sums[r * GROUP + t]
    for q in range(known, size):
        for p in range(low, min(high, q)):
            H[q * stride + p] = H[p * stride + q]
