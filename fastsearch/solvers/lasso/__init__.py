"""The Lasso and elastic net: a working-set loop (`path`) around one penalised quadratic.

`gram`, `sweeps` and `accelerated` each minimise that quadratic, on columns of norm 1. Their
`minimize(z, g, penalty, tol)` starts from z, where minus the quadratic's gradient is g, and updates
both in place until no coordinate violates its KKT condition by more than tol. It returns whether
it got there within its allowance of work and the fit's time. `forms` builds them
from a loss, and `working_set` chooses among those.
"""
