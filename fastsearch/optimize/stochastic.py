"""`minimize_stochastic`: descend on a mean of per-sample terms, one small batch at a time."""

import sys
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from fastsearch.optimize.box import Box, generic_direction
from fastsearch.optimize.differences import products
from fastsearch.optimize.inputs import Function, as_tuple, finite_vector, shaped
from fastsearch.optimize.model import krylov_model
from fastsearch.optimize.objective import Point
from fastsearch.optimize.progress import RULES, Progress, Status, horizon, quietly, rate_at
from fastsearch.problems.schedule import InverseTime
from fastsearch.runtime.arrays import Array
from fastsearch.runtime.context import OutOfTime
from fastsearch.runtime.rules import CALLABLE, SEED, check_all, instance, integer

_RULES = RULES | {
    "grad": CALLABLE,
    "n_samples": integer(1),
    "batch_size": integer(1),
    "maxiter": integer(0),
    "random_state": SEED | instance("a Generator", np.random.Generator),
}


def sample_loop(
    grad: Function, args: Any, x: Array, samples: Array, batch_size: int, rates: Array, out: Array
) -> None:
    """For each batch of `samples`: out -= rate * (the mean gradient at x). With out = x, that is
    stochastic descent. This one source runs plain, or compiled by Numba if `grad` is."""
    total = np.zeros_like(x)
    for k in range(len(rates)):
        first, last = k * batch_size, min((k + 1) * batch_size, len(samples))
        for position in range(first, last):
            total += grad(x, samples[position], *args)
        total *= rates[k] / (last - first)
        out -= total
        total[:] = 0.0


@quietly
def minimize_stochastic(
    grad: Function,
    x0: Any,
    n_samples: int,
    args: Any = (),
    *,
    batch_size: int = 1,
    learning_rate: float | InverseTime | None = None,
    maxiter: int = 100,
    tol: float | None = 1e-2,
    random_state: Any = None,
    callback: Function | None = None,
    max_time: float | None = None,
    record: bool = False,
) -> OptimizeResult:
    """Minimise the mean of `n_samples` terms by stochastic or mini-batch gradient descent.

    Parameters
    ----------
    grad : callable
        ``grad(x, i, *args)``, the gradient of term i. It must leave x as it is. If Numba has
        compiled it, the loop over the samples is compiled too.
    x0 : array_like of shape (n,)
    n_samples : int
    args : tuple
    batch_size : int, default 1
        `n_samples` gives plain gradient descent.
    learning_rate : float or InverseTime, optional
        By default an InverseTime that starts at 1 / (2 L), for the largest curvature L found in a
        sample of the terms, and halves in the first epoch.
    maxiter : int, default 100
        The number of epochs, all of which are run. Each takes the samples in a new random order.
    tol : float or None, default 1e-2
        Success means that at the end, Newton's step for the whole mean is within `tol` of
        ``max(|x_j|, 1)`` for each j. That check takes up to about 100 passes; None leaves it out.
    random_state : int, Generator or RandomState, optional
    callback, max_time, record
        As in `minimize`, with an epoch as the iteration.

    Returns
    -------
    OptimizeResult
        ``x``, ``jac`` (the mean gradient; None if unchecked), ``success``, ``status``, ``message``
        and ``nit``; with `record` also ``iterates``, of shape (nit + 1, n).

    Examples
    --------
    The mean of the numbers 0 to 100 minimises their mean squared distance.

    >>> from fastsearch import minimize_stochastic
    >>> minimize_stochastic(lambda x, i: x - i, [0.0], 101, random_state=0).x.round()
    array([50.])
    """
    check_all(_RULES, locals())
    x0 = finite_vector("x0", x0)
    if isinstance(random_state, np.random.RandomState):  # NumPy 2.0 refuses one as a seed.
        random_state = random_state.randint(2**32, size=4, dtype=np.uint64)
    rng = np.random.default_rng(random_state)
    progress = Progress(maxiter, max_time, callback, record)
    terms = _Terms(grad, as_tuple(args), n_samples, min(batch_size, n_samples), len(x0))
    terms.gradient(x0, 0)  # A wrong shape would broadcast in the loop.
    rate = learning_rate or terms.default_rate(x0, rng)
    point = Point(x0.copy(), np.nan)
    progress.note(x0, None)
    while not (status := progress.halt or terms.epoch(point.x, rate, rng, horizon(x0), progress)):
        progress.advance(point.x, None)
    if status is Status.MAXITER and tol is not None:
        status = terms.verify(point, tol, progress.deadline)
    result = progress.result(status, point.x, jac=point.g)
    result.pop("fun_values", None)
    return result


