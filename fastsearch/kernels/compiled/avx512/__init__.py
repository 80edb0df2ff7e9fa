"""The kernels as built for the avx512 level."""
