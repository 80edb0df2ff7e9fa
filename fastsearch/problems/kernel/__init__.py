"""Kernel machines: their kernel functions, kernel matrices, and the one dual that they share."""
