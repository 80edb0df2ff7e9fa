"""Losses of a linear model's scores, one to a file."""
