"""Which builds of the kernels this CPU can run, and a heap that suits them."""

from libc.stdlib cimport free, malloc

cdef extern from *:
    """
    #if defined(__x86_64__)
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("fma") && HAS("bmi2"))
    #define HAS_AVX512 (HAS("avx512f") && HAS("avx512dq") && HAS("avx512bw") && HAS("avx512vl"))
    static void *opaque(void *p) { void *volatile held = p; return held; }
    """
    bint HAS_AVX2, HAS_AVX512
    void* opaque(void* p)  # Or the compiler would drop an allocation that is never used.


# Until it has freed a large block, glibc hands each freed vector back to the system, and the page
# faults of the next one take up to a quarter of a fit. See M_MMAP_THRESHOLD in mallopt(3).
free(opaque(malloc(31 << 20)))


def levels():
    if not HAS_AVX2:
        return ["baseline"]
    return ["baseline", "avx2", "avx512"] if HAS_AVX512 else ["baseline", "avx2"]
