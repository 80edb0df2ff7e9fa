"""Losses, penalties and kernel functions, with their duals and certificates."""