class _Terms:
    def __init__(self, grad: Function, args: Any, count: int, batch_size: int, n: int) -> None:
        self.grad, self.args, self.count, self.batch_size = grad, args, count, batch_size
        self.batches = -(-count // batch_size)
        compiled = "numba" in sys.modules and sys.modules["numba"].extending.is_jitted(grad)
        self.loop = _compiled_loop() if compiled else sample_loop
        # Calls of bounded length let Ctrl-C and the time limit through.
        self.batches_per_call = max(((1 << 20) // n if compiled else 256) // batch_size, 1)

    def gradient(self, x: Array, i: int) -> Array:
        return shaped("The value of grad", self.grad(x.copy(), i, *self.args), len(x))

    def mean_gradient(self, x: Array) -> Array:
        mean = np.zeros_like(x)
        self.loop(self.grad, self.args, x, np.arange(self.count), self.count, -np.ones(1), mean)
        return mean

    def default_rate(self, x: Array, rng: np.random.Generator) -> InverseTime:
        """Each term's curvature along its own gradient, over a short and a long secant."""
        curvature = 0.0
        for i in rng.integers(self.count, size=32):
            g = self.gradient(x, i)
            for span in np.array([1e-2, 1.0]) * max(np.abs(x).max(), 1):
                change = self.gradient(x - span * g / (np.linalg.norm(g) or 1), i) - g
                curvature = np.fmax(curvature, np.linalg.norm(change) / span)
        if not 0 < curvature < np.inf:
            raise ValueError(
                "The terms show no curvature at x0 to set a rate by: give learning_rate."
            )
        delay = max(self.batches, 100)
        return InverseTime(delay / (2 * curvature), delay)

    def epoch(
        self, x: Array, rate: Any, rng: np.random.Generator, limit: float, progress: Progress
    ) -> Status | None:
        """Update x in place. If it diverges, it goes back to where it last was sound."""
        order, size = rng.permutation(self.count), self.batch_size
        for first in range(0, self.batches, self.batches_per_call):
            last, before = min(first + self.batches_per_call, self.batches), x.copy()
            t = progress.nit * self.batches + np.arange(first + 1.0, last + 1)
            rates = np.full(len(t), rate_at(rate, t), float)
            self.loop(self.grad, self.args, x, order[first * size : last * size], size, rates, x)
            if not x @ x <= limit:
                x[:] = before
                return Status.DIVERGED
            if progress.halt:
                return progress.halt
        return None

    def verify(self, point: Point, tol: float, deadline: float) -> Status:
        def gradient(x: Array) -> Array:
            if perf_counter() > deadline:
                raise OutOfTime
            return self.mean_gradient(x)

        x, box = point.x, Box.around(np.ones_like(point.x))
        try:
            point.g = gradient(x)
            product = products(gradient, x, point.g, box, 1e-4 * box.size(x))
            model = krylov_model(product, point.g, generic_direction(len(x)), 50, 0.0, rtol=1e-3)
        except OutOfTime:
            return Status.MAX_TIME
        close = model.convex and box.length(x, model.step) <= tol
        return Status.CONVERGED if close else Status.MAXITER


@cache
def _compiled_loop() -> Any:
    from numba import njit

    return njit(nogil=True)(sample_loop)
