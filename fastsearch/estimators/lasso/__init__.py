"""The Lasso and the elastic net."""
