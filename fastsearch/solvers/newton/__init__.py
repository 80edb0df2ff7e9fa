"""Damped and proximal Newton methods for a linear model with any `SmoothLoss`.

objective, spread = Objective.of(samples, loss, fit_intercept)
objective = objective.penalised(elastic_net(n, l1_ratio), C)
theta, certificate, steps = minimise(objective, objective.zeros(), tol, max_iter, history)
w, intercept = objective.split(theta)
"""

from fastsearch.solvers.newton.driver import assess, minimise

__all__ = ["assess", "minimise"]
