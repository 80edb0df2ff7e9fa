"""Folds for generalised linear models and Cox's, judged by the deviance on the test rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from fastsearch.data.samples import Parts, Samples, as_matrix
from fastsearch.losses.base import Loss
from fastsearch.losses.cox import Cox, RiskSets
from fastsearch.losses.deviance import Deviance
from fastsearch.problems.glm import cox_fit, deviance_fit
from fastsearch.problems.smooth.datafit import SmoothFit
from fastsearch.problems.smooth.objective import with_offset
from fastsearch.runtime.arrays import Array
from fastsearch.selection.cross_validation import Fold, Folds
from fastsearch.solvers.solution import Effort


class DevianceFolds(Folds):
    def __init__(
        self, samples: Parts, folds: list[Fold], family: Deviance, intercept: bool, names: Any
    ) -> None:
        super().__init__(samples, folds)
        self._terms = family, intercept, names
        self.whole = deviance_fit(samples, *self._terms)

    def training(self, k: int) -> SmoothFit:
        with _in_fold(k):
            return deviance_fit(self.samples.on_rows(self.folds[k][0]), *self._terms)

    def errors(self, k: int, W: Array, intercepts: Array) -> Array:
        test = self.samples.on_rows(self.folds[k][1])
        return 2 * np.divide(*test.total(_losses, self._terms[0], W, intercepts))


class CoxFolds(Folds):
    """A fold's error is what its test rows add to minus twice the log partial likelihood, for each
    unit of their weight (Verweij and van Houwelingen). Their own risk sets would be too small."""

    def __init__(
        self, samples: Samples, folds: list[Fold], sets: RiskSets, ties: str, names: Any
    ) -> None:
        super().__init__(samples, folds)
        self._rows = samples
        self._terms = sets, ties, names
        self._loss = Cox(sets, ties == "efron", 1.0)
        self.whole = cox_fit(samples, *self._terms)

    def training(self, k: int) -> SmoothFit:
        with _in_fold(k):
            return cox_fit(self._rows.on_rows(self.folds[k][0]), *self._terms)

    def concordance(self, test: Samples, z: Array) -> float:
        return self._loss.sets.concordance(test.context.kernels, z, test.weights)

    def errors(self, k: int, W: Array, intercepts: Array) -> Array:
        train, test = map(self._rows.on_rows, self.folds[k])
        both = replace(train, weights=train.weights + test.weights)
        expand = self._loss.expand
        gains = [expand(both, z).value - expand(train, z).value for z in path_scores(both, W, 0.0)]
        return 2 * np.array(gains) / test.weights.sum()


@contextmanager
def _in_fold(k: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"On the training rows of fold {k}: {error} Use other folds.") from None


def explained_deviance(family: Deviance, rows: Samples, z: Array) -> float:
    """The share that the scores z, with any offset, explain of the intercept-only model's."""
    loss, counted = family.expand(rows, z).value / rows.weights.sum(), rows.y[rows.weights > 0]
    if np.ptp(counted) == 0 and (rows.offset is None or family.monotone_rows(counted).all()):
        return float(loss == 0)
    nothing = as_matrix(np.zeros((len(z), 1)), rows.context)
    null = least_null_loss(deviance_fit(replace(rows, X=nothing), family, True, None))
    return 1 - loss / null if null else float(loss == 0)


def path_scores(part: Samples, W: Array, intercepts: Array | float) -> Array:
    """The scores, with any offset. The models run along the first axis of W and the result."""
    m, n = part.shape
    used = np.flatnonzero(W.reshape(len(W), n, -1).any(axis=(0, 2)))
    flat = W[:, used].swapaxes(0, 1).reshape(len(used), W[:, 0].size)
    z = part.X.product_on(used, flat, np.zeros(n)).reshape(m, len(W), *W.shape[2:]) + intercepts
    return np.ascontiguousarray(with_offset(part, z).swapaxes(0, 1))


def least_null_loss(fit: SmoothFit) -> float:
    """That of the best model with no columns. Under an offset, `null_loss` may be a little more."""
    objective = fit.objective
    if not (objective.samples.has_offset and len(fit.intercepts)):
        return fit.null_loss
    from fastsearch.solvers.newton.driver import minimize

    only = replace(objective, norms=np.append(0 * fit.spread, objective.norms[-1]))
    return minimize(only, None, Effort(tol=1e-6, max_iter=100)).loss


def _losses(part: Samples, loss: Loss, W: Array, intercepts: Array) -> tuple[Array, float]:
    values = [loss.expand(part, z).value for z in path_scores(part, W, intercepts)]
    return np.array(values), part.weights.sum()
