"""Standard errors, tests and intervals for unpenalised fits.

`glm` and `cox` find the information matrix at the optimum, `covariance` inverts it, `sandwich`
makes the errors robust, and `summary` shows them.
"""
