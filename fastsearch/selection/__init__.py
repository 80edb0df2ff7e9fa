"""Choosing a penalty's strength: the path of alphas, and cross-validation along it."""
