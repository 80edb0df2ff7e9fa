# Block coordinate descent under l1 |w_g| + l2 |w_g|^2 / 2, for groups g of consecutive columns.
# Each block is minimised exactly, in the eigenvectors of its own Hessian. Included by columns.pyx.

cdef enum:
    SECULAR_STEPS = 50


cdef struct Block:
    Py_ssize_t size
    Py_ssize_t width  # Coefficients for each column.
    const double* values
    const double* vectors  # One in each row.
    double l1
    double l2


cdef double secular_root(Block* b, const double* squares) noexcept nogil:
    """The norm t of the minimiser: sum squares / ((values + l2) t + l1)^2 = 1. Newton's method on
    the sum's inverse root, which is concave and nearly linear, rises to it from the root that the
    steepest curvature would give. From 0, a tiny l1 would overflow the sum."""
    cdef Py_ssize_t _, i
    cdef double t, total = 0, steepest = 0, slope, inverse, step
    for i in range(b.size):
        total += squares[i]
        steepest = max(steepest, b.values[i] + b.l2)
    t = max((sqrt(total) - b.l1) / steepest, 0)
    for _ in range(SECULAR_STEPS):
        total = slope = 0
        for i in range(b.size):
            inverse = 1 / ((b.values[i] + b.l2) * t + b.l1)
            total += squares[i] * inverse * inverse
            slope += squares[i] * inverse * inverse * inverse * (b.values[i] + b.l2)
        step = total * (sqrt(total) - 1) / slope
        t += step
        if not step > 1e-9 * t:
            break
    return t


cdef double block_step(Block* b, const double* w, double* x, double* work) noexcept nogil:
    """Turn x from the block's correlations into its minimiser. Returns the KKT violation."""
    cdef Py_ssize_t n = b.size * b.width, i, j, k
    cdef double* old = work
    cdef double* pull = work + n
    cdef double* squares = work + 2 * n
    cdef double total = 0, violation = 0, t, factor, a, c
    for i in range(b.size):
        squares[i] = 0
        for k in range(b.width):
            a = c = 0
            for j in range(b.size):
                a += b.vectors[i * b.size + j] * w[j * b.width + k]
                c += b.vectors[i * b.size + j] * x[j * b.width + k]
            c += b.values[i] * a
            old[i * b.width + k], pull[i * b.width + k] = a, c
            squares[i] += c * c
        total += squares[i]
    for j in range(n):
        x[j] = 0
    t = 0 if not total > b.l1 * b.l1 else secular_root(b, squares) if b.l1 > 0 else 1
    for i in range(b.size):
        factor = t / ((b.values[i] + b.l2) * t + b.l1) if t > 0 else 0
        for k in range(b.width):
            c = factor * pull[i * b.width + k]
            a = (c - old[i * b.width + k]) * (b.values[i] + b.l2 + (b.l1 / t if t > 0 else 0))
            violation += a * a
            if t > 0:
                for j in range(b.size):
                    x[j * b.width + k] += c * b.vectors[i * b.size + j]
    if t > 0 and is_zero(w, n):  # The penalty's curvature at the far end says nothing of 0.
        return sqrt(total) - b.l1
    return sqrt(violation)


cdef inline bint stays(const double* w, const double* corr, Py_ssize_t n, double l1) noexcept nogil:
    """Whether a block is at 0 and belongs there, as most do."""
    cdef Py_ssize_t j
    cdef double total = 0
    for j in range(n):
        total += corr[j] * corr[j]
    return total <= l1 * l1 and is_zero(w, n)


def sweep_gram_groups(
    const real[:, :] H, const int64_t[:, ::1] layout, const double[::1] values,
    const double[::1] vectors, const int64_t[::1] chosen, const double[:, ::1] terms, double tol,
    double[:, ::1] w, double[:, ::1] corr,
):
    cdef Py_ssize_t n = w.shape[0], width = w.shape[1], c, g, first, count, i, j, k
    cdef double[::1] scratch = np.empty(4 * n * width)
    cdef double* x = &scratch[0]
    cdef double* out
    cdef const real* row
    cdef double violation, step, worst = 0
    cdef Block b
    with nogil:
        for c in range(chosen.shape[0]):
            g = chosen[c]
            first = layout[g, 0]
            b = Block(
                layout[g + 1, 0] - first, width, &values[first], &vectors[layout[g, 1]],
                terms[0, g], terms[1, g],
            )
            count = b.size * width
            for j in range(b.size):
                for k in range(width):
                    x[j * width + k] = corr[k, first + j]
            if stays(&w[first, 0], x, count, b.l1):
                continue
            violation = block_step(&b, &w[first, 0], x, x + count)
            worst = max(worst, violation)
            if violation > tol / 2 or is_zero(x, count):
                for j in range(b.size):
                    row = &H[first + j, 0]
                    for k in range(width):
                        step, out = x[j * width + k] - w[first + j, k], &corr[k, 0]
                        w[first + j, k] = x[j * width + k]
                        for i in range(n):
                            out[i] -= step * row[i]
    return worst


