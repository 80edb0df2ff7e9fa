"""Convex penalties on the coefficients, one to a file."""
