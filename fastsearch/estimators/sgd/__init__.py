"""Linear models by stochastic descent."""
