"""Which builds of the kernels this CPU can run."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("fma") && HAS("bmi2"))
    #define HAS_AVX512 (HAS("avx512f") && HAS("avx512dq") && HAS("avx512bw") && HAS("avx512vl"))
    """
    bint HAS_AVX2, HAS_AVX512


def levels():
    if not HAS_AVX2:
        return ["baseline"]
    return ["baseline", "avx2", "avx512"] if HAS_AVX512 else ["baseline", "avx2"]
