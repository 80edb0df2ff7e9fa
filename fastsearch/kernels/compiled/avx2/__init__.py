"""The kernels as built for the avx2 level."""
