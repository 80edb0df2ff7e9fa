"""The NumPy kernels: the textbook form of each compiled loop, with the same signatures."""
