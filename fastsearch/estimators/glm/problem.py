"""What `glm_path` and the estimators share. It loads no scikit-learn."""

from typing import Any

import numpy as np

from fastsearch.data.frames import is_missing
from fastsearch.data.samples import Parts, in_memory
from fastsearch.losses.deviance import Deviance
from fastsearch.losses.families import LINKS
from fastsearch.problems.datafit import Datafit
from fastsearch.problems.glm import deviance_fit, is_least_squares, less_offset
from fastsearch.problems.sufficient import loss_from_rows
from fastsearch.runtime import rules
from fastsearch.runtime.arrays import Array
from fastsearch.selection.path import Regulariser

BOUNDS = rules.PER_COLUMN | rules.number(-np.inf, np.inf, "[]")
RULES = {
    "family": rules.one_of(*LINKS),
    "link": rules.one_of("auto", "identity", "log", "logit", "probit", "cloglog"),
    "power": rules.number(-np.inf, np.inf, "()"),
    "theta": rules.POSITIVE,
    "ties": rules.one_of("efron", "breslow"),
    "eps": rules.NONE | rules.POSITIVE,
    "feature_groups": rules.PER_COLUMN | rules.one_of("columns"),
    "lower_bounds": BOUNDS,
    "upper_bounds": BOUNDS,
}


def checked_targets(samples: Parts, family: Deviance) -> Parts:
    if samples.target_shape:
        shape = samples.shape[0], *samples.target_shape
        raise ValueError(f"The {family.name} family takes one target, but y has shape {shape}.")
    samples.total(family.check_targets)
    return samples


def single_datafit(
    samples: Parts,
    family: Deviance,
    regulariser: Regulariser,
    alpha: float,
    intercept: bool,
    names: Any,
) -> Datafit:
    """For one alpha. Under a penalty with kinks, least squares has a quicker datafit of its own."""
    bounded = regulariser.lower is not None or regulariser.upper is not None
    if is_least_squares(family) and (bounded or alpha * regulariser.l1_ratio > 0):
        return loss_from_rows(samples.transform(less_offset), intercept)
    return deviance_fit(samples, family, intercept, names)


def codes_of(values: Any, m: int, name: str) -> tuple[Array, Array]:
    """The sorted labels, and each row's place among them."""
    return np.unique(labels_of(values, m, name), return_inverse=True)


def labels_of(values: Any, m: int, name: str) -> Array:
    """One label for each of m rows, in a type that sorts and can be saved."""
    labels = np.asarray(in_memory(values, name))
    if labels.shape != (m,):
        raise ValueError(f"{name} has shape {labels.shape}, but X has {m} rows.")
    if labels.dtype.kind in "OfM":
        for row in (k for k, label in enumerate(labels.tolist()) if is_missing(label)):
            raise ValueError(f"Input {name} contains NaN at row {row}: the label is missing.")
    return np.array(labels.tolist()) if labels.dtype.hasobject else labels
