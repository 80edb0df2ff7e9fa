"""scikit-learn classes: validate, call one solver, store the result."""
