"""Kernel values for CSR rows. In NumPy, the dense functions serve them too."""

from fastsearch.kernels.reference.pairwise import block, product

__all__ = ["block", "product"]