cdef inline void multiply(const float* a, const float* b, Py_ssize_t m, float* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(m):
        out[i] = a[i] * b[i]


cdef inline void quad_dots(
    const float* a, Py_ssize_t apart, Py_ssize_t count, Py_ssize_t m, const float* v,
    const float* later, float* out,
) noexcept nogil:
    """Of v with up to GROUP lines that lie `apart`. Meanwhile as many from `later` set out."""
    cdef const float* x[GROUP]
    cdef f32v total[GROUP]
    cdef Py_ssize_t whole = m - m % F32_LANES, i, t
    for t in range(GROUP):
        x[t], total[t] = a + min(t, count - 1) * apart, splat32(0)
    for i from 0 <= i < whole by F32_LANES:
        for t in range(GROUP):
            prefetch(later + (x[t] - a) + i)
            total[t] = total[t] + load(x[t] + i) * load(v + i)
    for t in range(GROUP):
        out[t] = sum32(total[t])
        for i in range(whole, m):
            out[t] += x[t][i] * v[i]


cdef inline void add_columns(
    const float* a, const float* steps, Py_ssize_t count, Py_ssize_t m, const float* roots, float* u
) noexcept nogil:
    """Up to GROUP consecutive columns, where the steps beyond `count` are 0."""
    cdef const float* x[GROUP]
    cdef float p = steps[0], q = steps[1], r = steps[2], s = steps[3]
    cdef Py_ssize_t i
    if count == 1:
        for i in range(m):
            u[i] += roots[i] * p * a[i]
        return
    for i in range(GROUP):
        x[i] = a + min(i, count - 1) * m
    for i in range(m):
        u[i] += roots[i] * (p * x[0][i] + q * x[1][i] + (r * x[2][i] + s * x[3][i]))


def sweep_dense_groups(
    const float[:, ::1] a, const float[::1] roots, const double[::1] center,
    const int64_t[:, ::1] layout, const double[::1] values, const double[::1] vectors,
    const int64_t[::1] chosen, const double[:, ::1] corr, const double[:, ::1] terms, double tol,
    double[:, ::1] w, float[:, ::1] u,
):
    cdef Py_ssize_t m = roots.shape[0], width = w.shape[1], c, g, first, count, i, j, k
    cdef double[::1] scratch = np.empty(4 * w.shape[0] * width)
    cdef double* x = &scratch[0]
    cdef float[::1] weighted = np.empty(m, np.float32)
    cdef const float* later
    cdef float step[GROUP]
    cdef float dots[GROUP]
    cdef bint changed = True
    cdef double violation, worst = 0
    cdef Block b
    with nogil:
        for c in range(chosen.shape[0]):
            g = chosen[c]
            first = layout[g, 0]
            b = Block(
                layout[g + 1, 0] - first, width, &values[first], &vectors[layout[g, 1]],
                terms[0, g], terms[1, g],
            )
            count, later = b.size * width, &a[layout[chosen[min(c + 1, chosen.shape[0] - 1)], 0], 0]
            if width == 1:  # The one residual meets several columns at a time,
                if changed:
                    multiply(&roots[0], &u[0, 0], m, &weighted[0])
                for j from 0 <= j < b.size by GROUP:
                    k = min(GROUP, b.size - j)
                    quad_dots(&a[first + j, 0], m, k, m, &weighted[0], later + j * m, dots)
                    for i in range(k):
                        x[j + i] = dots[i]
            else:  # or else each column several residuals.
                for j in range(b.size):
                    multiply(&roots[0], &a[first + j, 0], m, &weighted[0])
                    for k from 0 <= k < width by GROUP:
                        quad_dots(&u[k, 0], m + 1, min(GROUP, width - k), m, &weighted[0], later, dots)
                        for i in range(min(GROUP, width - k)):
                            x[j * width + k + i] = dots[i]
            for j in range(b.size):
                for k in range(width):
                    i = j * width + k
                    x[i] = corr[first + j, k] + center[first + j] * u[k, m] - x[i]
            changed = False
            if stays(&w[first, 0], x, count, b.l1):
                continue
            violation = block_step(&b, &w[first, 0], x, x + count)
            worst = max(worst, violation)
            changed = violation > tol / 2 or is_zero(x, count)
            for k in range(width if changed else 0):
                for j from 0 <= j < b.size by GROUP:
                    for i in range(GROUP):
                        step[i] = 0
                        if j + i < b.size:
                            step[i] = x[(j + i) * width + k] - w[first + j + i, k]
                            w[first + j + i, k] = x[(j + i) * width + k]
                            u[k, m] += step[i] * center[first + j + i]
                    add_columns(&a[first + j, 0], step, min(GROUP, b.size - j), m, &roots[0], &u[k, 0])
    return worst
