"""What a row with the slack u, the multiplier a and the cost c adds to the linear SVM's sums."""


cdef struct Terms:
    double loss, gap, ascent, violation


cdef inline Terms terms(double u, double a, double c, bint squared) noexcept nogil:
    cdef double over = max(u, 0.0), demanded = 0
    cdef Terms t
    if squared:
        demanded = a / (2 * c) if c > 0 else 0
        t.loss = c * over * over
        t.gap = c * (over - demanded) * (over - demanded) + a * (over - u)
    else:
        t.loss, t.gap = c * over, (c - a) * over + a * (over - u)
    t.ascent = u = u - demanded
    t.violation = max(u if (0 if squared else a) < c else 0.0, -u if a > 0 else 0.0)
    return t
