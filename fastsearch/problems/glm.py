"""From rows and a family to a generalised linear model's datafit, whose weights sum to 1."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastsearch.data.samples import Parts, Samples, weight
from fastsearch.losses.base import Loss
from fastsearch.losses.binomial import Logit
from fastsearch.losses.cox import Cox, RiskSets
from fastsearch.losses.deviance import Deviance
from fastsearch.losses.logistic import Logistic
from fastsearch.losses.tweedie import TweedieIdentity
from fastsearch.problems.smooth.datafit import SmoothFit
from fastsearch.problems.smooth.hessian import hessian_product
from fastsearch.problems.smooth.objective import with_offset
from fastsearch.runtime.arrays import EPS, Array

UNSEEN = 1e-13  # A curvature below this share of the largest is rounding error.


def is_least_squares(family: Loss) -> bool:
    return isinstance(family, TweedieIdentity) and family.power == 0


def less_offset(part: Samples) -> Samples:
    """For least squares, an offset is part of the target."""
    return part if part.offset is None else replace(part, y=part.y - part.offset, offset=None)


def with_unit_weight(samples: Parts) -> Parts:
    return samples.transform(_divided, samples.total(weight))


def deviance_fit(samples: Parts, family: Deviance, fit_intercept: bool, names: Any) -> SmoothFit:
    """The targets must have passed the family's `check_targets`."""
    samples = with_unit_weight(samples)
    constant = family.best_constant(samples) if fit_intercept else 0.0
    if isinstance(family, Logit) and not samples.total(_count_fractions):
        return SmoothFit.of(samples.transform(with_labels), Logistic(), fit_intercept, names=names)
    noise = samples.total(_noise, family, constant)
    fit = SmoothFit.of(samples, family, fit_intercept, names=names, noise=noise)
    if is_least_squares(family):  # Without an intercept, its `SquaredLoss` standardises so too.
        fit.spread = fit.objective.norms[:-1]
    return fit


def cox_loss(samples: Samples, sets: RiskSets, ties: str) -> Cox:
    """For those weights once they sum to 1. Weights under 1 could make the loss negative, so
    they count as multiples of the least."""
    s = samples.weights
    return Cox(sets, ties == "efron", s.sum() / min(s[s > 0].min(), 1))


def cox_fit(samples: Samples, sets: RiskSets, ties: str, names: Any) -> SmoothFit:
    if not (samples.weights * sets.events).any():
        raise ValueError(
            "y has no events (among the rows of positive weight), so nothing can be fitted."
        )
    loss = cox_loss(samples, sets, ties)
    fit = SmoothFit.of(with_unit_weight(samples), loss, False, names=names, noise=EPS**2)
    # A column that is constant within every risk set, as a stratum's is, has no coefficient.
    objective, probe = fit.objective, np.random.default_rng(0).normal(size=len(fit.scale))
    seen = (
        np.abs(hessian_product(objective, fit.at(objective.zeros()), probe * fit.scale)) * fit.scale
    )
    events = objective.samples.total(_weight_of, sets.events)
    if ((seen > UNSEEN * events) == (fit.scale > 0)).all():
        return fit
    return SmoothFit(
        replace(objective, norms=objective.norms * (seen > UNSEEN * events)), fit.spread
    )


def _weight_of(part: Samples, rows: Array) -> float:
    return (part.weights * rows).sum()


def _divided(part: Samples, total: float) -> Samples:
    return replace(part, weights=part.weights / total)


def _count_fractions(part: Samples) -> int:
    return int(np.count_nonzero(part.y * (1 - part.y)))


def with_labels(part: Samples) -> Samples:
    return replace(part, y=part.y.astype(np.int64))


def _noise(part: Samples, family: Deviance, constant: float) -> float:
    """What rounding leaves of a perfect fit's loss, by the null model's loss and its scores."""
    at = family.expand(part, with_offset(part, np.full(part.shape[0], constant)))
    scores = (
        (at.curvature * (1 + at.scores**2)).sum()
        if family.no_optimum
        else (at.curvature * at.scores**2).sum()
    )
    return 16 * EPS * at.value + (64 * EPS) ** 2 * scores if np.isfinite(at.value) else 0.0
