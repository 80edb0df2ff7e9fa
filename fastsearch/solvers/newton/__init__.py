"""Newton's method for any `Loss`: damped under a smooth penalty, and proximal under any other."""
