"""Ridge regression and least squares, whose minimum is one linear system."""
