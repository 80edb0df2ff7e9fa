"""The Cython kernels. Each is built into one subpackage per instruction level."""
