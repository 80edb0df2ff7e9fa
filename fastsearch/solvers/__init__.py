"""Outer loops, each written once for every storage and backend."""
