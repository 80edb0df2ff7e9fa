"""The functions that turn an inner product or a distance into a kernel value, on either vector."""

from libc.math cimport M_LOG2E

from .simd cimport *


cdef extern from "forms.h" nogil:
    enum: TOGETHER  # Vectors that `apply_form` takes.
    void scaled_exp2(f32v* x, float least, float scale)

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
    float least, binary_scale  # EXP's constants in float32


cdef inline Form read_form(form):
    kind, scale, offset, degree = form
    least = LEAST_EXPONENT_32 / max(scale, 1e-30)
    kind = ("power", "exp", "tanh").index(kind)
    return Form(kind, scale, offset, degree, least, min(scale * M_LOG2E, 1e30))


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


cdef inline void apply_form(vector* x, Form f) noexcept nogil:
    """x holds inner products, or for EXP minus half the squared distances."""
    cdef int k
    if f.kind == EXP:
        if vector is f32v:
            scaled_exp2(x, f.least, f.binary_scale)
        else:
            for k in range(TOGETHER):
                x[k] = max64(splat64(f.scale) * x[k], splat64(LEAST_EXPONENT_64))
            exp64_each(x, TOGETHER)
    else:
        for k in range(TOGETHER):
            x[k] = splat(x, f.scale) * x[k] + splat(x, f.offset)
            x[k] = tanh[vector](x[k]) if f.kind == TANH else power[vector](x[k], f.degree)
