"""The functions that turn an inner product or a distance into a kernel value, on either vector."""

from .simd cimport *

cdef enum:
    POWER, EXP, TANH
    # Exponents stop here, which keeps products with small coefficients clear of the slow
    # subnormal numbers.
    LEAST_EXPONENT_32 = -50
    LEAST_EXPONENT_64 = -500

cdef struct Form:
    int kind
    double scale, offset
    int degree


cdef inline Form read_form(form):
    return Form(("power", "exp", "tanh").index(form[0]), form[1], form[2], form[3])


cdef inline vector splat(const vector* like, double x) noexcept nogil:
    if vector is f32v:
        return splat32(<float>x)
    else:
        return splat64(x)


cdef inline vector entry(const vector* like, const void* p, Py_ssize_t i) noexcept nogil:
    """Scalar i of p, in every lane."""
    if vector is f32v:
        return splat32((<const float*>p)[i])
    else:
        return splat64((<const double*>p)[i])


cdef inline vector tanh(vector x) noexcept nogil:
    cdef vector one = splat(&x, 1)
    if vector is f32v:
        return one - (one + one) / (exp32(x + x) + one)
    else:
        return one - (one + one) / (exp64(x + x) + one)


cdef inline vector power(vector x, int degree) noexcept nogil:
    cdef vector result = splat(&x, 1)
    while degree:
        if degree & 1:
            result *= x
        x *= x
        degree >>= 1
    return result


cdef inline vector kernel_value(vector x, Form f) noexcept nogil:
    """x is the inner product, or for EXP minus half the squared distance."""
    x = splat(&x, f.scale) * x + splat(&x, f.offset)
    if f.kind == POWER:
        return power[vector](x, f.degree)
    if f.kind == TANH:
        return tanh[vector](x)
    if vector is f32v:
        return exp32(max32(x, splat32(LEAST_EXPONENT_32)))
    else:
        return exp64(max64(x, splat64(LEAST_EXPONENT_64)))
