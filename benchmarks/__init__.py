"""The race against other libraries, and the regression benchmarks."""
