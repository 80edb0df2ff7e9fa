"""Stochastic and mini-batch descent on linear models."""
